/* A remote lock, from MPI_Win_lock until it is held. Nothing is sent until somebody needs it. From
 * then on, whoever waits or makes progress takes it a step further. */
#include "ch3/rma/sync_lock.h"

#include "ch3/rma/op_queue.h"
#include "ch3/rma/op_transport.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

#include <pthread.h>
#include <stdlib.h>

/* Leaves room for the lock, the unlock, and the slack that a command asks of its AM. */
enum { BUNDLE_BYTES = CH3RMA_NET_AM_BYTES - 2048 };

/* A waiter asks again at least this often, so the agent never keeps a dead one for long. */
static const uint64_t PATIENCE = CH3RMA_SECOND;

/* For one that the agent could not queue. */
static const uint64_t RETRY_PAUSE = CH3RMA_MILLISECOND;

struct ch3rma_pending_lock {
    struct ch3rma_pending_lock *next;
    struct ch3rma_lock_request request;
    pthread_t thread;  /* that called MPI_Win_lock */
    uint64_t am_bytes; /* of the operations queued so far */
    uint64_t since;    /* when it was first needed, or 0 */
    uint64_t retry_at;
    unsigned refusals;
    bool in_flight;
    bool stepping; /* a step may wait, and nobody else may take one meanwhile */
    bool closing;  /* MPI_Win_unlock has been called */
    bool cancelled;
    bool contended;
    bool at_gate;
    int bundled_ops; /* the oldest queued ones, which are in the request's AM */
    bool bundled_unlock;
};

static struct ch3rma_pending_lock *find(const struct ch3rma_window *window, int rank)
{
    struct ch3rma_pending_lock *lock = ch3rma_context.pending_locks;
    while (lock != NULL && (lock->request.window != window || lock->request.rank != rank))
        lock = lock->next;
    return lock;
}

ch3rma_status ch3rma_pending_lock_add(struct ch3rma_window *window, int rank)
{
    struct ch3rma_pending_lock *lock = malloc(sizeof *lock);
    if (lock == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a lock");
    *lock = (struct ch3rma_pending_lock){.next = ch3rma_context.pending_locks,
                                         .request = {.window = window, .rank = rank},
                                         .thread = pthread_self()};
    CH3RMA_WRITE_ONCE(ch3rma_context.pending_locks, lock);
    CH3RMA_WRITE_ONCE(window->pending_locks, window->pending_locks + 1);
    return CH3RMA_OK;
}

/* ---- Steps ---- */

static void resolve(struct ch3rma_pending_lock *lock, enum ch3rma_lock_state state)
{
    struct ch3rma_window *window = lock->request.window;
    struct ch3rma_pending_lock **link = &ch3rma_context.pending_locks;
    while (*link != lock)
        link = &(*link)->next;
    CH3RMA_WRITE_ONCE(*link, lock->next);
    ch3rma_target_of(window, lock->request.rank)->lock = (uint8_t)state;
    CH3RMA_WRITE_ONCE(window->pending_locks, window->pending_locks - 1);
    free(lock);
}

/* The error is kept for the window's next flush or closing call. */
static void fail(struct ch3rma_pending_lock *lock, ch3rma_status status)
{
    struct ch3rma_window *window = lock->request.window;
    if (lock->at_gate)
        ch3rma_gate_withdraw(&window->exposure.control->member, CH3RMA_GATE_EXCLUSIVE);
    if (!lock->cancelled)
        ch3rma_fault_record(&window->faults.operation, status);
    ch3rma_op_queue_fail(window, lock->request.rank, status);
    resolve(lock, CH3RMA_LOCK_FAILED);
}

/* An operation with a request stays behind, so that a refused AM need not be told from a failed
 * one. */
static ch3rma_status bundle_operations(void *context)
{
    struct ch3rma_pending_lock *lock = context;
    struct ch3rma_window *window = lock->request.window;
    const int rank = lock->request.rank;
    const struct ch3rma_queued_op *entry = ch3rma_queued_after(window, rank, NULL);
    for (uint64_t bytes = 0; entry != NULL; entry = ch3rma_queued_after(window, rank, entry)) {
        bytes += ch3rma_op_am_bytes(&entry->op);
        if (bytes > BUNDLE_BYTES || entry->op.pending != NULL)
            return CH3RMA_OK;
        const ch3rma_status status = ch3rma_op_by_am(window, &entry->op);
        if (status != CH3RMA_OK)
            return status;
        lock->bundled_ops++;
    }
    lock->bundled_unlock = lock->closing;
    const struct ch3rma_command unlock = {
        .kind = CH3RMA_COMMAND_UNLOCK, .flags = ch3rma_lock_flags(ch3rma_target_of(window, rank))};
    return lock->closing ? ch3rma_send_command(window, lock->request.rank, unlock, NULL)
                         : CH3RMA_OK;
}

static ch3rma_status ask(struct ch3rma_pending_lock *lock)
{
    const struct ch3rma_target *target = ch3rma_target_of(lock->request.window, lock->request.rank);
    lock->bundled_ops = 0;
    lock->bundled_unlock = false;
    lock->in_flight = true;
    return ch3rma_lock_request_send(
        &lock->request, ch3rma_lock_flags(target), lock->since,
        ch3rma_now() + (target->exclusive ? ch3rma_gate_patience(lock->refusals) : PATIENCE),
        bundle_operations, lock);
}

static void take_grant(struct ch3rma_pending_lock *lock)
{
    struct ch3rma_window *window = lock->request.window;
    const bool applied = lock->request.reply != CH3RMA_AM_QUEUED;
    if (applied) {
        ch3rma_op_queue_skip(window, lock->request.rank, lock->bundled_ops);
        ch3rma_count_route(window, CH3RMA_ROUTE_REMOTE_AGENT, (uint64_t)lock->bundled_ops);
    }
    if (lock->contended || !applied)
        ch3rma_count_contention(window);
    ch3rma_op_queue_drain(window, lock->request.rank);
    resolve(lock, applied && lock->bundled_unlock ? CH3RMA_LOCK_UNCHECKED : CH3RMA_LOCK_HELD);
}

static bool is_through_gate(struct ch3rma_pending_lock *lock)
{
    struct ch3rma_window *window = lock->request.window;
    struct ch3rma_remote_target *remote = ch3rma_remote_of(window, lock->request.rank);
    if (!remote->target.exclusive || remote->in_gate)
        return true;
    remote->in_gate = ch3rma_gate_pass(window, CH3RMA_GATE_EXCLUSIVE);
    lock->at_gate = !remote->in_gate;
    lock->contended |= lock->at_gate && ch3rma_gate_has_holder(window);
    return remote->in_gate;
}

/* True if it sent or started anything, during which the list may have changed. */
static bool step(struct ch3rma_pending_lock *lock)
{
    if (lock->stepping || lock->since == 0)
        return false;
    const enum ch3rma_am_status outcome =
        lock->in_flight ? ch3rma_lock_request_test(&lock->request) : CH3RMA_AM_REFUSED;
    if (outcome == CH3RMA_AM_PENDING)
        return false;
    if (outcome == CH3RMA_AM_REFUSED && lock->in_flight) {
        lock->in_flight = false;
        lock->contended = true;
        lock->refusals++;
        ch3rma_gate_leave_for(lock->request.window, lock->request.rank);
        lock->retry_at = lock->request.reply == CH3RMA_AM_QUEUED ? 0 : ch3rma_now() + RETRY_PAUSE;
    }
    if (!lock->in_flight && lock->retry_at != 0 && ch3rma_now() < lock->retry_at)
        return false;
    if (!lock->in_flight && !lock->cancelled && !is_through_gate(lock))
        return false;
    ch3rma_status status = CH3RMA_OK;
    lock->stepping = true;
    if (outcome == CH3RMA_AM_DONE) {
        take_grant(lock);
        return true;
    }
    if (lock->in_flight)
        status = ch3rma_channel_health(&lock->request.ep->channel);
    else if (lock->cancelled)
        status =
            CH3RMA_FAIL(CH3RMA_ERR_OTHER, "the lock of target %d was given up", lock->request.rank);
    else if ((status = ask(lock)) != CH3RMA_OK)
        (void)ch3rma_lock_request_test(&lock->request); /* gives its notification back */
    lock->stepping = false;
    if (status != CH3RMA_OK)
        fail(lock, status);
    return true;
}

void ch3rma_pending_locks_advance(void)
{
    for (struct ch3rma_pending_lock *lock = ch3rma_context.pending_locks; lock != NULL;)
        lock = step(lock) ? ch3rma_context.pending_locks : lock->next;
}

static void need(struct ch3rma_pending_lock *lock)
{
    if (lock->since == 0)
        lock->since = ch3rma_now();
}

/* ---- Waits. Any round may resolve the lock, so it is looked up anew after each. ---- */

/* One round of a wait for it. */
static ch3rma_status advance(struct ch3rma_peer_wait *wait)
{
    struct ch3rma_pending_lock *lock = find(wait->window, wait->rank);
    if (lock != NULL)
        need(lock);
    if (lock != NULL && step(lock))
        return CH3RMA_OK;
    wait->at_gate = lock != NULL && lock->at_gate;
    return ch3rma_peer_wait_round(wait);
}

static ch3rma_status await_resolution(struct ch3rma_window *window, int rank,
                                      enum ch3rma_sync_kind kind)
{
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, kind, "lock", rank);
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && ch3rma_target_of(window, rank)->lock == CH3RMA_LOCK_PENDING)
        status = advance(&wait);
    return status;
}

void ch3rma_pending_lock_consider(struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    struct ch3rma_pending_lock *lock = find(window, op->rank);
    if (lock == NULL)
        return;
    lock->am_bytes += ch3rma_op_am_bytes(op);
    if (lock->since != 0) {
        (void)step(lock);
        return;
    }
    if (lock->am_bytes <= BUNDLE_BYTES && op->request == NULL)
        return;
    /* If the lock is free, the operation starts now, and overlaps with what the program does next.
     */
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_FLUSH, "lock", op->rank);
    while (advance(&wait) == CH3RMA_OK && (lock = find(window, op->rank)) != NULL &&
           lock->request.reply != CH3RMA_AM_QUEUED && !lock->contended)
        continue;
}

ch3rma_status ch3rma_lock_obtain(struct ch3rma_window *window, int rank)
{
    const ch3rma_status status = await_resolution(window, rank, CH3RMA_SYNC_LOCK);
    if (status != CH3RMA_OK || ch3rma_target_of(window, rank)->lock != CH3RMA_LOCK_FAILED)
        return status;
    if (ch3rma_has_fault(window))
        return ch3rma_take_fault(window);
    const ch3rma_status health = ch3rma_channel_health(&ch3rma_ep_of(window, rank)->channel);
    return health != CH3RMA_OK
               ? health
               : CH3RMA_FAIL(CH3RMA_ERR_OTHER, "the lock of target %d could not be obtained", rank);
}

static bool is_mine(const struct ch3rma_pending_lock *lock)
{
    return pthread_equal(lock->thread, pthread_self());
}

/* Another thread's lock with nothing queued holds up no flush. */
ch3rma_status ch3rma_locks_obtain(struct ch3rma_window *window)
{
    ch3rma_status status = CH3RMA_OK;
    for (struct ch3rma_pending_lock *lock = ch3rma_context.pending_locks;
         lock != NULL && status == CH3RMA_OK;) {
        const int rank = lock->request.rank;
        if (lock->request.window != window ||
            !(is_mine(lock) || ch3rma_newest_queued(window, rank) != NULL ||
              ch3rma_target_of(window, rank)->draining)) {
            lock = lock->next;
            continue;
        }
        status = ch3rma_lock_obtain(window, rank);
        lock = ch3rma_context.pending_locks;
    }
    return status;
}

ch3rma_status ch3rma_lock_obtain_earlier(void)
{
    for (struct ch3rma_pending_lock *lock = ch3rma_context.pending_locks; lock != NULL;
         lock = lock->next)
        if (is_mine(lock))
            return await_resolution(lock->request.window, lock->request.rank, CH3RMA_SYNC_LOCK);
    return CH3RMA_OK;
}

/* A request that is queued at the agent must run out, or its grant would be held for ever. */
static void cancel(struct ch3rma_window *window, int rank)
{
    for (struct ch3rma_pending_lock *lock; (lock = find(window, rank)) != NULL;) {
        lock->cancelled = true;
        (void)await_resolution(window, rank, CH3RMA_SYNC_FLUSH); /* a failure resolves it too */
    }
}

ch3rma_status ch3rma_lock_obtain_for_unlock(struct ch3rma_window *window, int rank)
{
    struct ch3rma_pending_lock *lock = find(window, rank);
    struct ch3rma_fault failure;
    failure.status = CH3RMA_OK;
    if (lock != NULL)
        lock->closing = true;
    ch3rma_fault_record(&failure, ch3rma_lock_obtain(window, rank));
    cancel(window, rank);
    return ch3rma_fault_status(&failure);
}

void ch3rma_pending_locks_cancel(struct ch3rma_window *window)
{
    for (int rank = 0; window->pending_locks != 0; rank++)
        cancel(window, rank);
}
