/* The origin's end of the way to one other process: a stream of frames, which the peer's agent
 * answers in order, and between nodes the connection that also carries RDMA.
 *
 * Links belong to the application's threads, one at a time. Their waits for room depend only on
 * the peer's agent, so they serve ours but never enter the host: an operation's requests are
 * therefore never interleaved with another thread's. */
#ifndef CH3RMA_AGENT_LINK_H
#define CH3RMA_AGENT_LINK_H

#include "agent/request.h"
#include "agent/sink.h"
#include "gen2/net.h"
#include "shm/region_list.h"
#include "shm/ring.h"

/* The first error that a target found in a window's requests, until somebody takes it. */
struct ch3rma_fault {
    bool pending;
    int rank;
    uint64_t address;
    uint64_t bytes;
};

/* Whom a frame is for. */
struct ch3rma_addressee {
    struct ch3rma_frame_header header;
    int rank;
    const struct ch3rma_region_list *regions; /* of a dynamic window on this node, or NULL */
    struct ch3rma_fault *fault;
};

struct ch3rma_outgoing {
    struct ch3rma_am frame;
    struct ch3rma_addressee to;
    struct ch3rma_net_am *buffer; /* between nodes */
    uint32_t data_start;             /* in a ring */
    bool needs_agent;                /* false while the origin could stand in for it */
    enum ch3rma_am_status *verdict;    /* or NULL */
};

enum ch3rma_cma_state { CH3RMA_CMA_UNTRIED, CH3RMA_CMA_WORKS, CH3RMA_CMA_DENIED };

/* What long copies to or from a neighbour have cost lately, each way of making them. */
struct ch3rma_copy_costs {
    uint64_t copies;
    double nanoseconds_per_byte[2];
};

struct ch3rma_link {
    int job_rank;
    bool remote;
    bool broken;

    /* Frames [retired, published) await their verdicts; `open` is the one being filled. */
    uint64_t published;
    uint64_t retired;
    uint64_t fetching_until; /* no frame from this number on fetches anything */
    struct ch3rma_outgoing *open;
    struct ch3rma_request *last_request; /* of the open frame, or NULL */
    uint32_t frame_limit;
    struct ch3rma_sinks sinks;

    uint64_t work;  /* counts the operations given to it */
    bool unflushed; /* on the list of links with work that may not be visible yet */
    bool busy;      /* on the list of links that progress visits */
    struct ch3rma_link *next_unflushed;
    struct ch3rma_link *next_busy;
    uint64_t silent_since; /* 0 if the peer has answered since the last look at the clock */
    uint64_t spun_for;     /* `published`, when a spin last ran out */
    uint64_t next_nudge;
    uint64_t next_life_check;

    struct ch3rma_ring *ring;
    uint32_t data_head; /* where the next frame starts in the ring's data */
    enum ch3rma_cma_state cma;
    struct ch3rma_copy_costs put_costs;
    struct ch3rma_copy_costs get_costs;
    struct ch3rma_segment segment;

    struct ch3rma_connection *connection;
    struct ch3rma_net_address address;

    struct ch3rma_outgoing outgoing[CH3RMA_RING_SLOTS];
    char why_broken[CH3RMA_MESSAGE_BYTES];
};

/* ---- Life cycle (link_table.c) ---- */

/* Finds or makes the link. It lives until ch3rma_links_close. */
ch3rma_status ch3rma_link_to_neighbour(int job_rank, const struct ch3rma_segment_name *name,
                                       struct ch3rma_link **link);
ch3rma_status ch3rma_link_to_remote(int job_rank, const struct ch3rma_net_address *address,
                                    struct ch3rma_link **link);

/* After ch3rma_agent_stop. */
void ch3rma_links_close(void);

/* Claims the ring, or connects, unless that is done. */
ch3rma_status ch3rma_link_prepare(struct ch3rma_link *link);

/* ---- Sending (link.c) ---- */

/* Gives up on the peer for good, for the reason in ch3rma_explanation(), and drops its frames. */
ch3rma_status ch3rma_link_break(struct ch3rma_link *link);

/* OK, or the error of a broken link. */
ch3rma_status ch3rma_link_health(const struct ch3rma_link *link);

/* Breaks the link if a call on its connection failed. */
static inline ch3rma_status ch3rma_link_checked(struct ch3rma_link *link, ch3rma_status status)
{
    return status == CH3RMA_OK ? status : ch3rma_link_break(link);
}

ch3rma_status ch3rma_link_open_frame(struct ch3rma_link *link, const struct ch3rma_addressee *to);
ch3rma_status ch3rma_link_publish(struct ch3rma_link *link);

/* Leaves a frame open for `to` with at least this much room, which must be small. */
static inline ch3rma_status ch3rma_link_make_room(struct ch3rma_link *link,
                                                  const struct ch3rma_addressee *to,
                                                  uint32_t request_bytes, uint32_t reply_bytes)
{
    const struct ch3rma_outgoing *open = link->open;
    if (open != NULL && open->to.fault == to->fault &&
        open->frame.command_bytes + request_bytes <= link->frame_limit &&
        open->frame.reply_bytes + reply_bytes <= link->frame_limit)
        return CH3RMA_OK;
    return ch3rma_link_open_frame(link, to);
}

/* Adds a request to the open frame, and returns where its operands go. `blocks` is NULL for one. */
static inline char *ch3rma_link_append(struct ch3rma_link *link, struct ch3rma_request request,
                                       const struct ch3rma_stride *blocks)
{
    struct ch3rma_am *frame = &link->open->frame;
    char *at = frame->commands + frame->command_bytes;
    char *operands = at + sizeof request;
    uint64_t bytes = request.length;
    if (blocks != NULL) {
        request.flags |= CH3RMA_REQUEST_STRIDED;
        memcpy(operands, blocks, sizeof *blocks);
        operands += sizeof *blocks;
        bytes *= blocks->count;
    }
    link->last_request = (void *)at;
    *link->last_request = request;
    frame->command_bytes +=
        (uint32_t)(operands - at) + ch3rma_padded(ch3rma_operand_bytes(&request, bytes));
    frame->reply_bytes += ch3rma_padded(ch3rma_fetched_bytes(&request, bytes));
    return operands;
}

/* The last request, if a put of `bytes` at `address` can lengthen it; otherwise NULL. */
static inline struct ch3rma_request *ch3rma_link_adjacent_put(const struct ch3rma_link *link,
                                                              const struct ch3rma_fault *fault,
                                                              uint64_t address, uint32_t bytes)
{
    struct ch3rma_request *last = link->last_request;
    const bool adjacent =
        last != NULL && last->address + last->length == address &&
        last->kind == CH3RMA_REQUEST_PUT && last->flags == 0 && link->open->to.fault == fault &&
        link->open->frame.command_bytes + ch3rma_padded(bytes) <= link->frame_limit;
    return adjacent ? last : NULL;
}

/* Returns where the further bytes go. */
static inline char *ch3rma_link_lengthen_put(struct ch3rma_link *link, uint32_t bytes)
{
    struct ch3rma_request *last = link->last_request;
    const uint32_t before = last->length;
    last->length += bytes;
    link->open->frame.command_bytes += ch3rma_padded(last->length) - ch3rma_padded(before);
    return (char *)(last + 1) + before;
}

/* For a request without operands. What it fetches goes to `answer`. */
ch3rma_status ch3rma_link_send(struct ch3rma_link *link, const struct ch3rma_addressee *to,
                               struct ch3rma_request request, void *answer);

static inline bool ch3rma_link_has_frames(const struct ch3rma_link *link)
{
    return link->open != NULL || link->retired != link->published;
}

/* ---- Completion (link_progress.c) ---- */

enum ch3rma_level {
    CH3RMA_LEVEL_LOCAL,   /* buffers are free, and what was fetched has arrived */
    CH3RMA_LEVEL_APPLIED, /* and the agent has applied every frame */
    CH3RMA_LEVEL_VISIBLE, /* and RDMA writes are visible too */
};

struct ch3rma_ticket {
    struct ch3rma_link *link;
    uint64_t frames;
    uint64_t transfers;
    uint64_t work;
};

/* The links that need a flush, chained by next_unflushed. */
extern struct ch3rma_link *ch3rma_unflushed_links;

void ch3rma_link_enlist(struct ch3rma_link *link, bool for_flush);

/* Says that the link was given an operation, which a flush must cover. */
static inline void ch3rma_link_note_work(struct ch3rma_link *link)
{
    link->work++;
    if (!link->unflushed || !link->busy)
        ch3rma_link_enlist(link, true);
}

ch3rma_status ch3rma_link_mark(struct ch3rma_link *link, enum ch3rma_level level,
                               struct ch3rma_ticket *ticket);

/* Also true of a broken link: ask ch3rma_link_health. */
static inline bool ch3rma_ticket_reached(const struct ch3rma_ticket *ticket)
{
    const struct ch3rma_link *link = ticket->link;
    return link->broken ||
           (link->retired >= ticket->frames &&
            (link->connection == NULL || ch3rma_net_reached(link->connection, ticket->transfers)));
}

/* Takes the links of reached VISIBLE tickets off the unflushed list, unless they have new work. */
void ch3rma_links_flushed(const struct ch3rma_ticket *tickets, size_t count);

/* Takes the verdicts that have come. With `timed`, also acts on a silence. */
void ch3rma_link_collect(struct ch3rma_link *link, bool timed);

/* For a neighbour: publishes, and spins for the moment that an answer takes if it is in MPI. It
 * does so once for the same frames. True if every frame has been applied. */
bool ch3rma_link_drain_soon(struct ch3rma_link *link);

/* Publishes and collects on every link that has anything under way. */
void ch3rma_links_progress(bool timed);

/* Empties both lists, before the links go. */
void ch3rma_links_forget_work(void);

/* Breaks the link if the peer is found dead. It asks at most once a second. */
ch3rma_status ch3rma_link_check_life(struct ch3rma_link *link, uint64_t now);

#endif
