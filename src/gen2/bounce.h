/* Bounce buffers, which a work request holds until it completes. A zero-copy request holds one too,
 * of capacity 0 if there is one, to keep its reference to the user's registration. */
#ifndef CH3RMA_GEN2_BOUNCE_H
#define CH3RMA_GEN2_BOUNCE_H

#include "gen2/mr.h"

enum {
    CH3RMA_BOUNCE_MAX_BYTES = 16384,
    CH3RMA_BOUNCE_UNIT_BYTES = 26624, /* a pool is sized in units, each with buffers of all sizes */
    CH3RMA_BOUNCE_SIZES = 4,
};

struct ch3rma_bounce {
    struct ch3rma_bounce *next;
    char *data;
    uint32_t capacity;
    uint32_t size_class;
    uint64_t sequence; /* of the work request that holds it */
    uint64_t ticket;   /* for a share on a further rail: where its transfer begins on the first */
    struct ch3rma_pin *pin;
    void *copy_to; /* where a READ's bytes go on completion */
    size_t copy_bytes;
};

struct ch3rma_bounce_pool {
    struct ch3rma_mr mr;
    struct ch3rma_bounce *all;
    struct ch3rma_bounce *free[CH3RMA_BOUNCE_SIZES];
};

ch3rma_status ch3rma_bounce_pool_open(struct ch3rma_bounce_pool *pool, size_t units);

/* Only buffers of capacity 0. */
ch3rma_status ch3rma_bounce_pool_open_holders(struct ch3rma_bounce_pool *pool, size_t count);

void ch3rma_bounce_pool_close(struct ch3rma_bounce_pool *pool);

/* The smallest free buffer that holds that many bytes; NULL if there is none. */
struct ch3rma_bounce *ch3rma_bounce_get(struct ch3rma_bounce_pool *pool, size_t bytes);

/* Releases its pin, if it has one. */
void ch3rma_bounce_put(struct ch3rma_bounce_pool *pool, struct ch3rma_bounce *bounce);

#endif
