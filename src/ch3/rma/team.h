/* The ranks of a communicator: where each lives, and the links to those that we talk to. */
#ifndef CH3RMA_RMA_TEAM_H
#define CH3RMA_RMA_TEAM_H

#include "agent/link.h"
#include "ch3/rma/engine.h"
#include "ch3/rma/table.h"

struct ch3rma_team {
    struct ch3rma_host_comm *comm;
    int rank;
    int size;
    int *neighbours; /* the ranks on this node, this one included, in order */
    int neighbour_count;
    int *other_leaders; /* the first rank of each other node */
    int other_nodes;
    struct ch3rma_link **links;  /* by rank; those to other nodes are made on first use */
    struct ch3rma_table members; /* if there are other nodes */
};

static inline bool ch3rma_team_spans_nodes(const struct ch3rma_team *team)
{
    return team->neighbour_count != team->size;
}

/* Makes sure of team->links[rank]. */
ch3rma_status ch3rma_team_link(struct ch3rma_team *team, int rank);

/* Of a rank on this node. */
struct ch3rma_segment *ch3rma_team_segment(const struct ch3rma_team *team, int rank);

/* After a gather: the leader fills the table that it created at `offset`, and the others join. */
ch3rma_status ch3rma_team_share_rows(const struct ch3rma_team *team, const void *rows,
                                     size_t row_bytes, uint64_t offset, struct ch3rma_table *table);

/* ---- Agreement (agree.c) ---- */

/* Collective: gives every rank the gravest status, with the message of a rank that had it. A
 * fallback is announced, or becomes an error under CH3RMA_REQUIRE. */
ch3rma_status ch3rma_gravest_status(struct ch3rma_host_comm *comm, int rank, ch3rma_status mine);

/* The same, in a form that shows the analyser that a rank's own failure is never lost. */
static inline ch3rma_status ch3rma_agree(struct ch3rma_host_comm *comm, int rank,
                                         ch3rma_status mine)
{
    const ch3rma_status gravest = ch3rma_gravest_status(comm, rank, mine);
    return gravest != CH3RMA_OK ? gravest : mine;
}

/* Collective: an error unless the settings are valid and all ranks share those that they must. */
ch3rma_status ch3rma_agree_on_settings(struct ch3rma_host_comm *comm, int rank);

/* What the engine cannot set up, stock CH3 may well do without. */
static inline ch3rma_status ch3rma_or_decline(ch3rma_status status)
{
    return status == CH3RMA_OK ? status : CH3RMA_DECLINED;
}

#endif
