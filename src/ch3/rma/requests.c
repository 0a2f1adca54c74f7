#include "ch3/rma/requests.h"

#include <stdlib.h>

struct pending {
    struct ch3rma_ticket ticket;
    struct ch3rma_host_request *request;
};

/* The links' queues bound how many can be incomplete at once. */
static struct pending *pending;
static size_t count;
static size_t capacity;

ch3rma_status ch3rma_requests_reserve(void)
{
    if (count < capacity)
        return CH3RMA_OK;
    (void)ch3rma_requests_advance();
    if (2 * count < capacity)
        return CH3RMA_OK;
    struct pending *grown = realloc(pending, (2 * capacity + 16) * sizeof *grown);
    if (grown == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a request");
    pending = grown;
    capacity = 2 * capacity + 16;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_requests_add(struct ch3rma_link *link, struct ch3rma_host_request *request)
{
    if (link != NULL) {
        struct ch3rma_ticket ticket;
        const ch3rma_status status = ch3rma_link_mark(link, CH3RMA_LEVEL_LOCAL, &ticket);
        if (status != CH3RMA_OK)
            return status;
        if (!ch3rma_ticket_reached(&ticket)) {
            pending[count++] = (struct pending){ticket, request};
            return CH3RMA_OK;
        }
    }
    ch3rma_host_complete(request, CH3RMA_OK);
    return CH3RMA_OK;
}

bool ch3rma_requests_pending(void)
{
    return count != 0;
}

struct ch3rma_host_request *ch3rma_requests_latest(void)
{
    return count == 0 ? NULL : pending[count - 1].request;
}

void ch3rma_requests_hurry(void)
{
    struct ch3rma_link *link = pending[count - 1].ticket.link;
    if (!link->remote && ch3rma_link_drain_soon(link))
        (void)ch3rma_requests_advance();
}

bool ch3rma_requests_advance(void)
{
    const size_t before = count;
    count = 0;
    for (size_t k = 0; k < before; k++) {
        struct ch3rma_link *link = pending[k].ticket.link;
        if (link->connection != NULL && !link->broken)
            (void)ch3rma_link_checked(link, ch3rma_net_health(link->connection));
        if (ch3rma_ticket_reached(&pending[k].ticket))
            ch3rma_host_complete(pending[k].request, ch3rma_link_health(link));
        else
            pending[count++] = pending[k];
    }
    return count != before;
}

void ch3rma_requests_close(void)
{
    free(pending);
    pending = NULL;
    count = capacity = 0;
}
