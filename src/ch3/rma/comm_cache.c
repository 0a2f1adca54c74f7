/* Keeps the contexts of communicators that have windows, and of a few that had some lately. */
#include "ch3/rma/comm.h"

#include <stdlib.h>

enum { MOST_IDLE_COMMS = 4 };

static void destroy(struct ch3rma_comm *comm)
{
    TAILQ_REMOVE(&ch3rma_context.comms, comm, link);
    ch3rma_comm_dismantle(comm);
    free(comm);
}

/* Destroys those without references, but for the latest few that a window may still find. */
static void evict(int idle_to_keep)
{
    struct ch3rma_comm *next = NULL;
    for (struct ch3rma_comm *comm = TAILQ_FIRST(&ch3rma_context.comms); comm != NULL; comm = next) {
        next = TAILQ_NEXT(comm, link);
        if (comm->references == 0 && (comm->key == NULL || idle_to_keep-- <= 0))
            destroy(comm);
    }
}

struct ch3rma_comm *ch3rma_comm_find(const struct ch3rma_window_params *params)
{
    struct ch3rma_comm *comm = NULL;
    TAILQ_FOREACH(comm, &ch3rma_context.comms, link)
    if (comm->key == params->comm && comm->for_shared == (params->flavor == CH3RMA_FLAVOR_SHARED))
        break;
    if (comm == NULL)
        return NULL;
    TAILQ_REMOVE(&ch3rma_context.comms, comm, link);
    TAILQ_INSERT_HEAD(&ch3rma_context.comms, comm, link);
    comm->references++;
    return comm;
}

ch3rma_status ch3rma_comm_create(const struct ch3rma_window_params *params,
                                 struct ch3rma_exchange *exchange, struct ch3rma_comm **created)
{
    ch3rma_status status = ch3rma_agree_on_settings(params->comm, params->rank);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_comm *comm = malloc(sizeof *comm);
    status = ch3rma_agree(
        params->comm, params->rank,
        comm != NULL ? CH3RMA_OK : CH3RMA_FAIL(CH3RMA_DECLINED, "out of memory for a window"));
    if (status != CH3RMA_OK) {
        free(comm);
        return status;
    }
    *comm = (struct ch3rma_comm){.rank = params->rank,
                                 .size = params->ranks,
                                 .key = params->comm,
                                 .for_shared = params->flavor == CH3RMA_FLAVOR_SHARED,
                                 .references = 1};
    TAILQ_INSERT_HEAD(&ch3rma_context.comms, comm, link);
    status = ch3rma_comm_build(comm, exchange);
    if (status == CH3RMA_OK) {
        *created = comm;
        return status;
    }
    ch3rma_comm_dismantle(comm);
    comm->declined = true;
    ch3rma_comm_release(comm, status == CH3RMA_DECLINED);
    return status;
}

void ch3rma_comm_establish(struct ch3rma_comm *comm)
{
    comm->windows_made++;
    ch3rma_context.segment_established = true;
    ch3rma_context.network_established |= ch3rma_comm_spans_nodes(comm);
    for (int k = 0; k < comm->neighbour_count; k++)
        if (comm->neighbours[k] != comm->rank)
            comm->endpoints[comm->neighbours[k]]->established = true;
}

void ch3rma_comm_release(struct ch3rma_comm *comm, bool reusable)
{
    if (!reusable)
        comm->key = NULL;
    if (--comm->references == 0)
        evict(MOST_IDLE_COMMS);
}

void ch3rma_comm_forget(const struct ch3rma_host_comm *host)
{
    struct ch3rma_comm *comm = NULL;
    TAILQ_FOREACH(comm, &ch3rma_context.comms, link)
    if (comm->key == host)
        comm->key = NULL;
    evict(MOST_IDLE_COMMS);
}

void ch3rma_comms_sweep(void)
{
    evict(0);
}
