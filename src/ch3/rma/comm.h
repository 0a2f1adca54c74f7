/* A communicator's context: where its ranks live, and the endpoints to those that we talk to. Its
 * windows share it, so only the first pays for it. It holds nothing of the host's. Under the host
 * lock; its ranks and neighbours are constant. */
#ifndef CH3RMA_RMA_COMM_H
#define CH3RMA_RMA_COMM_H

#include "agent/gate_tree.h"
#include "ch3/rma/context.h"
#include "ch3/rma/exchange.h"
#include "shm/block.h"

struct ch3rma_rank_pair;

struct ch3rma_comm {
    int rank;
    int size;
    struct ch3rma_ep **endpoints; /* by rank, sparse; those to other nodes are made on first use */
    int *neighbours;              /* the ranks on this node, this one included, in order */
    int neighbour_count;
    uint64_t windows_made;

    /* If there are other nodes. */
    int nodes;
    int tree_links[CH3RMA_TREE_LINKS]; /* of a leader, as agent/gate_tree.h wants them */
    struct ch3rma_block members;       /* a row for each rank, held once a node */
    uint64_t secret;

    /* From a rank of the job to one of these: a subtraction if they are consecutive. */
    int first_job_rank;
    struct ch3rma_rank_pair *by_job_rank; /* otherwise sorted pairs, in `members` if it has any */

    /* The cache of contexts. */
    TAILQ_ENTRY(ch3rma_comm) link;
    const struct ch3rma_host_comm *key; /* NULL if no later window may use it */
    bool for_shared; /* MPI_Win_allocate_shared, which CH3RMA_TRANSPORT does not affect */
    bool declined;   /* its windows are left to the host; it has nothing but the key */
    int references;  /* windows, and creations under way */
};

static inline bool ch3rma_comm_spans_nodes(const struct ch3rma_comm *comm)
{
    return comm->neighbour_count != comm->size;
}

static inline bool ch3rma_comm_leads_node(const struct ch3rma_comm *comm)
{
    return comm->neighbours[0] == comm->rank;
}

int ch3rma_comm_search_place(const struct ch3rma_comm *comm, int rank);

/* The index of a neighbour in comm->neighbours. */
static inline int ch3rma_comm_place_of(const struct ch3rma_comm *comm, int rank)
{
    const int guess = rank - comm->neighbours[0];
    return guess < comm->neighbour_count && comm->neighbours[guess] == rank
               ? guess
               : ch3rma_comm_search_place(comm, rank);
}

/* If there are other nodes. */
const struct ch3rma_net_address *ch3rma_comm_address_of(const struct ch3rma_comm *comm, int rank);

/* The endpoint that leads through the network to any rank, even this one. */
ch3rma_status ch3rma_comm_network_endpoint(const struct ch3rma_comm *comm, int rank,
                                           struct ch3rma_ep **ep);

ch3rma_status ch3rma_comm_add_endpoint(struct ch3rma_comm *comm, int rank);

/* Makes sure of comm->endpoints[rank], for any other rank. */
static inline ch3rma_status ch3rma_comm_find_endpoint(struct ch3rma_comm *comm, int rank)
{
    return comm->endpoints[rank] != NULL ? CH3RMA_OK : ch3rma_comm_add_endpoint(comm, rank);
}

/* Negative for a process outside the communicator. */
int ch3rma_comm_rank_of(const struct ch3rma_comm *comm, int job_rank);

/* Allocates a block for all the ranks of the node, as their leader. Their ch3rma_comm_map_block
 * takes its name. */
ch3rma_status ch3rma_comm_allocate_table(const struct ch3rma_comm *comm, uint64_t bytes,
                                         struct ch3rma_block *block);

/* Maps a block of another rank on this node. */
ch3rma_status ch3rma_comm_map_block(const struct ch3rma_comm *comm, int owner, uint32_t name,
                                    uint64_t bytes, uint64_t alignment, struct ch3rma_block *block);

/* Collective. Fills in a context that has only its rank, size and `for_shared`. */
ch3rma_status ch3rma_comm_build(struct ch3rma_comm *comm, struct ch3rma_exchange *exchange);

/* Local: undoes that, however far it got. */
void ch3rma_comm_dismantle(struct ch3rma_comm *comm);

/* ---- The choice of a fabric (comm_fabric.c). Both are collective, with one status for all. ----
 */

/* The fabrics that are left to try. */
struct ch3rma_fabrics {
    uint64_t common[CH3RMA_NET_FABRICS]; /* best first */
    int count, tried;
    bool reached;              /* the latest has passed its trial */
    struct ch3rma_fault first; /* this rank's outcome on the best */
};

/* Finds those that all ranks have a port on, and sets the communicator's secret. */
ch3rma_status ch3rma_comm_find_fabrics(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                                       struct ch3rma_fabrics *fabrics);

/* With the network open on common[tried] at all ranks, and `peer` the address of
 * ch3rma_comm_trial_peer. If it returns OK and `reached` is not set, open the next and call again.
 */
ch3rma_status ch3rma_comm_try_fabric(struct ch3rma_comm *comm, struct ch3rma_host_comm *host,
                                     struct ch3rma_fabrics *fabrics,
                                     const struct ch3rma_net_address *peer);

/* Local: the one rank that this one must reach. */
int ch3rma_comm_trial_peer(const struct ch3rma_comm *comm);

/* ---- The cache (comm_cache.c) ---- */

/* Local. NULL, or a context with one more reference. Other ranks may have dropped theirs. */
struct ch3rma_comm *ch3rma_comm_find(const struct ch3rma_window_params *params);

/* Collective; all ranks get the same status. After OK the context has one reference. A decline is
 * remembered, and has been announced. */
ch3rma_status ch3rma_comm_create(const struct ch3rma_window_params *params,
                                 struct ch3rma_exchange *exchange, struct ch3rma_comm **created);

/* A window has been made on it. */
void ch3rma_comm_establish(struct ch3rma_comm *comm);

/* Unless `reusable`, no later window will find it. */
void ch3rma_comm_release(struct ch3rma_comm *comm, bool reusable);

/* After the last window. */
void ch3rma_comms_sweep(void);

/* ---- Agreement (comm_agree.c) ---- */

/* Collective: gives every rank the gravest status, with the message of a rank that had it. A
 * fallback is announced, or becomes an error under CH3RMA_REQUIRE. */
ch3rma_status ch3rma_gravest_status(struct ch3rma_host_comm *host, int rank, ch3rma_status mine);

/* The same, in a form that shows the analyser that a rank's own failure is never lost. */
static inline ch3rma_status ch3rma_agree(struct ch3rma_host_comm *host, int rank,
                                         ch3rma_status mine)
{
    const ch3rma_status gravest = ch3rma_gravest_status(host, rank, mine);
    return gravest != CH3RMA_OK ? gravest : mine;
}

/* Collective: an error unless the settings are valid and all ranks share those that they must. */
ch3rma_status ch3rma_agree_on_settings(struct ch3rma_host_comm *host, int rank);

/* What the engine cannot set up, stock CH3 may well do without. */
static inline ch3rma_status ch3rma_or_decline(ch3rma_status status)
{
    return status == CH3RMA_OK ? status : CH3RMA_DECLINED;
}

#endif
