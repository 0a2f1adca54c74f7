/* What the synchronisation calls share, and what operations need of them. */
#ifndef CH3RMA_RMA_SYNC_H
#define CH3RMA_RMA_SYNC_H

#include "ch3/rma/win_share.h"

/* ---- Completing operations (sync_flush.c) ---- */

/* Orders this rank's earlier stores, its puts among them, before its later loads. */
CH3RMA_INLINE void ch3rma_flush_mapped(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

/* With the endpoint's lock: it has been given an operation, which a flush must cover. */
static inline void ch3rma_note_unflushed(struct ch3rma_window *window, int rank,
                                         struct ch3rma_ep *ep)
{
    struct ch3rma_target *target = ch3rma_target_of(window, rank);
    ep->issued += (uint32_t)ep->issued == UINT32_MAX ? 2 : 1;
    CH3RMA_WRITE_ONCE(target->last_issued, (uint32_t)ep->issued);
    if (target->next_unflushed == 0) {
        target->next_unflushed = window->first_unflushed;
        CH3RMA_WRITE_ONCE(window->first_unflushed, rank + 1);
    }
}

/* These wait only for targets that hold operations of this window. */
ch3rma_status ch3rma_flush_target(struct ch3rma_window *window, int rank, enum ch3rma_level level,
                                  enum ch3rma_sync_kind kind);
ch3rma_status ch3rma_flush_targets(struct ch3rma_window *window, enum ch3rma_level level,
                                   enum ch3rma_sync_kind kind);

/* Takes all that the target's endpoint has been given to the level. */
ch3rma_status ch3rma_flush_endpoint(struct ch3rma_window *window, int rank, enum ch3rma_level level,
                                    enum ch3rma_sync_kind kind);

/* The same to APPLIED, in the middle of an operation: with the endpoint's lock. */
ch3rma_status ch3rma_await_replies(struct ch3rma_window *window, int rank);

static inline bool ch3rma_has_fault(const struct ch3rma_window *window)
{
    return window->faults.operation.status != CH3RMA_OK ||
           window->faults.request.status != CH3RMA_OK;
}

ch3rma_status ch3rma_take_fault(struct ch3rma_window *window);

/* How a flush or a closing call ends: with its own error, or else one that came too late for an
 * earlier call. */
static inline ch3rma_status ch3rma_conclude(struct ch3rma_window *window, ch3rma_status status)
{
    return status == CH3RMA_OK && ch3rma_has_fault(window) ? ch3rma_take_fault(window) : status;
}

/* ---- The flags in control blocks, which carry fence, post and complete (sync_flags.c) ---- */

/* Acquire: the writer's operations come before this rank's reads of its memory. */
static inline uint64_t ch3rma_own_flag(const struct ch3rma_window *window, uint32_t flag)
{
    return atomic_load_explicit(&window->exposure.control->flags[flag], memory_order_acquire);
}

/* The pair of PSCW flags that the rank writes here. Before the first use of one on another node,
 * prepare it. */
static inline const _Atomic uint64_t *ch3rma_pscw_flags_from(const struct ch3rma_window *window,
                                                             int rank)
{
    const struct ch3rma_comm *comm = window->comm;
    const struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    return remote != NULL
               ? remote->flags->here
               : &window->exposure.control
                      ->flags[ch3rma_pscw_pair(comm->size, ch3rma_comm_place_of(comm, rank))];
}

/* Prepares the target too. */
ch3rma_status ch3rma_prepare_pscw_flags(struct ch3rma_window *window, int rank);

/* Neither waits for the flag to land. A completion lands after all the operations given so far for
 * that target. The barrier's rank needs only its endpoint. */
ch3rma_status ch3rma_write_pscw_flag(struct ch3rma_window *window, int rank,
                                     enum ch3rma_pscw_flag which, uint64_t value);
ch3rma_status ch3rma_write_barrier_flag(struct ch3rma_window *window, int rank, uint32_t round,
                                        uint32_t flag);

static inline struct ch3rma_remote_address ch3rma_flag_address(struct ch3rma_remote_address first,
                                                               uint32_t flag)
{
    return (struct ch3rma_remote_address){first.address + flag * sizeof(uint64_t), first.key};
}

/* ---- The barrier of fence and free (sync_barrier.c) ---- */

enum { CH3RMA_NOBODY = -1 };

ch3rma_status ch3rma_barrier(struct ch3rma_window *window, enum ch3rma_sync_kind kind);

/* The same in steps that do not wait. `awaited` is CH3RMA_NOBODY once all ranks have come. */
void ch3rma_barrier_begin(struct ch3rma_window *window);
ch3rma_status ch3rma_barrier_step(struct ch3rma_window *window, int *awaited);

/* Waits until this rank's own flags have landed, for a barrier that their readers may have given
 * up. */
void ch3rma_barrier_settle(struct ch3rma_window *window);

/* ---- A target of the current MPI_Win_start (sync_pscw.c) ---- */

/* If it has posted, starts what was queued for it and opens it. True if it is open. */
bool ch3rma_try_post(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_await_post(struct ch3rma_window *window, int rank);

#endif
