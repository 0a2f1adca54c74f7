/* Replies and notifications: RDMA WRITEs into the origin's reply MR, which never wait. */
#include "gen2/target.h"

#include <stdlib.h>
#include <string.h>

struct ch3rma_backlog_write {
    struct ch3rma_backlog_write *next;
    enum ch3rma_wr_order order;
    uint64_t offset;
    size_t bytes, sent;
    char data[];
};

static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

/* Returns how many of the bytes found room. */
static size_t write_some(struct ch3rma_incoming *incoming, uint64_t offset, const char *data,
                         size_t bytes, enum ch3rma_wr_order order)
{
    size_t sent = 0;
    for (size_t taken = 1; taken > 0 && sent < bytes; sent += taken) {
        struct ch3rma_remote_address to = incoming->reply_mr;
        to.address += offset + sent;
        taken = ch3rma_qp_write_copy(&incoming->qp, to, data + sent, bytes - sent, order);
    }
    return sent;
}

static void write_or_defer(struct ch3rma_incoming *incoming, uint64_t offset, const char *data,
                           size_t bytes, enum ch3rma_wr_order order)
{
    const size_t sent =
        incoming->backlog_head == NULL ? write_some(incoming, offset, data, bytes, order) : 0;
    if (sent == bytes || incoming->qp.failure != NULL)
        return;
    struct ch3rma_backlog_write *rest = malloc(sizeof *rest + bytes - sent);
    if (rest == NULL) {
        ch3rma_incoming_drop(incoming, "no memory for a reply");
        return;
    }
    *rest = (struct ch3rma_backlog_write){
        .order = order, .offset = offset + sent, .bytes = bytes - sent};
    memcpy(rest->data, data + sent, rest->bytes);
    if (incoming->backlog_head == NULL) {
        incoming->backlog_head = rest;
        incoming->next_backlogged = target->backlogged;
        target->backlogged = incoming;
    } else {
        incoming->backlog_tail->next = rest;
    }
    incoming->backlog_tail = rest;
}

void ch3rma_incoming_write(struct ch3rma_incoming *incoming, uint64_t offset, const char *data,
                           size_t bytes)
{
    write_or_defer(incoming, offset, data, bytes, CH3RMA_ORDER_DATA);
}

/* The bytes of one WRITE may land in any order, so the status must not be coalesced with data. */
void ch3rma_incoming_write_status(struct ch3rma_incoming *incoming, uint64_t offset,
                                  enum ch3rma_am_status status)
{
    const uint64_t word = status;
    write_or_defer(incoming, offset, (const char *)&word, sizeof word, CH3RMA_ORDER_FENCED);
    ch3rma_sender_ring_doorbell(&target->sender);
}

static bool send_backlog(struct ch3rma_incoming *incoming)
{
    bool any = false;
    while (incoming->backlog_head != NULL) {
        struct ch3rma_backlog_write *head = incoming->backlog_head;
        const size_t sent = write_some(incoming, head->offset + head->sent, head->data + head->sent,
                                       head->bytes - head->sent, head->order);
        any |= sent > 0;
        head->sent += sent;
        if (head->sent < head->bytes && incoming->qp.failure == NULL)
            break;
        incoming->backlog_head = head->next;
        free(head);
    }
    ch3rma_sender_ring_doorbell(&target->sender);
    return any;
}

static bool send_backlogs(void)
{
    bool any = false;
    for (struct ch3rma_incoming **link = &target->backlogged; *link != NULL;) {
        any |= send_backlog(*link);
        if ((*link)->backlog_head == NULL)
            *link = (*link)->next_backlogged;
        else
            link = &(*link)->next_backlogged;
    }
    return any;
}

bool ch3rma_incoming_progress(void)
{
    bool any = false;
    (void)ch3rma_sender_poll(&target->sender);
    while (target->backlogged != NULL) {
        any |= send_backlogs();
        if (target->backlogged == NULL)
            break;
        if (target->sender.busy_qps == 0)
            continue; /* no completion will come: a QP has just failed, and freed its buffers */
        /* A completion from before the arming raises no event, so poll once more after it. */
        if (!ch3rma_sender_arm(&target->sender))
            ch3rma_incoming_drop(target->backlogged, "the device cannot signal completions");
        else if (!ch3rma_sender_poll(&target->sender))
            break;
    }
    return any;
}

/* The address came from the peer. The rkey would also let it name one of the peer's AM buffers. */
void ch3rma_net_notify(struct ch3rma_return_path path, enum ch3rma_am_status status)
{
    const size_t first = offsetof(struct ch3rma_wire_reply_mr, notifications);
    const size_t each = sizeof(struct ch3rma_net_notification);
    struct ch3rma_incoming *incoming = path.connection;
    const uint64_t offset = path.address - incoming->reply_mr.address;
    if (offset >= first && offset < first + CH3RMA_NET_NOTIFICATIONS * each && offset % each == 0)
        ch3rma_incoming_write_status(incoming, offset, status);
    else
        ch3rma_incoming_drop(incoming, "it asked for a notification at a wrong address");
    (void)ch3rma_incoming_progress();
}
