/* Small accumulates at scattered places of mapped memory. One at a time, each waits for its cache
 * line and for the accumulate lock's. In a batch the lines are prefetched, and each target's lock
 * is taken once.
 *
 * A window batches only while its program makes such bursts and flushes them, and never the first
 * few accumulates after a flush. Should the program then go on without a flush, the thread
 * ch3rma-batch applies what is left. */
#ifndef CH3RMA_RMA_OP_BATCH_H
#define CH3RMA_RMA_OP_BATCH_H

#include "ch3/rma/op.h"
#include "share/view.h"

enum { CH3RMA_LONGEST_BATCHED = 32 };

/* ---- The process's one batch (op_batch.c). These need no host lock, but for the last two. ---- */

/* Small enough for a register. */
struct ch3rma_batched {
    uint8_t op, element, bytes;
    uint8_t rank; /* its low bits */
};

/* For a checked accumulate. `view` is NULL, or one that the caller has entered. False if it has
 * done nothing, because the batch is full, or is not open to this window and thread. */
bool ch3rma_batch_add(struct ch3rma_burst *burst, struct ch3rma_acc_lock *acc_lock,
                      struct ch3rma_view *view, char *memory, const void *operand,
                      struct ch3rma_batched accumulate);

/* Applies all of it, if it may hold anything for that rank of any window, or CH3RMA_ALL_RANKS. */
void ch3rma_batch_apply(int rank);

/* Applies all of it, and takes no more of this burst. False if the program had left some behind. */
bool ch3rma_batch_close(struct ch3rma_burst *burst);

/* Lets this thread add to it, and makes room. False if another thread is doing that, or the program
 * has left some of this burst behind. */
bool ch3rma_batch_open(struct ch3rma_burst *burst);
void ch3rma_batch_stop(void);

/* ---- When a window batches (op_burst.c) ---- */

CH3RMA_INLINE bool ch3rma_fits_batch(const struct ch3rma_operation *op)
{
    return op->kind == CH3RMA_ACCUMULATE && op->bytes <= CH3RMA_LONGEST_BATCHED &&
           ch3rma_is_contiguous(op);
}

/* Needs no lock. False if an accumulate or atomic must go to ch3rma_burst_observe, or the batch. */
CH3RMA_INLINE bool ch3rma_burst_lets_pass(const struct ch3rma_window *window,
                                          const struct ch3rma_operation *op)
{
    return CH3RMA_HOLDS(CH3RMA_READ_ONCE(window->burst.state) < CH3RMA_BURST_COUNTING) &&
           (op->kind != CH3RMA_ACCUMULATE ||
            CH3RMA_HOLDS(ch3rma_spend(&ch3rma_own_credits()->accumulates, 1)));
}

/* Needs no lock. If so, a flush must call ch3rma_burst_end. */
CH3RMA_INLINE bool ch3rma_in_burst(const struct ch3rma_window *window)
{
    return CH3RMA_UNLIKELY(CH3RMA_READ_ONCE(window->burst.state) != CH3RMA_BURST_NONE);
}

/* Before an accumulate or atomic takes any route but the batch. */
void ch3rma_burst_observe(struct ch3rma_window *window, const struct ch3rma_operation *op);

void ch3rma_burst_end_slowly(struct ch3rma_window *window, bool flushed);

/* Completes the window's batched accumulates. `flushed` says that the call is one that a program
 * makes after each burst, unlike MPI_Win_unlock_all. A failure becomes the window's fault. */
static inline void ch3rma_burst_end(struct ch3rma_window *window, bool flushed)
{
    if (ch3rma_in_burst(window))
        ch3rma_burst_end_slowly(window, flushed);
}

#endif
