/* The rings into which origins write their AMs: one for each incoming connection that is open. A
 * ring is its connection's alone, so no origin can use up another's room. */
#ifndef CH3RMA_GEN2_RECEIVE_RING_H
#define CH3RMA_GEN2_RECEIVE_RING_H

#include "gen2/mr.h"

struct ch3rma_receive_ring {
    struct ch3rma_receive_ring *next_free;
    char *start;
    uint32_t bytes, rkey;
};

/* Registers enough rings for that many of the longest AMs. More follow in steps of that size, up to
 * `limit`, or fewer if the pin limit says so. */
ch3rma_status ch3rma_receive_rings_open(size_t ams, uint32_t limit);
void ch3rma_receive_rings_close(void);

/* These three need the agent's lock. NULL if all are in use; then it asks for more, if it may. */
struct ch3rma_receive_ring *ch3rma_receive_ring_get(void);
void ch3rma_receive_ring_put(struct ch3rma_receive_ring *ring);
bool ch3rma_receive_rings_are_coming(void);

/* Registers what has been asked for, if anything. Any thread may call it, with no lock held. */
void ch3rma_receive_rings_grow(void);

#endif
