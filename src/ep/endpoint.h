/* An endpoint: this process's way to one other, which all windows share. It knows what is
 * outstanding to that peer, and whether the peer is alive. Under the host lock. */
#ifndef CH3RMA_EP_ENDPOINT_H
#define CH3RMA_EP_ENDPOINT_H

#include "am/channel.h"
#include "api/types.h"
#include "ep/patience.h"
#include "util/compiler.h"

/* What long copies to or from a neighbour have cost lately, by CMA and by active messages. */
struct ch3rma_copy_costs {
    uint64_t copies;
    double nanoseconds_per_byte[2];
};

enum ch3rma_cma_state { CH3RMA_CMA_UNTRIED, CH3RMA_CMA_WORKS, CH3RMA_CMA_DENIED };

struct ch3rma_ep_table {
    void *by_rank;            /* a search tree */
    struct ch3rma_ep *active; /* those that progress visits, chained by next_active */
    struct ch3rma_destination *spare_destinations;
    int node_rank; /* this process's, and so the index of its ring at each neighbour */
};

struct ch3rma_ep {
    /* A wait lets other threads into the engine. Whoever sends holds this meanwhile, so that one
     * operation's commands are never mixed with another's. */
    bool locked;
    bool active;
    bool remote;
    uint64_t issued;  /* counts the operations given to it */
    uint64_t flushed; /* how many of them are known to be visible */
    struct ch3rma_ep *next_active;
    struct ch3rma_ep_table *table;

    uint64_t heard_through; /* channel.completed, at the last look at the clock */
    uint64_t silent_since;  /* 0 if nothing was outstanding then */
    uint64_t next_wake;
    uint64_t next_life_check;

    /* To a neighbour. */
    struct ch3rma_segment segment;
    struct ch3rma_ring *ring; /* once a window needs it */
    int references;           /* by communicators */
    bool established;         /* it has served a window, so it stays until the end */
    enum ch3rma_cma_state cma;
    uint64_t waits_skipped, waits_to_skip; /* while the neighbour seems to be outside MPI */
    struct ch3rma_patience patience;
    struct ch3rma_copy_costs put_costs, get_costs;
    uint16_t first_view;   /* of its shared pages; 0 until a window may use them */
    uint64_t detour;       /* nanoseconds that such views would have saved, and not credited yet */
    uint64_t credited_ams; /* channel.posted, at the last credit */

    struct ch3rma_net_address address; /* of a remote peer */
    struct ch3rma_channel channel;
};

/* ---- Life cycle (endpoint.c) ---- */

/* Finds or makes it, and adds a reference. */
ch3rma_status ch3rma_ep_to_neighbour(struct ch3rma_ep_table *table, int job_rank,
                                     const struct ch3rma_segment_name *name, struct ch3rma_ep **ep);

/* Without references, one that never served a window is destroyed. */
void ch3rma_ep_release(struct ch3rma_ep *ep);

/* Before the first active message to a neighbour. */
ch3rma_status ch3rma_ep_map_ring(struct ch3rma_ep *ep);

/* Finds or makes it. It connects at its first use. */
ch3rma_status ch3rma_ep_to_remote(struct ch3rma_ep_table *table, int job_rank,
                                  const struct ch3rma_net_address *address, struct ch3rma_ep **ep);

/* Once the network is closed. With `keep_chunks`, the neighbours' heaps stay mapped. */
void ch3rma_ep_table_close(struct ch3rma_ep_table *table, bool keep_chunks);

/* ---- Sending ---- */

ch3rma_status ch3rma_ep_lock_slowly(struct ch3rma_ep *ep);

/* Waits for any other thread that is sending, and connects if need be. After OK, unlock it. */
static inline ch3rma_status ch3rma_ep_lock(struct ch3rma_ep *ep)
{
    if (CH3RMA_UNLIKELY(ep->locked || !ep->active || ep->channel.failed))
        return ch3rma_ep_lock_slowly(ep);
    ep->locked = true;
    return CH3RMA_OK;
}

static inline void ch3rma_ep_unlock(struct ch3rma_ep *ep)
{
    CH3RMA_ASSERT(ep->locked);
    ep->locked = false;
}

/* With its lock: starts all that has been batched. */
ch3rma_status ch3rma_ep_push(struct ch3rma_ep *ep);

/* ---- Completion (flush.c) ---- */

/* Stands for the work that an endpoint was given up to some moment. */
struct ch3rma_ticket {
    struct ch3rma_ep *ep;
    uint64_t ams;
    uint64_t work_requests;
    uint64_t flushes; /* the operations that are visible once it is reached */
};

/* With its lock: starts whatever the level needs, and no more. */
ch3rma_status ch3rma_ep_mark(struct ch3rma_ep *ep, enum ch3rma_level level,
                             struct ch3rma_ticket *ticket);

/* The same for local completion. But while a neighbour has earlier AMs to answer, a few short
 * fetches gather in the open one, which progress posts. */
ch3rma_status ch3rma_ep_mark_request(struct ch3rma_ep *ep, struct ch3rma_ticket *ticket);

/* Posts what has gathered, unless another thread is sending. Never waits. */
void ch3rma_ep_post_to_neighbour(struct ch3rma_ep *ep);

/* Takes the replies and completions that have come. Also true of a failed endpoint: ask
 * ch3rma_channel_health. */
bool ch3rma_ticket_test(const struct ch3rma_ticket *ticket);

/* ---- Progress (progress.c) ---- */

/* Pushes and collects on every endpoint that has anything under way. With `timed`, also acts on a
 * peer's silence. */
void ch3rma_ep_table_progress(struct ch3rma_ep_table *table, bool timed);

/* Fails the endpoint if the peer is found dead. It asks at most once a second. */
ch3rma_status ch3rma_ep_check_life(struct ch3rma_ep *ep, uint64_t now);

#endif
