/* Polls the receive CQ, and hands each whole active message to the handler. */
#include "gen2/target.h"

#include "gen2/cm.h"

#include <stdlib.h>
#include <string.h>

enum {
    POLL_LENGTH = 16,
    CM_RECEIVES = 64,
    SERVES_PER_EVENT_CHECK = 1 << 16, /* a system call; the agent's thread wakes for events too */
};

struct ch3rma_gen2_target ch3rma_gen2_target;
static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

ch3rma_status ch3rma_gen2_target_open(size_t units, ch3rma_am_handler *handler,
                                      const struct ch3rma_mr *own_reply_mr)
{
    const struct ibv_device_attr *limits = &ch3rma_device.limits;
    const uint32_t half_a_cq = (uint32_t)limits->max_cqe / 2;
    const uint32_t am_receives =
        ch3rma_at_most(half_a_cq, ch3rma_at_most((uint32_t)limits->max_srq_wr, units));
    const uint32_t cm_receives =
        ch3rma_at_most(half_a_cq, ch3rma_at_most((uint32_t)limits->max_qp_wr, CM_RECEIVES));
    ch3rma_status status = ch3rma_gen2_channel_open();
    if (status == CH3RMA_OK)
        status = ch3rma_srq_open(am_receives, am_receives + cm_receives);
    if (status == CH3RMA_OK)
        status = ch3rma_cm_open(target->recv_cq, cm_receives);
    if (status == CH3RMA_OK)
        status = ch3rma_bounce_pool_open(&target->sender.pool, units / 2);
    if (status != CH3RMA_OK)
        return status;
    target->sender.channel = target->channel;
    target->own_reply_mr = own_reply_mr;
    target->handler = handler;
    return CH3RMA_OK;
}

void ch3rma_gen2_target_close(void)
{
    target->handler = NULL;
    ch3rma_incoming_close_all();
    ch3rma_cm_close();
    ch3rma_srq_close();
    ch3rma_gen2_channel_close();
}

static void dispatch(struct ch3rma_incoming *incoming, struct ch3rma_wire_header header,
                     char *message)
{
    const uint64_t slot = offsetof(struct ch3rma_wire_reply_mr, slots) +
                          header.slot * sizeof(struct ch3rma_wire_slot);
    const struct ch3rma_am am = {.commands = message + sizeof header,
                                 .command_bytes = header.command_bytes,
                                 .reply = target->reply,
                                 .reply_bytes = header.reply_bytes,
                                 .memo = &incoming->memo,
                                 .return_path = {.connection = incoming}};
    const enum ch3rma_am_status status = target->handler(&am);
    if (status == CH3RMA_AM_DONE || status == CH3RMA_AM_FAULT)
        ch3rma_incoming_write(incoming, slot + offsetof(struct ch3rma_wire_slot, reply), am.reply,
                              am.reply_bytes);
    if (status == CH3RMA_AM_FAULT)
        ch3rma_incoming_write(incoming, slot + offsetof(struct ch3rma_wire_slot, commands),
                              am.commands, am.command_bytes);
    ch3rma_incoming_write_status(incoming, slot + offsetof(struct ch3rma_wire_slot, status),
                                 status);
}

/* Whether these bytes are an AM or the beginning of one. */
static bool read_header(const char *message, size_t bytes, struct ch3rma_wire_header *header)
{
    if (bytes < sizeof *header)
        return false;
    memcpy(header, message, sizeof *header);
    return header->command_bytes <= CH3RMA_NET_AM_BYTES &&
           header->reply_bytes <= CH3RMA_NET_AM_BYTES &&
           bytes <= sizeof *header + header->command_bytes;
}

/* Needed only where a port's max_msg_sz is less than an AM. */
static void reassemble(struct ch3rma_incoming *incoming, struct ch3rma_wire_header header,
                       const char *fragment, uint32_t bytes)
{
    const size_t whole = sizeof header + header.command_bytes;
    if (incoming->partial == NULL)
        incoming->partial = malloc(whole);
    if (incoming->partial == NULL) {
        ch3rma_incoming_drop(incoming, "no memory for an active message");
        return;
    }
    memcpy(incoming->partial + incoming->partial_bytes, fragment, bytes);
    incoming->partial_bytes += bytes;
    if (incoming->partial_bytes < whole)
        return;
    dispatch(incoming, header, incoming->partial);
    free(incoming->partial);
    incoming->partial = NULL;
    incoming->partial_bytes = 0;
}

static void handle_message(struct ch3rma_incoming *incoming, char *message, uint32_t bytes)
{
    struct ch3rma_wire_header header;
    const char *beginning = incoming->partial != NULL ? incoming->partial : message;
    if (!read_header(beginning, (size_t)incoming->partial_bytes + bytes, &header))
        ch3rma_incoming_drop(incoming, "it sent a malformed active message");
    else if (incoming->partial == NULL && bytes == sizeof header + header.command_bytes)
        dispatch(incoming, header, message);
    else
        reassemble(incoming, header, message, bytes);
}

static void handle_receive(const struct ibv_wc *wc)
{
    if (ch3rma_cm_owns(wc)) {
        struct ch3rma_cm_message message;
        if (ch3rma_cm_receive(wc, &message))
            ch3rma_incoming_handle_req(&message);
        return;
    }
    struct ch3rma_incoming *incoming = ch3rma_incoming_find(wc->qp_num);
    if (incoming != NULL && wc->status != IBV_WC_SUCCESS)
        ch3rma_qp_fail(&incoming->qp, ibv_wc_status_str(wc->status));
    if (incoming != NULL && incoming->qp.failure == NULL)
        handle_message(incoming, ch3rma_srq_buffer(wc->wr_id), wc->byte_len);
    ch3rma_srq_repost(wc->wr_id);
}

/* A stream of AMs could keep the caller here for ever, so it stops after one CQ's worth. That
 * covers all that had arrived at the start. */
static bool poll_recv_cq(void)
{
    uint32_t taken = 0;
    for (int count = POLL_LENGTH; count == POLL_LENGTH && taken < target->recv_cq_entries;) {
        struct ibv_wc wcs[POLL_LENGTH];
        count = ibv_poll_cq(target->recv_cq, POLL_LENGTH, wcs);
        if (count < 0)
            ch3rma_device_give_up("its receive completions cannot be read");
        for (int i = 0; i < count; i++, taken++)
            handle_receive(&wcs[i]);
    }
    return taken > 0;
}

bool ch3rma_net_serve(void)
{
    if (target->handler == NULL)
        return false;
    if (++target->serves % SERVES_PER_EVENT_CHECK == 0)
        ch3rma_device_read_events();
    const bool received = poll_recv_cq();
    /* With no receives posted, origins would get RNR NAKs for ever. A failed QP times them out. */
    if (ch3rma_device_fault() != NULL)
        ch3rma_sender_fail(&target->sender, ch3rma_device_fault());
    return ch3rma_incoming_progress() || received;
}
