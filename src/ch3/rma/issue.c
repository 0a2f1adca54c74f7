/* Takes an operation from its call to its route, or to the queue if its target is not open yet. */
#include "ch3/rma/transfer.h"

#include "ch3/rma/deferred.h"
#include "ch3/rma/lock.h"
#include "ch3/rma/pscw.h"
#include "ch3/rma/requests.h"
#include "ch3/rma/wait.h"

/* From this size, an operation starts at once instead of waiting for company in its batch. */
enum { LEAVES_AT_ONCE = 1024 };

static ch3rma_status send_off(struct ch3rma_link *link)
{
    const ch3rma_status status = ch3rma_link_publish(link);
    if (status != CH3RMA_OK || link->connection == NULL)
        return status;
    return ch3rma_link_checked(link, ch3rma_net_ring_doorbell(link->connection));
}

/* Accumulates to one target always take the same route, which keeps them in order. */
ch3rma_status ch3rma_dispatch(struct ch3rma_window *window, const struct ch3rma_transfer *transfer)
{
    const struct ch3rma_target *target = &window->targets[transfer->rank];
    if (!ch3rma_has_link(target))
        return ch3rma_apply_mapped(window, transfer);
    bool done = false;
    ch3rma_status status = CH3RMA_OK;
    if (!ch3rma_is_atomic(transfer->kind))
        status = target->reach == CH3RMA_REACH_REMOTE ? ch3rma_try_rdma(window, transfer, &done)
                                                      : ch3rma_try_bulk(window, transfer, &done);
    if (status == CH3RMA_OK && !done)
        status = ch3rma_relay(window, transfer);
    if (status == CH3RMA_OK && transfer->bytes >= LEAVES_AT_ONCE)
        status = send_off(ch3rma_link_of(window, transfer->rank));
    return status;
}

static ch3rma_status check_epoch(const struct ch3rma_window *window,
                                 const struct ch3rma_operation *operation)
{
    const struct ch3rma_target *target = &window->targets[operation->rank];
    if (!window->open_to_all && !target->started && target->lock == CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no access epoch is open to target %d",
                           operation->rank);
    if (operation->request != NULL && !ch3rma_in_passive_epoch(window))
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "a request needs target %d to be locked",
                           operation->rank);
    return CH3RMA_OK;
}

/* The target has not posted yet, or its lock is not held yet. */
static ch3rma_status defer_or_open(struct ch3rma_window *window,
                                   const struct ch3rma_transfer *transfer, bool has_request,
                                   bool *deferred)
{
    const int rank = transfer->rank;
    if (window->targets[rank].started) {
        *deferred = !ch3rma_has_posted(window, rank) && ch3rma_defer(window, transfer);
        return *deferred ? CH3RMA_OK : ch3rma_await_post(window, rank);
    }
    *deferred =
        !has_request && ch3rma_travels_with_lock(transfer) && ch3rma_defer(window, transfer);
    return *deferred ? CH3RMA_OK : ch3rma_lock_obtain(window, rank);
}

static ch3rma_status start(struct ch3rma_window *window, const struct ch3rma_transfer *transfer,
                           struct ch3rma_host_request *request)
{
    const struct ch3rma_target *target = &window->targets[transfer->rank];
    bool deferred = false;
    ch3rma_status status = CH3RMA_OK;
    if (!window->open_to_all && !target->open)
        status = defer_or_open(window, transfer, request != NULL, &deferred);
    if (status != CH3RMA_OK || deferred)
        return status;
    if (request != NULL)
        status = ch3rma_requests_reserve();
    if (status == CH3RMA_OK)
        status = ch3rma_dispatch(window, transfer);
    if (status != CH3RMA_OK || request == NULL)
        return status;
    return ch3rma_requests_add(
        ch3rma_has_link(target) ? ch3rma_link_of(window, transfer->rank) : NULL, request);
}

ch3rma_status ch3rma_issue(struct ch3rma_window *window, const struct ch3rma_operation *operation)
{
    struct ch3rma_transfer transfer;
    ch3rma_status status = ch3rma_target_prepare(window, operation->rank);
    if (status == CH3RMA_OK)
        status = check_epoch(window, operation);
    if (status == CH3RMA_OK)
        status = ch3rma_check_operation(window, operation, &transfer);
    if (status != CH3RMA_OK)
        return status;
    if (window->tally != NULL) {
        window->tally->operations[transfer.kind]++;
        window->tally->bytes[transfer.kind] += transfer.bytes;
    }
    if (transfer.bytes != 0)
        status = start(window, &transfer, operation->request);
    else if (operation->request != NULL)
        status = ch3rma_requests_add(NULL, operation->request);
    /* A program can poll with requests that are complete before it waits for them. */
    if (status == CH3RMA_OK && operation->request != NULL)
        ch3rma_count_poll();
    return status;
}
