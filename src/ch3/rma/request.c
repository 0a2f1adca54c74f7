#include "ch3/rma/request.h"

#include "ch3/rma/sync.h"

#include <stdlib.h>

enum { MOST_SPARE_REQUESTS = 1024 };

static void recycle(struct ch3rma_request *request)
{
    if (ch3rma_context.spare_request_count == MOST_SPARE_REQUESTS) {
        free(request);
        return;
    }
    request->next = ch3rma_context.spare_requests;
    ch3rma_context.spare_requests = request;
    ch3rma_context.spare_request_count++;
}

/* NULL if there is none. */
static struct ch3rma_request *take_spare(void)
{
    struct ch3rma_request *request = ch3rma_context.spare_requests;
    if (request != NULL) {
        ch3rma_context.spare_requests = request->next;
        ch3rma_context.spare_request_count--;
    }
    return request;
}

void ch3rma_requests_free_spares(void)
{
    while (ch3rma_context.spare_requests != NULL)
        free(take_spare());
}

ch3rma_status ch3rma_request_prepare(struct ch3rma_window *window, struct ch3rma_operation *op,
                                     bool for_host)
{
    struct ch3rma_request *request = take_spare();
    if (request == NULL && (request = malloc(sizeof *request)) == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a request");
    *request = (struct ch3rma_request){.window = window, .rank = op->rank};
    if (for_host && (request->host = ch3rma_host_request_create(op->request)) == NULL) {
        recycle(request);
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "the host is out of requests");
    }
    op->pending = request;
    return CH3RMA_OK;
}

/* Hosts raise a request's error on MPI_COMM_WORLD. If that would end a job that handles the
 * window's errors, the next flush reports it alone. */
static ch3rma_status outcome_of(const struct ch3rma_request *request)
{
    if (request->refused && (!ch3rma_host_request_errors_abort() ||
                             ch3rma_host_window_errors_abort(request->window->host)))
        return CH3RMA_FAIL(CH3RMA_ERR_RANGE, "its memory is not attached at target %d",
                           request->rank);
    return request->ticket.ep == NULL ? CH3RMA_OK
                                      : ch3rma_channel_health(&request->ticket.ep->channel);
}

static ch3rma_status complete(struct ch3rma_request *request, ch3rma_status status)
{
    if (request->host != NULL)
        ch3rma_host_request_complete(request->host, status);
    recycle(request);
    return status;
}

ch3rma_status ch3rma_request_track(const struct ch3rma_operation *op, ch3rma_status status)
{
    struct ch3rma_request *request = op->pending;
    if (status != CH3RMA_OK)
        return complete(request, status);
    if (request->host == NULL) {
        if (ch3rma_ticket_test(&request->ticket))
            return complete(request, outcome_of(request));
        request->host = ch3rma_host_request_create(op->request);
    }
    if (request->host == NULL)
        return complete(request, ch3rma_flush_target(request->window, op->rank, CH3RMA_LEVEL_LOCAL,
                                                     CH3RMA_SYNC_FLUSH));
    request->next = ch3rma_context.requests;
    CH3RMA_WRITE_ONCE(ch3rma_context.requests, request);
    return CH3RMA_OK;
}

bool ch3rma_requests_advance(void)
{
    bool any = false;
    for (struct ch3rma_request **link = &ch3rma_context.requests; *link != NULL;) {
        struct ch3rma_request *request = *link;
        if (request->ticket.ep != NULL && !ch3rma_ticket_test(&request->ticket)) {
            link = &request->next;
            continue;
        }
        CH3RMA_WRITE_ONCE(*link, request->next);
        (void)complete(request, outcome_of(request));
        any = true;
    }
    return any;
}

void ch3rma_requests_spin(void)
{
    ch3rma_enter();
    struct ch3rma_request *newest = ch3rma_context.requests;
    if (newest != NULL && newest->ticket.ep != NULL && !newest->spun_for) {
        ch3rma_ep_post_to_neighbour(newest->ticket.ep);
        /* These first rounds let no other thread in, so the request stays. */
        struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_OPERATION};
        newest->spun_for = true;
        while (!newest->ticket.ep->remote && ch3rma_wait_is_spinning(&wait) &&
               !ch3rma_ticket_test(&newest->ticket))
            ch3rma_wait_round(&wait);
    }
    (void)ch3rma_requests_advance();
    (void)ch3rma_leave(CH3RMA_OK);
}

void ch3rma_request_errors_seen(void)
{
    for (struct ch3rma_window *window = NULL; (window = ch3rma_window_after(window)) != NULL;)
        window->faults.request.status = CH3RMA_OK;
}
