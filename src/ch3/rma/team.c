#include "ch3/rma/team.h"

#include "agent/agent.h"
#include "ch3/rma/process.h"
#include "shm/lockword.h"
#include "config/settings.h"

#include <stdlib.h>

struct identity {
    struct ch3rma_segment_name segment;
    int32_t job_rank;
    int32_t node;
};

/* A row of team->members. */
struct member {
    struct ch3rma_net_address address;
    int32_t job_rank;
    int32_t leads;
    uint64_t table_offset; /* from a leader */
};

union any_row {
    struct identity identity;
    struct member member;
};

static ch3rma_status out_of_memory(int ranks)
{
    return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the tables of %d ranks", ranks);
}

struct ch3rma_segment *ch3rma_team_segment(const struct ch3rma_team *team, int rank)
{
    return rank == team->rank ? &ch3rma_arena : &team->links[rank]->segment;
}

ch3rma_status ch3rma_team_link(struct ch3rma_team *team, int rank)
{
    if (team->links[rank] != NULL)
        return CH3RMA_OK;
    const struct member *member = (const struct member *)team->members.rows + rank;
    return ch3rma_link_to_remote(member->job_rank, &member->address, &team->links[rank]);
}

void ch3rma_team_release(struct ch3rma_team *team)
{
    if (team == NULL)
        return;
    ch3rma_table_release(&team->members);
    free(team->neighbours);
    free(team->other_leaders);
    free(team->links);
    free(team);
}

static ch3rma_status meet_neighbours(struct ch3rma_team *team, const struct identity *all)
{
    const int32_t node = all[team->rank].node;
    size_t count = 1;
    for (int rank = 0; rank < team->size; rank++)
        count += rank != team->rank && all[rank].node == node;
    team->neighbours = calloc(count, sizeof *team->neighbours);
    if (team->neighbours == NULL)
        return out_of_memory(team->size);
    ch3rma_status status = CH3RMA_OK;
    for (int rank = 0; rank < team->size && status == CH3RMA_OK; rank++) {
        if (all[rank].node != node)
            continue;
        team->neighbours[team->neighbour_count++] = rank;
        if (rank != team->rank)
            status = ch3rma_or_decline(ch3rma_link_to_neighbour(
                all[rank].job_rank, &all[rank].segment, &team->links[rank]));
    }
    return status;
}

static ch3rma_status find_neighbours(struct ch3rma_team *team, bool shared, struct identity *all)
{
    const bool apart = ch3rma_settings.transport == CH3RMA_TRANSPORT_VERBS && !shared;
    const struct identity mine = {.segment = ch3rma_arena.name,
                                  .job_rank = ch3rma_job.rank,
                                  .node = apart ? ch3rma_job.rank : ch3rma_job.node};
    ch3rma_status status = ch3rma_host_allgather(team->comm, &mine, all, sizeof mine);
    if (status != CH3RMA_OK)
        return status;
    status = meet_neighbours(team, all);
    if (status == CH3RMA_OK && shared && ch3rma_team_spans_nodes(team))
        status =
            CH3RMA_FAIL(CH3RMA_ERR_SHARED, "only %d of the communicator's %d ranks share a node",
                        team->neighbour_count, team->size);
    return ch3rma_agree(team->comm, team->rank, status);
}

/* Collective: the best of rank 0's subnets that all ranks are on. */
static ch3rma_status choose_fabric(const struct ch3rma_team *team, uint64_t *fabric)
{
    uint64_t mine[CH3RMA_NET_FABRICS] = {0};
    uint64_t offered[CH3RMA_NET_FABRICS];
    int64_t lacking[CH3RMA_NET_FABRICS];
    ch3rma_status status =
        ch3rma_agree(team->comm, team->rank, ch3rma_or_decline(ch3rma_net_survey(mine)));
    memcpy(offered, mine, sizeof offered);
    if (status == CH3RMA_OK)
        status = ch3rma_host_broadcast(team->comm, offered, sizeof offered, 0);
    for (int k = 0; k < CH3RMA_NET_FABRICS; k++) {
        lacking[k] = true;
        for (int own = 0; own < CH3RMA_NET_FABRICS; own++)
            lacking[k] &= offered[k] == 0 || mine[own] != offered[k];
    }
    if (status == CH3RMA_OK)
        status = ch3rma_host_maximum(team->comm, lacking, CH3RMA_NET_FABRICS);
    if (status != CH3RMA_OK)
        return status;
    for (int k = 0; k < CH3RMA_NET_FABRICS; k++) {
        *fabric = offered[k];
        if (!lacking[k])
            return CH3RMA_OK;
    }
    return ch3rma_agree(team->comm, team->rank,
                        CH3RMA_FAIL(CH3RMA_DECLINED, "no RDMA subnet reaches all ranks"));
}

static ch3rma_status note_members(struct ch3rma_team *team, const struct member *all)
{
    const int leader = team->neighbours[0];
    size_t nodes = 1;
    for (int rank = 0; rank < team->size; rank++)
        nodes += rank != leader && all[rank].leads;
    team->other_leaders = malloc(nodes * sizeof *team->other_leaders);
    if (team->other_leaders == NULL)
        return out_of_memory(team->size);
    for (int rank = 0; rank < team->size; rank++)
        if (rank != leader && all[rank].leads)
            team->other_leaders[team->other_nodes++] = rank;
    return ch3rma_team_share_rows(team, all, sizeof *all, all[leader].table_offset, &team->members);
}

ch3rma_status ch3rma_team_share_rows(const struct ch3rma_team *team, const void *rows,
                                     size_t row_bytes, uint64_t offset, struct ch3rma_table *table)
{
    if (!table->owned)
        return ch3rma_or_decline(
            ch3rma_table_join(ch3rma_team_segment(team, team->neighbours[0]), offset, table));
    memcpy(table->rows, rows, (size_t)team->size * row_bytes);
    return CH3RMA_OK;
}

static ch3rma_status join_network(struct ch3rma_team *team, struct member *all)
{
    struct member mine = {.job_rank = ch3rma_job.rank, .leads = team->neighbours[0] == team->rank};
    uint64_t fabric = 0;
    ch3rma_status status = choose_fabric(team, &fabric);
    if (status != CH3RMA_OK)
        return status;
    status = ch3rma_agent_serve_network(fabric, &mine.address);
    if (status == CH3RMA_OK && mine.leads)
        status = ch3rma_table_create((size_t)team->size * sizeof mine, &team->members,
                                     &mine.table_offset);
    status = ch3rma_agree(team->comm, team->rank, ch3rma_or_decline(status));
    if (status == CH3RMA_OK)
        status = ch3rma_host_allgather(team->comm, &mine, all, sizeof mine);
    if (status != CH3RMA_OK)
        return status;
    return ch3rma_agree(team->comm, team->rank, note_members(team, all));
}

static ch3rma_status begin(const struct ch3rma_team_request *request, struct ch3rma_team **team,
                           union any_row **rows)
{
    if (request->obstacle != NULL)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "%s", request->obstacle);
    if (request->size > CH3RMA_MAX_RANKS)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "a window has at most %d ranks", CH3RMA_MAX_RANKS);
    *rows = malloc((size_t)request->size * sizeof **rows);
    *team = malloc(sizeof **team);
    if (*team != NULL)
        **team = (struct ch3rma_team){.comm = request->comm,
                                      .rank = request->rank,
                                      .size = request->size,
                                      .links = calloc((size_t)request->size, sizeof(void *))};
    if (*rows == NULL || *team == NULL || (*team)->links == NULL)
        return out_of_memory(request->size);
    return ch3rma_or_decline(ch3rma_process_open_arena());
}

ch3rma_status ch3rma_team_create(const struct ch3rma_team_request *request,
                                 struct ch3rma_team **made)
{
    ch3rma_status status = ch3rma_agree_on_settings(request->comm, request->rank);
    if (status != CH3RMA_OK)
        return status;
    if (!ch3rma_settings.enable)
        return CH3RMA_DECLINED;
    struct ch3rma_team *team = NULL;
    union any_row *rows = NULL;
    status = ch3rma_agree(request->comm, request->rank, begin(request, &team, &rows));
    if (status == CH3RMA_OK)
        status = find_neighbours(team, request->shared, &rows->identity);
    if (status == CH3RMA_OK && ch3rma_team_spans_nodes(team))
        status = join_network(team, &rows->member);
    free(rows);
    if (status == CH3RMA_OK)
        *made = team;
    else
        ch3rma_team_release(team);
    return status;
}
