#include "ep/endpoint.h"

#include "util/memcheck.h"
#include "util/wait.h"

#include <search.h>
#include <stdlib.h>

/* With CH3RMA_TRANSPORT=verbs, shared windows still reach the same process as a neighbour. */
static int compare_endpoints(const void *left, const void *right)
{
    const struct ch3rma_ep *a = left;
    const struct ch3rma_ep *b = right;
    return a->channel.job_rank != b->channel.job_rank ? a->channel.job_rank - b->channel.job_rank
                                                      : a->remote - b->remote;
}

static ch3rma_status find_or_make(struct ch3rma_ep_table *table, int job_rank, bool remote,
                                  struct ch3rma_ep **ep)
{
    struct ch3rma_ep *fresh = calloc(1, sizeof *fresh);
    struct ch3rma_ep **found = NULL;
    if (fresh != NULL) {
        fresh->table = table;
        fresh->remote = remote;
        fresh->channel.job_rank = job_rank;
        fresh->channel.spare_destinations = &table->spare_destinations;
        fresh->channel.memcheck = ch3rma_memcheck_is_active();
        found = tsearch(fresh, &table->by_rank, compare_endpoints);
    }
    if (found == NULL || *found != fresh)
        free(fresh);
    if (found == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the endpoint to a peer");
    *ep = *found;
    return CH3RMA_OK;
}

static void destroy(struct ch3rma_ep *ep, bool keep_chunks)
{
    (void)tdelete(ep, &ep->table->by_rank, compare_endpoints);
    ch3rma_am_drop_destinations(&ep->channel);
    if (ep->ring != NULL)
        ch3rma_ring_unmap(ep->ring, 1);
    ch3rma_segment_close(&ep->segment, keep_chunks);
    free(ep);
}

ch3rma_status ch3rma_ep_to_neighbour(struct ch3rma_ep_table *table, int job_rank,
                                     const struct ch3rma_segment_name *name, struct ch3rma_ep **ep)
{
    struct ch3rma_ep *found = NULL;
    ch3rma_status status = find_or_make(table, job_rank, false, &found);
    if (status != CH3RMA_OK)
        return status;
    found->references++;
    if (found->segment.header == NULL)
        status = ch3rma_segment_open(&found->segment, name);
    if (status == CH3RMA_OK)
        *ep = found;
    else
        ch3rma_ep_release(found);
    return status;
}

void ch3rma_ep_release(struct ch3rma_ep *ep)
{
    if (--ep->references == 0 && !ep->established)
        destroy(ep, false);
}

ch3rma_status ch3rma_ep_map_ring(struct ch3rma_ep *ep)
{
    return ep->ring != NULL ? CH3RMA_OK
                            : ch3rma_ring_map(&ep->segment, ep->table->node_rank, 1, &ep->ring);
}

ch3rma_status ch3rma_ep_to_remote(struct ch3rma_ep_table *table, int job_rank,
                                  const struct ch3rma_net_address *address, struct ch3rma_ep **ep)
{
    const ch3rma_status status = find_or_make(table, job_rank, true, ep);
    if (status == CH3RMA_OK)
        (*ep)->address = *address;
    return status;
}

void ch3rma_ep_table_close(struct ch3rma_ep_table *table, bool keep_chunks)
{
    /* A search tree's root points at a member first. */
    while (table->by_rank != NULL)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): tdelete has replaced the root */
        destroy(*(struct ch3rma_ep **)table->by_rank, keep_chunks);
    while (table->spare_destinations != NULL) {
        struct ch3rma_destination *spare = table->spare_destinations;
        table->spare_destinations = spare->next;
        free(spare);
    }
    table->active = NULL;
}

static ch3rma_status connect_channel(struct ch3rma_ep *ep)
{
    struct ch3rma_channel *channel = &ep->channel;
    if (channel->failed || channel->ring != NULL || channel->connection != NULL)
        return ch3rma_channel_health(channel);
    if (!ep->remote) {
        ch3rma_ring_activate(ep->segment.header, ep->ring, ep->table->node_rank);
        channel->ring = ep->ring;
        return CH3RMA_OK;
    }
    const ch3rma_status status = ch3rma_net_connect(&ep->address, &channel->connection);
    if (status == CH3RMA_OK)
        return status;
    return CH3RMA_FAIL(status, "cannot reach rank %d of MPI_COMM_WORLD: %s", channel->job_rank,
                       ch3rma_explanation());
}

ch3rma_status ch3rma_ep_lock_slowly(struct ch3rma_ep *ep)
{
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_OPERATION};
    while (ep->locked)
        ch3rma_wait_round(&wait);
    ep->locked = true;
    const ch3rma_status status = connect_channel(ep);
    if (status != CH3RMA_OK) {
        ep->locked = false;
    } else if (!ep->active) {
        ep->active = true;
        ep->next_active = ep->table->active;
        ep->table->active = ep;
    }
    return status;
}

ch3rma_status ch3rma_ep_push(struct ch3rma_ep *ep)
{
    struct ch3rma_channel *channel = &ep->channel;
    const ch3rma_status status = ch3rma_am_post(channel);
    if (status != CH3RMA_OK || channel->connection == NULL)
        return status;
    return ch3rma_channel_check(channel, ch3rma_net_ring_doorbell(channel->connection));
}
