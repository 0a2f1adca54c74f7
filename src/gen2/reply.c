/* Replies and notifications: RDMA WRITEs into the origin's memory, which never wait. */
#include "gen2/target.h"

#include <stdlib.h>
#include <string.h>

/* What is left of one ch3rma_incoming_write. */
struct write {
    struct ch3rma_remote_address to;
    const char *from;
    size_t bytes;
    enum ch3rma_wr_order order;
    uint32_t immediate;
};

struct ch3rma_backlog_write {
    struct ch3rma_backlog_write *next;
    struct write write;
    char data[];
};

static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

static bool takes_writes(const struct ch3rma_incoming *incoming)
{
    return incoming->state >= CH3RMA_INCOMING_OPEN;
}

/* Takes off what finds room; true if that is anything. */
static bool write_some(struct ch3rma_incoming *incoming, struct write *write)
{
    const size_t before = write->bytes;
    for (size_t taken = 1; taken > 0 && write->bytes > 0 && takes_writes(incoming);) {
        taken = ch3rma_qp_write_copy(&incoming->qp, write->to, write->from, write->bytes,
                                     write->order, write->immediate);
        write->to.address += taken;
        write->from += taken;
        write->bytes -= taken;
    }
    return write->bytes < before;
}

static void write_or_defer(struct ch3rma_incoming *incoming, struct write write)
{
    if (incoming->backlog_head == NULL)
        (void)write_some(incoming, &write);
    if (write.bytes == 0 || incoming->qp.failure != NULL)
        return;
    struct ch3rma_backlog_write *rest = malloc(sizeof *rest + write.bytes);
    if (rest == NULL) {
        ch3rma_incoming_drop(incoming, "no memory for a reply");
        return;
    }
    *rest = (struct ch3rma_backlog_write){.write = write};
    rest->write.from = memcpy(rest->data, write.from, write.bytes);
    if (incoming->backlog_head == NULL)
        incoming->backlog_head = rest;
    else
        incoming->backlog_tail->next = rest;
    incoming->backlog_tail = rest;
    if (!incoming->is_backlogged) {
        incoming->is_backlogged = true;
        incoming->next_backlogged = target->backlogged;
        target->backlogged = incoming;
    }
}

void ch3rma_incoming_write(struct ch3rma_incoming *incoming, struct ch3rma_remote_address to,
                           const char *data, size_t bytes, uint32_t immediate)
{
    write_or_defer(incoming, (struct write){to, data, bytes, CH3RMA_ORDER_DATA, immediate});
}

/* It is not coalesced, since only an aligned word by itself is sure to land whole. */
void ch3rma_incoming_write_status(struct ch3rma_incoming *incoming, struct ch3rma_remote_address to,
                                  enum ch3rma_am_status status)
{
    const uint64_t word = status;
    write_or_defer(incoming,
                   (struct write){to, (const char *)&word, sizeof word, CH3RMA_ORDER_FENCED, 0});
}

static void drop_first(struct ch3rma_incoming *incoming)
{
    struct ch3rma_backlog_write *first = incoming->backlog_head;
    incoming->backlog_head = first->next;
    free(first);
}

void ch3rma_incoming_drop_backlog(struct ch3rma_incoming *incoming)
{
    while (incoming->backlog_head != NULL)
        drop_first(incoming);
}

static bool send_backlog(struct ch3rma_incoming *incoming)
{
    bool any = false;
    while (incoming->backlog_head != NULL && write_some(incoming, &incoming->backlog_head->write)) {
        any = true;
        if (incoming->backlog_head->write.bytes == 0)
            drop_first(incoming);
    }
    ch3rma_sender_ring_doorbell(&target->sender);
    if (incoming->qp.failure != NULL)
        ch3rma_incoming_drop_backlog(incoming);
    return any;
}

/* Returns a connection that is left waiting for room, or NULL. */
static struct ch3rma_incoming *send_backlogs(bool *any)
{
    struct ch3rma_incoming *short_of_room = NULL;
    for (struct ch3rma_incoming **link = &target->backlogged; *link != NULL;) {
        struct ch3rma_incoming *incoming = *link;
        *any |= send_backlog(incoming);
        incoming->is_backlogged = incoming->backlog_head != NULL;
        if (incoming->is_backlogged && takes_writes(incoming))
            short_of_room = incoming;
        if (incoming->is_backlogged)
            link = &incoming->next_backlogged;
        else
            *link = incoming->next_backlogged;
    }
    return short_of_room;
}

bool ch3rma_incoming_progress(void)
{
    bool any = false;
    (void)ch3rma_sender_poll(&target->sender);
    for (struct ch3rma_incoming *incoming; (incoming = send_backlogs(&any)) != NULL;) {
        if (target->sender.busy_qps == 0)
            continue; /* no completion will come: a QP has just failed, and freed its buffers */
        /* A completion from before the arming raises no event, so poll once more after it. */
        if (!ch3rma_sender_arm(&target->sender))
            ch3rma_incoming_drop(incoming, "the device cannot signal completions");
        else if (!ch3rma_sender_poll(&target->sender))
            break;
    }
    return any;
}

/* The address came from the peer, and its rkey covers more than the notifications. */
void ch3rma_net_notify(struct ch3rma_return_path path, enum ch3rma_am_status status)
{
    const size_t first = offsetof(struct ch3rma_wire_reply_mr, notifications);
    const size_t each = sizeof(struct ch3rma_net_notification);
    struct ch3rma_incoming *incoming = path.connection;
    const uint64_t offset = path.address - incoming->peer_qp.reply_mr;
    incoming->may_owe_notification = true;
    if (offset >= first && offset < first + CH3RMA_NET_NOTIFICATIONS * each && offset % each == 0)
        ch3rma_incoming_write_status(incoming, ch3rma_incoming_reply_mr(incoming, offset), status);
    else
        ch3rma_incoming_drop(incoming, "it asked for a notification at a wrong address");
    ch3rma_sender_ring_doorbell(&target->sender);
    (void)ch3rma_incoming_progress();
    ch3rma_incoming_recall();
}
