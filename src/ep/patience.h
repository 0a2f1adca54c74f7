/* Whether a flush waits for a neighbour that is computing, or applies its AM by CMA at once.
 *
 * Two ranks that take turns at short tasks and short bursts of flushes do better to meet: one
 * waits, and then both bursts go through the rings. So an endpoint that spends time on CMA now and
 * then tries waiting at the start of each burst, and goes on while that saves more than it costs.
 */
#ifndef CH3RMA_EP_PATIENCE_H
#define CH3RMA_EP_PATIENCE_H

#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. Times are in nanoseconds. */
struct ch3rma_patience {
    int64_t credit;     /* what waiting may still lose; it is being tried while this is positive */
    uint64_t limit;     /* of the flush that is under way */
    uint64_t cma_each;  /* what an AM has taken lately */
    uint64_t cma_total; /* since waiting was last tried */
    unsigned failures;  /* of the last trials */
    bool in_meeting;    /* this burst began with a wait */
    uint64_t began, ended; /* the last flush */
    uint32_t ams;          /* the count when it began */
};

static inline bool ch3rma_patience_is_tried(const struct ch3rma_patience *patience)
{
    return patience->credit > 0;
}

/* After each AM that went by CMA. */
void ch3rma_patience_note_cma(struct ch3rma_patience *patience, uint64_t took);

/* Around a flush, if it is being tried. `ams` counts those that this rank has served, and had
 * answered. */
void ch3rma_patience_begin(struct ch3rma_patience *patience, uint64_t now, uint32_t ams);
void ch3rma_patience_end(struct ch3rma_patience *patience, uint64_t now, uint32_t ams);

#endif
