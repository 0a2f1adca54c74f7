/* Takes an operation from its call to its route, or to its target's queue if that is not open yet.
 */
#include "ch3/rma/op.h"

#include "ch3/rma/op_nic.h"
#include "ch3/rma/op_queue.h"
#include "ch3/rma/progress.h"
#include "ch3/rma/request.h"
#include "ch3/rma/route.h"
#include "ch3/rma/sync_lock.h"
#include "util/memcheck.h"

/* `outside` says that the target is in no epoch, which is tolerated while another target is. */
static ch3rma_status check_epoch(const struct ch3rma_window *window,
                                 const struct ch3rma_operation *op, bool *outside)
{
    const struct ch3rma_target *target = ch3rma_target_of(window, op->rank);
    *outside = !window->open_to_all && !target->started && target->lock == CH3RMA_UNLOCKED;
    if (*outside &&
        (window->access == CH3RMA_EPOCH_NONE || !ch3rma_tolerate(window, CH3RMA_VIOLATION_EPOCH)))
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no access epoch is open to target %d", op->rank);
    if (op->request != NULL && !ch3rma_in_passive_epoch(window))
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "a request needs target %d to be locked", op->rank);
    return CH3RMA_OK;
}

static void show_memory_checker(const struct ch3rma_operation *op,
                                const struct ch3rma_buffer *buffer, bool writes)
{
    struct ch3rma_cursor cursor;
    struct ch3rma_run run;
    ch3rma_op_cursor(op, buffer, &cursor);
    for (uint64_t left = op->bytes; left > 0 && ch3rma_cursor_next(&cursor, left, &run);
         left -= run.length * run.count)
        for (uint64_t k = 0; k < run.count; k++)
            ch3rma_memcheck_access(
                ch3rma_displace(cursor.base, run.offset + (int64_t)k * run.stride), run.length,
                writes);
}

static void show_buffers(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    if (ch3rma_has_source(op))
        show_memory_checker(op, &op->source, false);
    if (ch3rma_has_result(op))
        show_memory_checker(op, &op->result, true);
    if (ch3rma_is_mapped(ch3rma_target_of(window, op->rank)))
        show_memory_checker(op, &op->target, ch3rma_has_source(op));
}

/* The target has not posted yet, or its lock is not held yet. Unless that changes at once, the
 * operation is queued. It waits only if the queue is full. */
static ch3rma_status queue_or_open(struct ch3rma_window *window, struct ch3rma_operation *op,
                                   bool *queued)
{
    const struct ch3rma_target *target = ch3rma_target_of(window, op->rank);
    if (target->started) {
        *queued = !ch3rma_try_post(window, op->rank) && ch3rma_op_enqueue(window, op);
        return *queued ? CH3RMA_OK : ch3rma_await_post(window, op->rank);
    }
    ch3rma_pending_lock_consider(window, op);
    *queued = target->lock == CH3RMA_LOCK_PENDING && ch3rma_op_enqueue(window, op);
    return *queued ? CH3RMA_OK : ch3rma_lock_obtain(window, op->rank);
}

static ch3rma_status start(struct ch3rma_window *window, struct ch3rma_operation *op, bool outside)
{
    bool queued = false;
    if (ch3rma_context.memcheck)
        show_buffers(window, op);
    const ch3rma_status status =
        outside || ch3rma_target_is_open(window, ch3rma_target_of(window, op->rank))
            ? CH3RMA_OK
            : queue_or_open(window, op, &queued);
    return status != CH3RMA_OK || queued ? status : ch3rma_route(window, op);
}

/* A get-accumulate whose origin is shorter than its target fetches all of the target, and updates
 * only the start. The second step fetches that part again, together with its update. */
static ch3rma_status start_in_two_steps(struct ch3rma_window *window, struct ch3rma_operation *op,
                                        uint64_t target_bytes, bool outside)
{
    struct ch3rma_operation fetch = *op;
    fetch.op = CH3RMA_OP_NO_OP;
    fetch.source = (struct ch3rma_buffer){0};
    fetch.bytes = target_bytes;
    if (op->bytes != 0)
        fetch.request = NULL;
    const ch3rma_status status = start(window, &fetch, outside);
    return status != CH3RMA_OK || op->bytes == 0 ? status : start(window, op, outside);
}

CH3RMA_OUT_OF_LINE ch3rma_status check_and_start(struct ch3rma_window *window,
                                                 struct ch3rma_operation *op)
{
    uint64_t target_bytes = 0;
    bool outside = false;
    ch3rma_status status = ch3rma_target_prepare(window, op->rank);
    if (status == CH3RMA_OK && window->all_by_target)
        status = ch3rma_lock_at_first_use(window, op->rank);
    if (status == CH3RMA_OK)
        status = check_epoch(window, op, &outside);
    if (status == CH3RMA_OK)
        status = ch3rma_op_check(window, op, &target_bytes);
    if (status == CH3RMA_OK && target_bytes != 0)
        status = ch3rma_nic_check(window, op, target_bytes);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_count_op(window, op);
    if (target_bytes != op->bytes)
        status = start_in_two_steps(window, op, target_bytes, outside);
    else if (target_bytes != 0)
        status = start(window, op, outside);
    /* No later call would complete it. */
    if (status == CH3RMA_OK && outside)
        status = ch3rma_flush_target(window, op->rank, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    return status;
}

ch3rma_status ch3rma_issue_locked(struct ch3rma_window *window, struct ch3rma_operation *op)
{
    /* A target that is not looked up yet has no size, so no operation on it is ready. */
    const struct ch3rma_target *target =
        (unsigned)op->rank < window->fast_ranks ? ch3rma_target_of(window, op->rank) : NULL;
    const bool ready = ch3rma_is_contiguous(op) && target != NULL && ch3rma_op_is_defined(op) &&
                       ch3rma_op_is_ready(window, target, op);
    if (ready)
        ch3rma_count_op(window, op);
    const ch3rma_status status = ready ? ch3rma_route(window, op) : check_and_start(window, op);
    /* A program can poll with requests that are complete before it waits for them. */
    if (status == CH3RMA_OK && op->request != NULL)
        ch3rma_count_poll();
    return status;
}
