/* Builds a communicator's context: its ranks meet their neighbours, and then the network. */
#include "ch3/rma/comm.h"

#include "agent/agent.h"
#include "config/settings.h"
#include "shm/lockword.h"

#include <stdlib.h>

struct ch3rma_rank_pair {
    int job_rank, rank;
};

struct identity {
    struct ch3rma_segment_name segment;
    int32_t job_rank;
    int32_t node;
};

/* A row of comm->members. */
struct member {
    struct ch3rma_net_address address;
    int32_t job_rank;
    uint32_t table_name; /* from a node's leader */
    bool leads;
};

union any_row {
    struct identity identity;
    struct member member;
};

static ch3rma_status out_of_memory(const struct ch3rma_comm *comm)
{
    return CH3RMA_FAIL(CH3RMA_DECLINED, "out of memory for the tables of %d ranks", comm->size);
}

ch3rma_status ch3rma_comm_find_endpoint(struct ch3rma_comm *comm, int rank)
{
    if (comm->endpoints[rank] != NULL)
        return CH3RMA_OK;
    const struct member *member = (const struct member *)(void *)comm->members.start + rank;
    return ch3rma_ep_to_remote(&ch3rma_context.endpoints, member->job_rank, &member->address,
                               &comm->endpoints[rank]);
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

void ch3rma_comm_dismantle(struct ch3rma_comm *comm)
{
    for (int k = 0; k < comm->neighbour_count; k++)
        if (comm->endpoints[comm->neighbours[k]] != NULL)
            ch3rma_ep_release(comm->endpoints[comm->neighbours[k]]);
    ch3rma_block_release(&ch3rma_context.heap, &comm->members);
    free(comm->endpoints);
    free(comm->neighbours);
    free(comm->other_leaders);
    free(comm->by_job_rank);
    *comm = (struct ch3rma_comm){.link = comm->link,
                                 .key = comm->key,
                                 .for_shared = comm->for_shared,
                                 .references = comm->references};
}

/* ---- The node ---- */

static ch3rma_status index_job_ranks(struct ch3rma_comm *comm, const struct identity *all)
{
    int consecutive = 1;
    comm->first_job_rank = all[0].job_rank;
    while (consecutive < comm->size && all[consecutive].job_rank == all[0].job_rank + consecutive)
        consecutive++;
    if (consecutive == comm->size)
        return CH3RMA_OK;
    comm->by_job_rank = malloc((size_t)comm->size * sizeof *comm->by_job_rank);
    if (comm->by_job_rank == NULL)
        return out_of_memory(comm);
    for (int rank = 0; rank < comm->size; rank++)
        comm->by_job_rank[rank] = (struct ch3rma_rank_pair){all[rank].job_rank, rank};
    qsort(comm->by_job_rank, (size_t)comm->size, sizeof *comm->by_job_rank, compare_job_ranks);
    return CH3RMA_OK;
}

static ch3rma_status meet_neighbours(struct ch3rma_comm *comm, const struct identity *all)
{
    const int32_t node = all[comm->rank].node;
    size_t count = 1;
    for (int rank = 0; rank < comm->size; rank++)
        count += rank != comm->rank && all[rank].node == node;
    if (comm->for_shared && count != (size_t)comm->size)
        return CH3RMA_FAIL(CH3RMA_ERR_SHARED,
                           "only %zu of the communicator's %d ranks share a node", count,
                           comm->size);
    comm->neighbours = calloc(count, sizeof *comm->neighbours);
    if (comm->neighbours == NULL)
        return out_of_memory(comm);
    ch3rma_status status = index_job_ranks(comm, all);
    for (int rank = 0; rank < comm->size && status == CH3RMA_OK; rank++) {
        if (all[rank].node != node)
            continue;
        comm->neighbours[comm->neighbour_count++] = rank;
        if (rank != comm->rank)
            status = ch3rma_ep_to_neighbour(&ch3rma_context.endpoints, all[rank].job_rank,
                                            &all[rank].segment, &comm->endpoints[rank]);
    }
    return ch3rma_or_decline(status);
}

static ch3rma_status join_node(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                               struct identity *all)
{
    const struct ch3rma_job *job = &ch3rma_context.job;
    const bool apart = ch3rma_settings.transport == CH3RMA_TRANSPORT_VERBS && !comm->for_shared;
    const struct identity mine = {.segment = ch3rma_context.heap.segment.name,
                                  .job_rank = job->rank,
                                  .node = apart ? job->rank : job->node};
    const ch3rma_status status = ch3rma_host_allgather(host, &mine, all, sizeof mine);
    return status != CH3RMA_OK ? status
                               : ch3rma_agree(host, comm->rank, meet_neighbours(comm, all));
}

/* ---- The network ---- */

static ch3rma_status note_members(struct ch3rma_comm *comm, const struct member *all)
{
    const int leader = comm->neighbours[0];
    const size_t bytes = (size_t)comm->size * sizeof *all;
    size_t nodes = 1;
    for (int rank = 0; rank < comm->size; rank++)
        nodes += rank != leader && all[rank].leads;
    comm->other_leaders = malloc(nodes * sizeof *comm->other_leaders);
    if (comm->other_leaders == NULL)
        return out_of_memory(comm);
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != leader && all[rank].leads)
            comm->other_leaders[comm->other_nodes++] = rank;
    if (leader != comm->rank)
        return ch3rma_comm_map_block(comm, leader, all[leader].table_name, bytes, 0,
                                     &comm->members);
    memcpy(comm->members.start, all, bytes);
    return CH3RMA_OK;
}

static ch3rma_status join_network(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                                  struct member *all)
{
    struct member mine = {.job_rank = ch3rma_context.job.rank,
                          .leads = ch3rma_comm_leads_node(comm)};
    struct ch3rma_fabrics fabrics;
    ch3rma_status status = ch3rma_comm_find_fabrics(comm, host, &fabrics);
    while (status == CH3RMA_OK && !fabrics.reached) {
        status = ch3rma_agent_start_network(fabrics.common[fabrics.tried], &mine.address);
        if (status == CH3RMA_OK && mine.leads && fabrics.tried == 0)
            status =
                ch3rma_comm_allocate_table(comm, (size_t)comm->size * sizeof mine, &comm->members);
        mine.table_name = comm->members.name;
        status = ch3rma_agree(host, comm->rank, ch3rma_or_decline(status));
        if (status == CH3RMA_OK)
            status = ch3rma_host_allgather(host, &mine, all, sizeof mine);
        if (status == CH3RMA_OK)
            status = ch3rma_comm_try_fabric(comm, host, &fabrics,
                                            &all[ch3rma_comm_trial_peer(comm)].address);
    }
    if (status == CH3RMA_OK)
        status = ch3rma_agree(host, comm->rank, ch3rma_or_decline(note_members(comm, all)));
    ch3rma_block_seal(&comm->members);
    return status;
}

static ch3rma_status begin(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                           union any_row **rows)
{
    const char *obstacle = ch3rma_host_comm_obstacle(host);
    if (obstacle != NULL)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "%s", obstacle);
    if (comm->size > CH3RMA_MAX_RANKS)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "a window has at most %d ranks", CH3RMA_MAX_RANKS);
    *rows = malloc((size_t)comm->size * sizeof **rows);
    comm->endpoints = calloc((size_t)comm->size, sizeof(void *));
    if (*rows == NULL || comm->endpoints == NULL)
        return out_of_memory(comm);
    return ch3rma_or_decline(ch3rma_context_open_segment());
}

ch3rma_status ch3rma_comm_build(struct ch3rma_comm *comm, struct ch3rma_host_comm *host)
{
    if (!ch3rma_settings.enable)
        return CH3RMA_DECLINED;
    union any_row *rows = NULL;
    ch3rma_status status = ch3rma_agree(host, comm->rank, begin(comm, host, &rows));
    if (status == CH3RMA_OK)
        status = join_node(comm, host, &rows->identity);
    if (status == CH3RMA_OK && ch3rma_comm_spans_nodes(comm))
        status = join_network(comm, host, &rows->member);
    free(rows);
    return status;
}
