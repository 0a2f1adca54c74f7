/* A target's work on a command that lists its blocks. */
#ifndef CH3RMA_AGENT_APPLY_LIST_H
#define CH3RMA_AGENT_APPLY_LIST_H

#include "am/format.h"
#include "layout/list.h"

struct ch3rma_list {
    struct ch3rma_listed_blocks blocks;
    uint32_t low, bytes; /* from its first byte to its last */
};

/* False unless the list has the command's length, in blocks of whole units. */
bool ch3rma_list_measure(const struct ch3rma_decoded *decoded, uint32_t unit,
                         struct ch3rma_list *list);

/* `reply` and `kernel` are NULL where the command only changes, or only fetches. */
void ch3rma_list_apply(const struct ch3rma_decoded *decoded, const struct ch3rma_list *list,
                       char *reply, ch3rma_kernel *kernel);

#endif
