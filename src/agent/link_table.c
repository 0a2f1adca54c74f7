/* One link for each process that this one talks to, shared by all windows. */
#include "agent/link.h"

#include <search.h>
#include <stdlib.h>

static void *links;

/* With CH3RMA_TRANSPORT=verbs, shared windows still reach the same process as a neighbour. */
static int compare_links(const void *left, const void *right)
{
    const struct ch3rma_link *a = left;
    const struct ch3rma_link *b = right;
    return a->job_rank != b->job_rank ? a->job_rank - b->job_rank : a->remote - b->remote;
}

static ch3rma_status find_or_make(int job_rank, bool remote, struct ch3rma_link **link)
{
    struct ch3rma_link *fresh = calloc(1, sizeof *fresh);
    struct ch3rma_link **found = NULL;
    if (fresh != NULL) {
        fresh->job_rank = job_rank;
        fresh->remote = remote;
        found = tsearch(fresh, &links, compare_links);
    }
    if (found == NULL || *found != fresh)
        free(fresh);
    if (found == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the link to a peer");
    *link = *found;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_link_to_neighbour(int job_rank, const struct ch3rma_segment_name *name,
                                       struct ch3rma_link **link)
{
    const ch3rma_status status = find_or_make(job_rank, false, link);
    if (status != CH3RMA_OK || (*link)->segment.porch != NULL)
        return status;
    return ch3rma_segment_open(&(*link)->segment, name);
}

ch3rma_status ch3rma_link_to_remote(int job_rank, const struct ch3rma_net_address *address,
                                    struct ch3rma_link **link)
{
    const ch3rma_status status = find_or_make(job_rank, true, link);
    if (status == CH3RMA_OK)
        (*link)->address = *address;
    return status;
}

ch3rma_status ch3rma_link_prepare(struct ch3rma_link *link)
{
    if (link->broken)
        return ch3rma_link_health(link);
    if (link->ring != NULL || link->connection != NULL)
        return CH3RMA_OK;
    const ch3rma_status status = link->remote
                                     ? ch3rma_net_connect(&link->address, &link->connection)
                                     : ch3rma_ring_claim(&link->segment, &link->ring);
    if (status == CH3RMA_OK)
        return status;
    return CH3RMA_FAIL(status, "cannot reach rank %d of MPI_COMM_WORLD: %s", link->job_rank,
                       ch3rma_explanation());
}

static void destroy(void *node)
{
    struct ch3rma_link *link = node;
    ch3rma_sinks_drop(&link->sinks);
    if (link->ring != NULL)
        ch3rma_ring_unmap(link->ring, 1);
    ch3rma_segment_close(&link->segment);
    free(link);
}

void ch3rma_links_close(void)
{
    ch3rma_links_forget_work();
    tdestroy(links, destroy);
    links = NULL;
    ch3rma_sinks_free_spares();
}
