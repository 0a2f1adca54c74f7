/* MPI_Win_lock. On the node a lock is held on return. A remote one stays pending, so that it can
 * travel in one active message with a short epoch's operations and their unlock. */
#ifndef CH3RMA_RMA_SYNC_LOCK_H
#define CH3RMA_RMA_SYNC_LOCK_H

#include "ch3/rma/sync.h"
#include "util/clock.h"

static inline uint64_t ch3rma_own_share(const struct ch3rma_window *window, bool exclusive)
{
    return ch3rma_lock_share((uint32_t)window->comm->rank, exclusive);
}

static inline uint8_t ch3rma_lock_flags(const struct ch3rma_target *target)
{
    return target->exclusive ? CH3RMA_COMMAND_EXCLUSIVE : 0;
}

static inline void ch3rma_count_contention(const struct ch3rma_window *window)
{
    if (window->tally != NULL)
        window->tally->contended_locks++;
}

/* ---- The steps that ch3/rma/fast_path.h inlines ---- */

CH3RMA_INLINE bool ch3rma_is_lockable(const struct ch3rma_window *window,
                                      const struct ch3rma_target *target)
{
    return CH3RMA_LIKELY(window->access <= CH3RMA_EPOCH_LOCKS) &&
           CH3RMA_LIKELY(target->lock == CH3RMA_UNLOCKED);
}

CH3RMA_INLINE void ch3rma_enter_lock_epoch(struct ch3rma_window *window,
                                           struct ch3rma_target *target,
                                           enum ch3rma_lock_state state, bool exclusive)
{
    CH3RMA_ORDER_IN_RANK();
    target->lock = (uint8_t)state;
    target->exclusive = exclusive;
    CH3RMA_WRITE_ONCE(target->open, state != CH3RMA_LOCK_PENDING);
    window->locks++;
    ch3rma_set_access(window, CH3RMA_EPOCH_LOCKS);
    if (CH3RMA_UNLIKELY(window->tally != NULL))
        window->tally->locks++;
}

/* Opens the epoch if that takes no waiting and no message. */
CH3RMA_INLINE bool ch3rma_lock_try(struct ch3rma_window *window, struct ch3rma_target *target,
                                   bool exclusive, unsigned assertions)
{
    const bool unchecked = (assertions & CH3RMA_MODE_NOCHECK) != 0;
    if (CH3RMA_LIKELY(!unchecked) &&
        CH3RMA_UNLIKELY(
            CH3RMA_READ_ONCE(ch3rma_context.pending_locks) != NULL || target->control == NULL ||
            !ch3rma_lockword_try(&target->control->lock, ch3rma_own_share(window, exclusive))))
        return false;
    ch3rma_enter_lock_epoch(window, target, unchecked ? CH3RMA_LOCK_UNCHECKED : CH3RMA_LOCK_HELD,
                            exclusive);
    return true;
}

/* Once its operations are complete, and a remote lock is released. */
CH3RMA_INLINE void ch3rma_leave_lock_epoch(struct ch3rma_window *window,
                                           struct ch3rma_target *target)
{
    if (CH3RMA_LIKELY(target->lock == CH3RMA_LOCK_HELD && target->control != NULL))
        ch3rma_lockword_release(&target->control->lock,
                                ch3rma_own_share(window, target->exclusive));
    else
        ch3rma_flush_mapped();
    target->lock = CH3RMA_UNLOCKED;
    CH3RMA_WRITE_ONCE(target->open, false);
    if (CH3RMA_LIKELY(--window->locks == 0))
        ch3rma_set_access(window, CH3RMA_EPOCH_NONE);
}

/* ---- MPI_Win_lock and MPI_Win_unlock after their checks (sync_lock.c) ---- */

ch3rma_status ch3rma_lock_target(struct ch3rma_window *window, int rank, bool exclusive,
                                 unsigned assertions);
ch3rma_status ch3rma_unlock_target(struct ch3rma_window *window, int rank);

/* Before each operation of a lock_all that goes by target (sync_lock_all.c). */
ch3rma_status ch3rma_lock_at_first_use(struct ch3rma_window *window, int rank);

/* ---- The gate between lock_all and exclusive locks (sync_gate.c) ---- */

/* Never waits. After false the rank has a ticket, so call it again, or withdraw that. After true,
 * leave the gate: for an exclusive lock on the node, as soon as its word shows it. */
bool ch3rma_gate_pass(struct ch3rma_window *window, enum ch3rma_gate_side side);

/* Unless `starved` is NULL, it sets that and gives up if a rank goes on hand over hand. */
ch3rma_status ch3rma_gate_await(struct ch3rma_window *window, enum ch3rma_gate_side side,
                                bool *starved);

/* How long an exclusive locker waits inside the gate for its word, before it leaves and comes
 * again. The word's holder may be waiting for a rank in MPI_Win_lock_all. */
static inline uint64_t ch3rma_gate_patience(unsigned attempts)
{
    enum { DOUBLINGS = 6 };
    return CH3RMA_SECOND >> (DOUBLINGS - ch3rma_min(attempts, DOUBLINGS));
}

/* Whether a waiter waits for a rank's epoch, and not only for datagrams. */
static inline bool ch3rma_gate_has_holder(const struct ch3rma_window *window)
{
    const int32_t obstacle = ch3rma_gate_of(window)->obstacle;
    return obstacle >= 0 && obstacle != CH3RMA_NO_OBSTACLE && obstacle != window->comm->rank;
}

/* If this rank is inside for a target on another node. */
void ch3rma_gate_leave_for(const struct ch3rma_window *window, int rank);

/* At MPI_Win_lock and MPI_Win_unlock, unless the fast path serves them. */
void ch3rma_count_exclusive_lock(const struct ch3rma_window *window, int change);

/* For the leader of a node, if the window has others. */
ch3rma_status ch3rma_gate_join_tree(struct ch3rma_window *window);
void ch3rma_gate_leave_tree(struct ch3rma_window *window);

/* After the last barrier: returns when the leader's agent has done with this rank's block. */
ch3rma_status ch3rma_gate_retire(struct ch3rma_window *window);

/* ---- Pending locks (sync_lock_pending.c) ---- */

ch3rma_status ch3rma_pending_lock_add(struct ch3rma_window *window, int rank);

/* Before an operation is queued for a target that is not open. If it cannot travel with the lock,
 * asks for the lock now, and waits for the agent's reply but not for the lock's holder. */
void ch3rma_pending_lock_consider(struct ch3rma_window *window, const struct ch3rma_operation *op);

/* Each returns once those locks are no longer pending, and their queued operations have started. */
ch3rma_status ch3rma_lock_obtain(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_locks_obtain(struct ch3rma_window *window);

/* A thread obtains its pending lock before it asks for another. So its locks are taken in the order
 * of its calls, as programs that avoid deadlock by that order expect. */
ch3rma_status ch3rma_lock_obtain_earlier(void);

/* For MPI_Win_unlock. Whatever the status, the lock is no longer pending afterwards. */
ch3rma_status ch3rma_lock_obtain_for_unlock(struct ch3rma_window *window, int rank);

/* Acts on the replies and notifications that have come, so it may start operations. */
void ch3rma_pending_locks_advance(void);

/* For a window that the program left in an open epoch. */
void ch3rma_pending_locks_cancel(struct ch3rma_window *window);

/* ---- Asking a remote agent (sync_lock_remote.c) ---- */

/* Set the first two members. It must stay until its test is no longer PENDING. */
struct ch3rma_lock_request {
    struct ch3rma_window *window;
    int rank;
    struct ch3rma_ep *ep;
    enum ch3rma_am_status reply;
    struct ch3rma_net_notification *notification;
};

/* Adds commands behind the lock's, in the same AM. */
typedef ch3rma_status ch3rma_lock_companion(void *context);

/* The agent queues it until `deadline` at most. `since` is when the caller began to wait. It holds
 * no AM buffer while it is queued, so waiters cannot use up what an unlock needs. */
ch3rma_status ch3rma_lock_request_send(struct ch3rma_lock_request *request, uint8_t flags,
                                       uint64_t since, uint64_t deadline,
                                       ch3rma_lock_companion *companion, void *context);

/* PENDING, or for good DONE, REFUSED or, if it was not sent or its endpoint has failed, MALFORMED.
 * The companion's commands were applied only if `reply` is DONE or FAULT. */
enum ch3rma_am_status ch3rma_lock_request_test(struct ch3rma_lock_request *request);

/* Behind all earlier operations on its endpoint; returns when it is released. */
ch3rma_status ch3rma_remote_unlock(struct ch3rma_window *window, int rank, uint8_t flags);

#endif
