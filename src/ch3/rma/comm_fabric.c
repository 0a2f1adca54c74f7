/* How the ranks of a communicator find a fabric that joins them all. Equal names only suggest one,
 * so each rank then tries its path to one other. */
#include "ch3/rma/comm.h"

#include "agent/agent.h"

#include <errno.h>
#include <sys/random.h>

enum { MOST_TRIALS = 3 }; /* each that fails takes seconds */

/* What this process has learnt from its trials. Under the host lock. */
static struct {
    bool reaches_job; /* all its ranks, through the port that is open */
    /* A program may make a communicator for each window, and must not wait again every time. */
    struct ch3rma_fault failure;
} trials;

/* What rank 0 tells the others. */
struct offer {
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    uint64_t secret;
};

static ch3rma_status prepare_offer(struct offer *offer)
{
    if (trials.failure.status != CH3RMA_OK)
        return ch3rma_fault_status(&trials.failure);
    if (getrandom(&offer->secret, sizeof offer->secret, 0) != sizeof offer->secret)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot get random bytes: %s", strerror(errno));
    return ch3rma_net_survey(offer->fabrics);
}

static bool includes(const struct offer *offer, uint64_t fabric)
{
    for (int k = 0; k < CH3RMA_NET_FABRICS && fabric != 0; k++)
        if (ch3rma_net_same_fabric(offer->fabrics[k], fabric))
            return true;
    return false;
}

/* Collective. The first rank that is not on rank 0's best fabric names both ports. */
static ch3rma_status explain_mismatch(const struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                                      bool differs)
{
    char mine[CH3RMA_NET_PORT_TEXT_BYTES];
    char first[CH3RMA_NET_PORT_TEXT_BYTES] = "";
    if (comm->rank == 0 || differs)
        ch3rma_net_describe_port(comm->rank == 0 ? first : mine);
    ch3rma_status status = ch3rma_host_broadcast(host, first, sizeof first, 0);
    if (status != CH3RMA_OK)
        return status;
    if (differs)
        status =
            CH3RMA_FAIL(CH3RMA_DECLINED,
                        "no RDMA subnet reaches all ranks: rank 0 has %s, unlike %s", first, mine);
    return ch3rma_agree(host, comm->rank, status);
}

ch3rma_status ch3rma_comm_find_fabrics(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                                       struct ch3rma_fabrics *fabrics)
{
    struct offer mine = {0};
    int64_t lacking[CH3RMA_NET_FABRICS];
    *fabrics = (struct ch3rma_fabrics){0};
    trials.reaches_job &= ch3rma_context.network_established; /* or it may have closed since */
    /* Parts of a job could each pass their trial on a rail of their own, and never meet later. */
    ch3rma_net_set_turn(comm->size == ch3rma_context.job.size ? ch3rma_context.job.node_rank : 0);
    ch3rma_status status = ch3rma_agree(host, comm->rank, ch3rma_or_decline(prepare_offer(&mine)));
    struct offer first = mine;
    if (status == CH3RMA_OK)
        status = ch3rma_host_broadcast(host, &first, sizeof first, 0);
    comm->secret = first.secret;
    for (int k = 0; k < CH3RMA_NET_FABRICS; k++)
        lacking[k] = !includes(&mine, first.fabrics[k]);
    if (status == CH3RMA_OK)
        status = ch3rma_host_maximum(host, lacking, CH3RMA_NET_FABRICS);
    if (status != CH3RMA_OK)
        return status;
    for (int k = 0; k < CH3RMA_NET_FABRICS && fabrics->count < MOST_TRIALS; k++)
        if (!lacking[k])
            fabrics->common[fabrics->count++] = first.fabrics[k];
    return fabrics->count > 0 ? CH3RMA_OK
                              : explain_mismatch(comm, host, !includes(&mine, first.fabrics[0]));
}

/* The next rank, cyclically, that is on another node. The ranks that begin a run of neighbours
 * thus form a ring, and each other rank is joined to it. */
int ch3rma_comm_trial_peer(const struct ch3rma_comm *comm)
{
    int place = ch3rma_comm_place_of(comm, comm->rank);
    int peer = comm->rank;
    do {
        peer = (peer + 1) % comm->size;
        place = (place + 1) % comm->neighbour_count;
    } while (peer == comm->neighbours[place]);
    return peer;
}

static ch3rma_status try_path(const struct ch3rma_comm *comm, const struct ch3rma_net_address *peer)
{
    char port[CH3RMA_NET_PORT_TEXT_BYTES];
    if (trials.reaches_job || ch3rma_net_try_path(peer) == CH3RMA_OK)
        return CH3RMA_OK;
    ch3rma_net_describe_port(port);
    return CH3RMA_FAIL(CH3RMA_DECLINED, "%s does not reach rank %d: %s", port,
                       ch3rma_comm_trial_peer(comm), ch3rma_explanation());
}

/* A process has one port, so it can change only while no other communicator may be using it. */
static bool may_change_port(const struct ch3rma_comm *comm)
{
    const struct ch3rma_comm *other = NULL;
    TAILQ_FOREACH(other, &ch3rma_context.comms, link)
    if (other != comm && !other->declined && ch3rma_comm_spans_nodes(other))
        return false;
    return !ch3rma_context.network_established;
}

ch3rma_status ch3rma_comm_try_fabric(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                                     struct ch3rma_fabrics *fabrics,
                                     const struct ch3rma_net_address *peer)
{
    const ch3rma_status mine = try_path(comm, peer);
    if (fabrics->tried == 0)
        ch3rma_fault_record(&fabrics->first, mine);
    int64_t failed = mine != CH3RMA_OK;
    ch3rma_status status = ch3rma_host_maximum(host, &failed, 1);
    if (status != CH3RMA_OK)
        return status;
    fabrics->reached = !failed;
    if (fabrics->reached) {
        trials.reaches_job |= comm->size == ch3rma_context.job.size;
    } else if (++fabrics->tried == fabrics->count) {
        if (trials.failure.status == CH3RMA_OK)
            trials.failure = fabrics->first;
        status = ch3rma_agree(host, comm->rank, ch3rma_fault_status(&fabrics->first));
    } else if (may_change_port(comm)) {
        ch3rma_agent_stop_network();
    }
    return status;
}
