/* What a work request borrows until it completes: a cell of the bounce pool, or a record that
 * keeps a user's buffer pinned. */
#ifndef CH3RMA_GEN2_POOL_H
#define CH3RMA_GEN2_POOL_H

#include "gen2/device.h"

enum {
    CH3RMA_CELL_BYTES = 16384, /* the largest */
    CH3RMA_POOL_UNIT_BYTES = 26624,
    CH3RMA_LOAN_SIZES = 4,
};

struct ch3rma_loan {
    struct ch3rma_loan *next;
    char *cell;
    uint32_t capacity;
    uint32_t size_class;
    uint64_t until; /* the work request, counted on its queue */
    struct ch3rma_pin *pin;
    void *copy_to; /* where a READ's bytes go from the cell */
    size_t copy_bytes;
};

struct ch3rma_pool {
    struct ch3rma_net_region region;
    struct ch3rma_loan *loans;
    struct ch3rma_loan *spare[CH3RMA_LOAN_SIZES];
};

ch3rma_status ch3rma_pool_open(struct ch3rma_pool *pool, size_t units);
void ch3rma_pool_close(struct ch3rma_pool *pool);

/* The smallest spare loan with that capacity, which may be 0; NULL if there is none. */
struct ch3rma_loan *ch3rma_pool_lend(struct ch3rma_pool *pool, size_t bytes);

/* Releases its pin, if it has one. */
void ch3rma_pool_take_back(struct ch3rma_pool *pool, struct ch3rma_loan *loan);

#endif
