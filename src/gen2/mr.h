/* Memory regions (MRs): the verbs calls behind dreg, and the MRs of gen2's own buffers. */
#ifndef CH3RMA_GEN2_MR_H
#define CH3RMA_GEN2_MR_H

#include "dreg/dreg.h"

#include <infiniband/verbs.h>

/* Opens dreg on the open rails. */
ch3rma_status ch3rma_mr_open_cache(void);

/* NULL if it is not registered on that further rail. */
static inline const struct ibv_mr *ch3rma_mr_on_rail(const struct ch3rma_pin *pin, uint32_t rail)
{
    return ch3rma_pin_registration(pin)->rail_handles[rail];
}

struct ch3rma_mr {
    char *start;
    size_t bytes;
    struct ch3rma_pin *pin;
    uint32_t lkey, rkey;
};

/* Zeroed, registered memory on this rank's NUMA node. Free it even if this fails. */
ch3rma_status ch3rma_mr_alloc(struct ch3rma_mr *mr, size_t bytes, enum ch3rma_access access);
void ch3rma_mr_free(struct ch3rma_mr *mr);

#endif
