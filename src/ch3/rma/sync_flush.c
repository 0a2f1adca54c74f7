/* The flush calls, and the flush that every closing call implies. */
#include "ch3/rma/sync.h"

#include "ch3/rma/op_batch.h"
#include "ch3/rma/progress.h"
#include "ch3/rma/sync_lock.h"
#include "ch3/rma/wait.h"
#include "ep/cma.h"
#include "share/view.h"

static const char *const AWAITED = "agent or network card";

static ch3rma_status await_ticket(struct ch3rma_peer_wait *wait, const struct ch3rma_ticket *ticket)
{
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && !ch3rma_ticket_test(ticket))
        status = ch3rma_peer_wait_round(wait);
    ticket->ep->detour += ch3rma_wait_estimate(&wait->loop);
    return ticket->ep->channel.failed ? ch3rma_channel_health(&ticket->ep->channel) : status;
}

static ch3rma_status mark(struct ch3rma_ep *ep, enum ch3rma_level level,
                          struct ch3rma_ticket *ticket)
{
    ch3rma_status status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = ch3rma_ep_mark(ep, level, ticket);
    ch3rma_ep_unlock(ep);
    return status;
}

ch3rma_status ch3rma_flush_endpoint(struct ch3rma_window *window, int rank, enum ch3rma_level level,
                                    enum ch3rma_sync_kind kind)
{
    struct ch3rma_ticket ticket;
    struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    ch3rma_status status = mark(ep, level, &ticket);
    if (status != CH3RMA_OK)
        return status;
    const bool timed = ch3rma_patience_is_tried(&ep->patience);
    const bool awaits_am = ep->channel.completed < ticket.ams;
    if (awaits_am && (timed || ep->waits_to_skip != 0))
        ch3rma_ep_begin_flush(ep);
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, kind, AWAITED, rank);
    status = await_ticket(&wait, &ticket);
    if (awaits_am && timed)
        ch3rma_ep_end_flush(ep);
    return status;
}

ch3rma_status ch3rma_await_replies(struct ch3rma_window *window, int rank)
{
    struct ch3rma_ticket ticket;
    const ch3rma_status status =
        ch3rma_ep_mark(ch3rma_ep_of(window, rank), CH3RMA_LEVEL_APPLIED, &ticket);
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_FLUSH, AWAITED, rank);
    wait.loop.scope = CH3RMA_WAIT_IN_OPERATION;
    return status != CH3RMA_OK ? status : await_ticket(&wait, &ticket);
}

/* Whether our last operation is among the endpoint's unflushed ones. When the count wraps, that can
 * only make an old operation look new. */
static bool is_unflushed(const struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *target = ch3rma_target_of(window, rank);
    const struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    return target->last_issued != 0 &&
           (uint32_t)(ep->issued - target->last_issued) < ep->issued - ep->flushed;
}

ch3rma_status ch3rma_flush_target(struct ch3rma_window *window, int rank, enum ch3rma_level level,
                                  enum ch3rma_sync_kind kind)
{
    struct ch3rma_target *target = ch3rma_target_of(window, rank);
    const bool unflushed = is_unflushed(window, rank);
    if (!unflushed || target->view != CH3RMA_NO_VIEW)
        ch3rma_flush_mapped();
    const ch3rma_status status =
        unflushed ? ch3rma_flush_endpoint(window, rank, level, kind) : CH3RMA_OK;
    if (!is_unflushed(window, rank) && !ch3rma_has_fault(window))
        CH3RMA_WRITE_ONCE(target->last_issued, 0);
    return status;
}

static void prune_unflushed(struct ch3rma_window *window)
{
    for (int32_t *link = &window->first_unflushed; *link != CH3RMA_LIST_END;) {
        struct ch3rma_target *target = ch3rma_target_of(window, *link - 1);
        if (is_unflushed(window, *link - 1)) {
            link = &target->next_unflushed;
        } else {
            CH3RMA_WRITE_ONCE(*link, target->next_unflushed);
            target->next_unflushed = 0;
            CH3RMA_WRITE_ONCE(target->last_issued, 0);
        }
    }
}

/* A lost target does not keep the others from being flushed. While this waits, other threads add
 * targets only at the head of the list, and take none off. */
ch3rma_status ch3rma_flush_targets(struct ch3rma_window *window, enum ch3rma_level level,
                                   enum ch3rma_sync_kind kind)
{
    ch3rma_burst_end(window, kind == CH3RMA_SYNC_FENCE);
    const int32_t first = window->first_unflushed;
    struct ch3rma_ticket unused;
    struct ch3rma_fault failure;
    failure.status = CH3RMA_OK;
    ch3rma_flush_mapped();
    if (first == CH3RMA_LIST_END)
        return CH3RMA_OK;
    window->flushers++;
    /* All start before the first is awaited, so that their round trips overlap. */
    for (int32_t entry = first;
         (entry = ch3rma_target_of(window, entry - 1)->next_unflushed) != CH3RMA_LIST_END;)
        if (is_unflushed(window, entry - 1))
            (void)mark(ch3rma_ep_of(window, entry - 1), level, &unused); /* the next loop sees it */
    for (int32_t entry = first; entry != CH3RMA_LIST_END;
         entry = ch3rma_target_of(window, entry - 1)->next_unflushed) {
        if (is_unflushed(window, entry - 1))
            ch3rma_fault_record(&failure, ch3rma_flush_endpoint(window, entry - 1, level, kind));
    }
    /* The fast path skips the faults of a window with no unflushed target, so they keep one listed.
     */
    if (--window->flushers == 0 && !ch3rma_has_fault(window))
        prune_unflushed(window);
    return ch3rma_fault_status(&failure);
}

ch3rma_status ch3rma_take_fault(struct ch3rma_window *window)
{
    struct ch3rma_faults *faults = &window->faults;
    const struct ch3rma_fault *fault =
        faults->operation.status != CH3RMA_OK ? &faults->operation : &faults->request;
    const ch3rma_status status = ch3rma_fault_status(fault);
    faults->operation.status = CH3RMA_OK;
    faults->request.status = CH3RMA_OK;
    return status;
}

static ch3rma_status require_passive_epoch(const struct ch3rma_window *window, int rank)
{
    if (ch3rma_in_passive_epoch(window))
        return CH3RMA_OK;
    if (rank == CH3RMA_ALL_RANKS)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no target is locked");
    return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is not locked", rank);
}

ch3rma_status ch3rma_flush_locked(struct ch3rma_window *window, int rank, enum ch3rma_level level)
{
    const bool all = rank == CH3RMA_ALL_RANKS;
    ch3rma_status status = all ? CH3RMA_OK : ch3rma_target_prepare(window, rank);
    if (status == CH3RMA_OK)
        status = require_passive_epoch(window, rank);
    if (status == CH3RMA_OK && all && window->pending_locks != 0)
        status = ch3rma_locks_obtain(window);
    if (status == CH3RMA_OK && !all && ch3rma_target_of(window, rank)->lock >= CH3RMA_LOCK_PENDING)
        status = ch3rma_lock_obtain(window, rank);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_burst_end(window, true);
    status = all ? ch3rma_flush_targets(window, level, CH3RMA_SYNC_FLUSH)
                 : ch3rma_flush_target(window, rank, level, CH3RMA_SYNC_FLUSH);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}

ch3rma_status ch3rma_sync_locked(struct ch3rma_window *window)
{
    const ch3rma_status status = require_passive_epoch(window, CH3RMA_ALL_RANKS);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    ch3rma_burst_end(window, false);
    ch3rma_flush_mapped();
    return status;
}
