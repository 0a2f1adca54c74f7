/* The origin's AM buffers and notifications, where targets may write. */
#ifndef CH3RMA_GEN2_AM_POOL_H
#define CH3RMA_GEN2_AM_POOL_H

#include "gen2/origin.h"

struct ch3rma_gen2_am {
    struct ch3rma_net_am buffers; /* first, so that a pointer to either can be cast to the other */
    struct ch3rma_wire_slot *slot;
    const struct ch3rma_mr *mr;
    struct ch3rma_gen2_am *next;          /* in the pool, or in flight */
    struct ch3rma_connection *connection; /* NULL unless it is in flight */
    uint32_t ring_offset;
};

ch3rma_status ch3rma_am_pool_open(size_t count);
void ch3rma_am_pool_close(void);

/* For a connection that has so many in flight; NULL if it must wait. These two are for the
 * application's threads, which need not hold the origin's lock: the host's guards the pool. */
struct ch3rma_gen2_am *ch3rma_am_pool_get(uint32_t in_flight);
void ch3rma_am_pool_put(struct ch3rma_gen2_am *am);

/* The barrier in ibv_post_send orders this store before the AM, and so before the target's WRITE
 * of the same word. */
static inline void ch3rma_status_word_clear(_Atomic uint64_t *status)
{
    atomic_store_explicit(status, CH3RMA_AM_PENDING, memory_order_relaxed);
}

/* Acquire orders this load before the caller's loads of the reply, or of the memory that a granted
 * lock protects. */
static inline enum ch3rma_am_status ch3rma_status_word_load(const _Atomic uint64_t *status)
{
    return (enum ch3rma_am_status)atomic_load_explicit(status, memory_order_acquire);
}

#endif
