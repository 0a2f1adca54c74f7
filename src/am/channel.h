/* The origin's end of a stream of active messages to one process, which replies in order. A ring or
 * a QP carries it. Commands gather in the open AM until that is full or somebody posts it.
 *
 * Under the host lock. Opening or posting an AM may wait, so those also need the endpoint's lock.
 */
#ifndef CH3RMA_AM_CHANNEL_H
#define CH3RMA_AM_CHANNEL_H

#include "am/format.h"
#include "gen2/net.h"
#include "layout/cursor.h"
#include "shm/acc_lock.h"
#include "shm/region_list.h"
#include "shm/ring.h"

/* The errors that were found after their calls had returned, until a later call reports them. */
struct ch3rma_faults {
    struct ch3rma_fault operation;
    struct ch3rma_fault request; /* one that an MPI request reports too */
};

/* The window and rank that an AM is for. */
struct ch3rma_am_target {
    struct ch3rma_am_header header;
    int rank;
    uint64_t secret;
    const struct ch3rma_region_list *regions; /* of a dynamic window on this node, or NULL */
    struct ch3rma_acc_lock *acc_lock;         /* on this node, or NULL */
    struct ch3rma_faults *faults;             /* the window's, so it also tells windows apart */
};

struct ch3rma_outgoing {
    struct ch3rma_am am;
    struct ch3rma_am_target to;
    struct ch3rma_net_am *buffer; /* between nodes */
    uint32_t data_start;          /* in a ring */
    bool needs_agent;             /* false while the origin might apply it itself, by CMA */
    /* Or NULL. It must last until it is written, or until the channel fails. */
    enum ch3rma_am_status *status;
};

/* Where what an operation fetches goes. */
struct ch3rma_destination {
    struct ch3rma_destination *next;
    uint64_t bytes_left;
    bool *failed; /* or NULL; set if the target refuses the address */
    char *block;
    struct ch3rma_layout *layout; /* NULL for a block */
    ch3rma_kernel *copy;
    struct ch3rma_cursor cursor;
};

struct ch3rma_channel {
    /* AMs [completed, posted) await their replies. */
    uint64_t posted;
    uint64_t completed;
    uint64_t fetching_until; /* no AM from this number on fetches anything */
    struct ch3rma_outgoing *open;
    struct ch3rma_command *last_command; /* of the open AM, or NULL */
    uint32_t limit;                      /* of the open AM's commands, and of its reply */
    uint32_t data_head;                  /* where the next AM starts in the ring's data */
    struct ch3rma_destination *first_destination, *last_destination; /* in the commands' order */
    struct ch3rma_destination **spare_destinations;                  /* all channels share them */

    struct ch3rma_ring *ring;             /* one of these two, from the first use on */
    struct ch3rma_connection *connection; /* which also carries RDMA */
    int job_rank;
    bool failed;
    bool memcheck; /* valgrind must be told of replies */

    struct ch3rma_outgoing outgoing[CH3RMA_RING_SLOTS];
    char why_failed[CH3RMA_MESSAGE_BYTES];
};

/* ---- Failure ---- */

/* Gives up on the peer for good, for the reason in ch3rma_explanation(), and frees all that its AMs
 * hold. Returns the error. */
ch3rma_status ch3rma_channel_fail(struct ch3rma_channel *channel);

/* OK, or the error of a channel that has failed. */
ch3rma_status ch3rma_channel_health(const struct ch3rma_channel *channel);

/* Fails the channel if a call on its connection did. */
static inline ch3rma_status ch3rma_channel_check(struct ch3rma_channel *channel,
                                                 ch3rma_status status)
{
    return status == CH3RMA_OK ? status : ch3rma_channel_fail(channel);
}

/* ---- Sending ---- */

static inline struct ch3rma_outgoing *ch3rma_am_numbered(struct ch3rma_channel *channel,
                                                         uint64_t number)
{
    return &channel->outgoing[number % CH3RMA_RING_SLOTS];
}

static inline bool ch3rma_channel_is_busy(const struct ch3rma_channel *channel)
{
    return channel->open != NULL || channel->completed != channel->posted;
}

/* Posts the open AM, if any, and opens another once there is room. */
ch3rma_status ch3rma_am_open(struct ch3rma_channel *channel, const struct ch3rma_am_target *to);
ch3rma_status ch3rma_am_post(struct ch3rma_channel *channel);

/* Whether an AM is open for that window, with this much room, which must be small. */
static inline bool ch3rma_am_has_room(const struct ch3rma_channel *channel,
                                      const struct ch3rma_faults *window, uint32_t command_bytes,
                                      uint32_t reply_bytes)
{
    const struct ch3rma_outgoing *open = channel->open;
    return open != NULL && open->to.faults == window &&
           open->am.command_bytes + command_bytes <= channel->limit &&
           open->am.reply_bytes + reply_bytes <= channel->limit;
}

/* Adds a command to the open AM, and returns where its operands go. `blocks` is NULL for one. */
static inline char *ch3rma_am_append(struct ch3rma_channel *channel, struct ch3rma_command command,
                                     const struct ch3rma_stride *blocks)
{
    struct ch3rma_am *am = &channel->open->am;
    char *at = am->commands + am->command_bytes;
    char *operands = at + sizeof command;
    uint64_t bytes = command.length;
    if (blocks != NULL) {
        command.flags |= CH3RMA_COMMAND_STRIDED;
        memcpy(operands, blocks, sizeof *blocks);
        operands += sizeof *blocks;
        bytes *= blocks->count;
    }
    channel->last_command = (void *)at;
    *channel->last_command = command;
    am->command_bytes +=
        (uint32_t)(operands - at) + ch3rma_padded(ch3rma_operand_bytes(&command, bytes));
    am->reply_bytes += ch3rma_padded(ch3rma_fetched_bytes(&command, bytes));
    return operands;
}

/* Makes the open AM's last command, a put, longer. Returns where the further bytes go. */
static inline char *ch3rma_am_extend_put(struct ch3rma_channel *channel, uint32_t bytes)
{
    struct ch3rma_command *last = channel->last_command;
    const uint32_t before = last->length;
    last->length += bytes;
    channel->open->am.command_bytes += ch3rma_padded(last->length) - ch3rma_padded(before);
    return (char *)(last + 1) + before;
}

/* ---- Replies (reply.c) ---- */

/* Before the commands that fetch these bytes are appended, and with no failure possible in between
 * but the channel's. `failed` may be NULL. */
ch3rma_status ch3rma_am_expect_block(struct ch3rma_channel *channel, void *to, uint64_t bytes,
                                     bool *failed);
ch3rma_status ch3rma_am_expect_buffer(struct ch3rma_channel *channel,
                                      const struct ch3rma_buffer *to, uint64_t bytes,
                                      ch3rma_kernel *copy, bool *failed);

/* Takes the replies that have come. Never waits. */
void ch3rma_am_collect(struct ch3rma_channel *channel);

void ch3rma_am_drop_destinations(struct ch3rma_channel *channel);

#endif
