/* Builds a communicator's context: its ranks meet their neighbours, and then the network. */
#include "ch3/rma/comm.h"

#include "agent/agent.h"
#include "config/settings.h"
#include "shm/acc_lock.h"
#include "shm/lockword.h"
#include "util/sparse.h"

#include <stdlib.h>

struct ch3rma_rank_pair {
    int job_rank, rank;
};

struct identity {
    struct ch3rma_segment_name segment;
    int32_t job_rank;
    int32_t node;
};

/* A row of comm->members. The pairs of comm->by_job_rank may follow the rows. */
struct member {
    _Alignas(uint64_t) struct ch3rma_net_address address;
    int32_t job_rank;
    uint32_t table_name; /* not 0 for a node's leader, even if no neighbour maps its table */
};

/* What a rank notes while the rows of an exchange pass. */
struct meeting {
    struct ch3rma_comm *comm;
    int32_t node;
    bool consecutive;
    struct ch3rma_fault fault;
    uint32_t table_name;
    int trial_peer;
    struct ch3rma_net_address trial_address;
};

static struct member *members_of(const struct ch3rma_comm *comm)
{
    return (void *)comm->members.start;
}

static size_t members_bytes(const struct ch3rma_comm *comm)
{
    return (size_t)comm->size * (sizeof(struct member) + sizeof(struct ch3rma_rank_pair));
}

static ch3rma_status out_of_memory(const struct ch3rma_comm *comm)
{
    return CH3RMA_FAIL(CH3RMA_DECLINED, "out of memory for the tables of %d ranks", comm->size);
}

ch3rma_status ch3rma_comm_network_endpoint(const struct ch3rma_comm *comm, int rank,
                                           struct ch3rma_ep **ep)
{
    const struct member *member = &members_of(comm)[rank];
    return ch3rma_ep_to_remote(&ch3rma_context.endpoints, member->job_rank, &member->address, ep);
}

ch3rma_status ch3rma_comm_add_endpoint(struct ch3rma_comm *comm, int rank)
{
    return ch3rma_comm_network_endpoint(comm, rank, &comm->endpoints[rank]);
}

const struct ch3rma_net_address *ch3rma_comm_address_of(const struct ch3rma_comm *comm, int rank)
{
    return &members_of(comm)[rank].address;
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

int ch3rma_comm_search_place(const struct ch3rma_comm *comm, int rank)
{
    const int *found =
        bsearch(&rank, comm->neighbours, (size_t)comm->neighbour_count, sizeof rank, compare_ranks);
    return (int)(found - comm->neighbours);
}

static int compare_job_ranks(const void *left, const void *right)
{
    const int a = ((const struct ch3rma_rank_pair *)left)->job_rank;
    const int b = ((const struct ch3rma_rank_pair *)right)->job_rank;
    return (a > b) - (a < b);
}

int ch3rma_comm_rank_of(const struct ch3rma_comm *comm, int job_rank)
{
    if (comm->by_job_rank == NULL) {
        const unsigned offset = (unsigned)job_rank - (unsigned)comm->first_job_rank;
        return offset < (unsigned)comm->size ? (int)offset : -1;
    }
    const struct ch3rma_rank_pair wanted = {.job_rank = job_rank};
    const struct ch3rma_rank_pair *found =
        bsearch(&wanted, comm->by_job_rank, (size_t)comm->size, sizeof wanted, compare_job_ranks);
    return found != NULL ? found->rank : -1;
}

ch3rma_status ch3rma_comm_allocate_table(const struct ch3rma_comm *comm, uint64_t bytes,
                                         struct ch3rma_block *block)
{
    return ch3rma_block_allocate(
        &ch3rma_context.heap, bytes, 0,
        comm->neighbour_count > 1 ? CH3RMA_SHARE_AS_FILE : CH3RMA_SHARE_NOT, block);
}

ch3rma_status ch3rma_comm_map_block(const struct ch3rma_comm *comm, int owner, uint32_t name,
                                    uint64_t bytes, uint64_t alignment, struct ch3rma_block *block)
{
    return ch3rma_block_map(&comm->endpoints[owner]->segment, name, bytes, alignment, block);
}

static void forget_neighbours(struct ch3rma_comm *comm)
{
    for (; comm->neighbour_count > 0; comm->neighbour_count--) {
        struct ch3rma_ep **ep = &comm->endpoints[comm->neighbours[comm->neighbour_count - 1]];
        if (*ep != NULL)
            ch3rma_ep_release(*ep);
        *ep = NULL;
    }
}

/* Only a communicator with more ranks than this node has can span nodes by much. */
static bool has_sparse_endpoints(const struct ch3rma_comm *comm)
{
    return comm->size > ch3rma_context.job.node_size;
}

void ch3rma_comm_dismantle(struct ch3rma_comm *comm)
{
    forget_neighbours(comm);
    if (comm->members.start == NULL)
        free(comm->by_job_rank);
    ch3rma_block_release(&ch3rma_context.heap, &comm->members);
    if (has_sparse_endpoints(comm))
        ch3rma_sparse_free(comm->endpoints, (size_t)comm->size * sizeof(void *));
    else
        free(comm->endpoints);
    free(comm->neighbours);
    *comm = (struct ch3rma_comm){.link = comm->link,
                                 .key = comm->key,
                                 .for_shared = comm->for_shared,
                                 .references = comm->references};
}

static void sort_by_job_rank(const struct ch3rma_comm *comm)
{
    qsort(comm->by_job_rank, (size_t)comm->size, sizeof *comm->by_job_rank, compare_job_ranks);
}

/* ---- The node ---- */

static void note_identity(void *context, int rank, const void *row)
{
    struct meeting *meeting = context;
    struct ch3rma_comm *comm = meeting->comm;
    struct identity identity;
    memcpy(&identity, row, sizeof identity);
    if (rank == 0)
        comm->first_job_rank = identity.job_rank;
    meeting->consecutive &= identity.job_rank == comm->first_job_rank + rank;
    if (identity.node != meeting->node)
        return;
    comm->neighbours[comm->neighbour_count++] = rank;
    if (rank != comm->rank && meeting->fault.status == CH3RMA_OK)
        ch3rma_fault_record(&meeting->fault,
                            ch3rma_ep_to_neighbour(&ch3rma_context.endpoints, identity.job_rank,
                                                   &identity.segment, &comm->endpoints[rank]));
}

/* Collective. `worst` is the worst of all ranks' outcomes in opening their neighbours' segments. */
static ch3rma_status meet_neighbours(struct meeting *meeting, struct ch3rma_exchange *exchange,
                                     int64_t *worst)
{
    const struct identity mine = {.segment = ch3rma_context.heap.segment.name,
                                  .job_rank = ch3rma_context.job.rank,
                                  .node = meeting->node};
    forget_neighbours(meeting->comm);
    meeting->fault.status = CH3RMA_OK;
    const ch3rma_status status =
        ch3rma_exchange_rows(exchange, &mine, sizeof mine, note_identity, meeting);
    *worst = meeting->fault.status;
    return status != CH3RMA_OK ? status : ch3rma_host_maximum(exchange->host, worst, 1);
}

/* Collective, where /proc does not lead from every rank to its neighbours. */
static ch3rma_status meet_through_servers(struct meeting *meeting, struct ch3rma_exchange *exchange,
                                          int64_t *worst)
{
    struct ch3rma_segment *own = &ch3rma_context.heap.segment;
    const struct ch3rma_comm *comm = meeting->comm;
    ch3rma_status status = comm->neighbour_count > 1 ? ch3rma_segment_serve(own) : CH3RMA_OK;
    status = ch3rma_agree(exchange->host, comm->rank, ch3rma_or_decline(status));
    if (status == CH3RMA_OK)
        status = meet_neighbours(meeting, exchange, worst);
    /* A process id may mean nothing to a neighbour that waits for the accumulate lock. */
    if (status == CH3RMA_OK && *worst == CH3RMA_OK && own->name.server != 0)
        CH3RMA_WRITE_ONCE(ch3rma_process_id, own->name.server);
    return status;
}

static ch3rma_status index_neighbours(struct ch3rma_comm *comm)
{
    comm->by_job_rank = malloc((size_t)comm->size * sizeof *comm->by_job_rank);
    if (comm->by_job_rank == NULL)
        return out_of_memory(comm);
    for (int rank = 0; rank < comm->size; rank++)
        comm->by_job_rank[rank] = (struct ch3rma_rank_pair){
            rank == comm->rank ? ch3rma_context.job.rank : comm->endpoints[rank]->channel.job_rank,
            rank};
    sort_by_job_rank(comm);
    return CH3RMA_OK;
}

static ch3rma_status join_node(struct meeting *meeting, struct ch3rma_exchange *exchange)
{
    struct ch3rma_comm *comm = meeting->comm;
    int64_t worst = CH3RMA_OK;
    ch3rma_status status = meet_neighbours(meeting, exchange, &worst);
    if (status != CH3RMA_OK)
        return status;
    if (comm->for_shared && ch3rma_comm_spans_nodes(comm))
        return ch3rma_agree(exchange->host, comm->rank,
                            CH3RMA_FAIL(CH3RMA_ERR_SHARED,
                                        "only %d of the communicator's %d ranks share a node",
                                        comm->neighbour_count, comm->size));
    if (worst == CH3RMA_DECLINED)
        status = meet_through_servers(meeting, exchange, &worst);
    if (status == CH3RMA_OK && worst != CH3RMA_OK)
        status = ch3rma_agree(exchange->host, comm->rank,
                              ch3rma_or_decline(ch3rma_fault_status(&meeting->fault)));
    if (status == CH3RMA_OK && !meeting->consecutive && !ch3rma_comm_spans_nodes(comm))
        status = ch3rma_agree(exchange->host, comm->rank, index_neighbours(comm));
    return status;
}

/* ---- The network ---- */

static void note_member(void *context, int rank, const void *row)
{
    struct meeting *meeting = context;
    struct ch3rma_comm *comm = meeting->comm;
    struct member member;
    memcpy(&member, row, sizeof member);
    comm->nodes = (rank == 0 ? 0 : comm->nodes) + (member.table_name != 0);
    if (rank == comm->neighbours[0])
        meeting->table_name = member.table_name;
    if (rank == meeting->trial_peer)
        meeting->trial_address = member.address;
    if (ch3rma_comm_leads_node(comm))
        members_of(comm)[rank] = member;
}

/* The kth leader's children are the (2k + 1)th and the next. */
static void find_tree_links(struct ch3rma_comm *comm)
{
    int own = 0;
    for (int rank = 0; rank < comm->rank; rank++)
        own += members_of(comm)[rank].table_name != 0;
    const int wanted[CH3RMA_TREE_LINKS] = {(own + 1) / 2 - 1, 2 * own + 1, 2 * own + 2};
    for (int k = 0; k < CH3RMA_TREE_LINKS; k++)
        comm->tree_links[k] = -1;
    for (int rank = 0, node = 0; rank < comm->size; rank++) {
        if (members_of(comm)[rank].table_name == 0)
            continue;
        for (int k = 0; k < CH3RMA_TREE_LINKS; k++)
            if (wanted[k] == node)
                comm->tree_links[k] = rank;
        node++;
    }
}

/* The leader completes the table, and the others may read it after the next agreement. */
static ch3rma_status share_members(const struct meeting *meeting)
{
    struct ch3rma_comm *comm = meeting->comm;
    const bool leads = ch3rma_comm_leads_node(comm);
    const ch3rma_status status =
        leads ? CH3RMA_OK
              : ch3rma_comm_map_block(comm, comm->neighbours[0], meeting->table_name,
                                      members_bytes(comm), 0, &comm->members);
    if (leads)
        find_tree_links(comm);
    if (status != CH3RMA_OK || meeting->consecutive)
        return status;
    comm->by_job_rank = (void *)(members_of(comm) + comm->size);
    for (int rank = 0; leads && rank < comm->size; rank++)
        comm->by_job_rank[rank] = (struct ch3rma_rank_pair){members_of(comm)[rank].job_rank, rank};
    if (leads)
        sort_by_job_rank(comm);
    return CH3RMA_OK;
}

static ch3rma_status join_network(struct meeting *meeting, struct ch3rma_exchange *exchange)
{
    struct ch3rma_comm *comm = meeting->comm;
    struct ch3rma_host_comm *host = exchange->host;
    const bool leads = ch3rma_comm_leads_node(comm);
    struct member mine = {.job_rank = ch3rma_context.job.rank};
    struct ch3rma_fabrics fabrics;
    meeting->trial_peer = ch3rma_comm_trial_peer(comm);
    ch3rma_status status = ch3rma_comm_find_fabrics(comm, host, &fabrics);
    while (status == CH3RMA_OK && !fabrics.reached) {
        status = ch3rma_agent_start_network(fabrics.common[fabrics.tried], &mine.address);
        if (status == CH3RMA_OK && leads && fabrics.tried == 0)
            status = ch3rma_comm_allocate_table(comm, members_bytes(comm), &comm->members);
        mine.table_name = leads ? (uint32_t)ch3rma_max(comm->members.name, 1) : 0;
        status = ch3rma_agree(host, comm->rank, ch3rma_or_decline(status));
        if (status == CH3RMA_OK)
            status = ch3rma_exchange_rows(exchange, &mine, sizeof mine, note_member, meeting);
        if (status == CH3RMA_OK)
            status = ch3rma_comm_try_fabric(comm, host, &fabrics, &meeting->trial_address);
    }
    if (status == CH3RMA_OK)
        status = ch3rma_agree(host, comm->rank, ch3rma_or_decline(share_members(meeting)));
    ch3rma_block_seal(&comm->members);
    return status;
}

static ch3rma_status begin(struct ch3rma_comm *comm, struct ch3rma_host_comm *host)
{
    const char *obstacle = ch3rma_host_comm_obstacle(host);
    const size_t size = (size_t)comm->size;
    if (obstacle != NULL)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "%s", obstacle);
    if (comm->size > CH3RMA_MAX_RANKS)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "a window has at most %d ranks", CH3RMA_MAX_RANKS);
    comm->neighbours =
        calloc(ch3rma_min(size, (size_t)ch3rma_context.job.node_size), sizeof *comm->neighbours);
    comm->endpoints = has_sparse_endpoints(comm) ? ch3rma_sparse_allocate(size * sizeof(void *), 0)
                                                 : calloc(size, sizeof(void *));
    if (comm->neighbours == NULL || comm->endpoints == NULL)
        return out_of_memory(comm);
    return ch3rma_or_decline(ch3rma_context_open_segment());
}

ch3rma_status ch3rma_comm_build(struct ch3rma_comm *comm, struct ch3rma_exchange *exchange)
{
    if (!ch3rma_settings.enable)
        return CH3RMA_DECLINED;
    ch3rma_status status = ch3rma_agree(exchange->host, comm->rank, begin(comm, exchange->host));
    const struct ch3rma_job *job = &ch3rma_context.job;
    const bool apart = ch3rma_settings.transport == CH3RMA_TRANSPORT_VERBS && !comm->for_shared;
    struct meeting meeting = {
        .comm = comm, .node = apart ? job->rank : job->node, .consecutive = true};
    if (status == CH3RMA_OK)
        status = join_node(&meeting, exchange);
    if (status == CH3RMA_OK && ch3rma_comm_spans_nodes(comm))
        status = join_network(&meeting, exchange);
    return status;
}
