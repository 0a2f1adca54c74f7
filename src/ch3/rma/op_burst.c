/* Decides when a window's accumulates are batched. Now and then a few are counted on their way. If
 * enough of them are scattered, and a flush ends them, the next burst is batched. */
#include "ch3/rma/op_batch.h"

enum {
    SHORTEST_BURST = 16,
    MOST_COUNTED = 4 * SHORTEST_BURST,
    UNBATCHED_AFTER_FLUSH = 4,
    ACCUMULATES_BETWEEN_COUNTS = 2048,
};

static void set_state(struct ch3rma_burst *burst, enum ch3rma_burst_state state)
{
    CH3RMA_WRITE_ONCE(burst->state, (uint8_t)state);
}

static void grant(int accumulates)
{
    ch3rma_grant(&ch3rma_own_credits()->accumulates, accumulates);
}

static void count(struct ch3rma_burst *burst, const struct ch3rma_operation *op)
{
    const uint64_t address = (uintptr_t)op->target.base;
    burst->scattered += address / CH3RMA_CACHE_LINE != burst->last_address / CH3RMA_CACHE_LINE;
    burst->last_address = address;
    if (burst->scattered == SHORTEST_BURST)
        set_state(burst, CH3RMA_BURST_COUNTED);
    else if (++burst->length == MOST_COUNTED)
        set_state(burst, CH3RMA_BURST_NONE);
}

static void begin(struct ch3rma_window *window)
{
    struct ch3rma_burst *burst = &window->burst;
    burst->length = 0;
    burst->scattered = 0;
    if (burst->repeats && ch3rma_batch_open(burst)) {
        grant(UNBATCHED_AFTER_FLUSH); /* the thread may have bursts in other windows too */
    } else {
        burst->repeats = false;
        set_state(burst, CH3RMA_BURST_COUNTING);
    }
}

void ch3rma_burst_observe(struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    struct ch3rma_burst *burst = &window->burst;
    const bool fits = ch3rma_fits_batch(op);
    if (burst->state == CH3RMA_BURST_BATCHING) {
        ch3rma_batch_apply(op->rank); /* accumulates keep their order */
        if (!fits || !ch3rma_batch_open(burst))
            ch3rma_burst_end_slowly(window, false);
    } else if (burst->state == CH3RMA_BURST_COUNTING) {
        if (fits)
            count(burst, op);
        else
            set_state(burst, CH3RMA_BURST_NONE);
    } else if (!ch3rma_spend(&ch3rma_own_credits()->accumulates, 0)) {
        grant(ACCUMULATES_BETWEEN_COUNTS);
        if (fits && burst->state == CH3RMA_BURST_NONE && window->access != CH3RMA_EPOCH_PSCW)
            begin(window);
    }
}

void ch3rma_burst_end_slowly(struct ch3rma_window *window, bool flushed)
{
    struct ch3rma_burst *burst = &window->burst;
    const bool was_long = burst->state == CH3RMA_BURST_BATCHING
                              ? ch3rma_batch_close(burst) && burst->length >= SHORTEST_BURST / 2
                              : burst->state == CH3RMA_BURST_COUNTED;
    set_state(burst, CH3RMA_BURST_NONE);
    burst->repeats = was_long && flushed;
    grant(burst->repeats ? UNBATCHED_AFTER_FLUSH : ACCUMULATES_BETWEEN_COUNTS);
    if (burst->lost)
        ch3rma_fault_record(&window->faults.operation,
                            CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                                        "earlier accumulates were not applied: a process died in "
                                        "the middle of another"));
    burst->lost = false;
}
