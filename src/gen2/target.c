/* Polls the receive CQ, and hands each active message to the handler. */
#include "gen2/target.h"

#include "util/bytes.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

enum {
    POLL_LENGTH = 16,
    CM_RECEIVES = 256,
    SERVES_PER_EVENT_CHECK = 1 << 16, /* a system call; the agent's thread wakes for events too */
};

struct ch3rma_gen2_target ch3rma_gen2_target;
static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

static ch3rma_status open_recv_cq(uint32_t entries)
{
    target->recv_cq = ibv_create_cq(ch3rma_device.context, (int)entries, NULL, target->channel,
                                    ch3rma_device.comp_vector);
    return target->recv_cq != NULL ? CH3RMA_OK
                                   : CH3RMA_DEVICE_FAIL("make a completion queue", errno);
}

ch3rma_status ch3rma_gen2_target_open(size_t units, uint32_t qp_limit, ch3rma_am_handler *handler,
                                      const struct ch3rma_mr *own_reply_mr)
{
    const struct ibv_device_attr *limits = &ch3rma_device.limits;
    const uint32_t half_a_cq = (uint32_t)limits->max_cqe / 2;
    const uint32_t cm_receives =
        ch3rma_at_most(half_a_cq, ch3rma_at_most((uint32_t)limits->max_qp_wr, CM_RECEIVES));
    qp_limit = ch3rma_at_most(half_a_cq / ch3rma_device.rq_depth, qp_limit);
    ch3rma_status status = ch3rma_gen2_channel_open();
    if (status == CH3RMA_OK)
        status = open_recv_cq(qp_limit * ch3rma_device.rq_depth + cm_receives);
    if (status == CH3RMA_OK)
        status = ch3rma_receive_rings_open(units, qp_limit);
    if (status == CH3RMA_OK)
        status = ch3rma_cm_open(target->recv_cq, cm_receives);
    if (status == CH3RMA_OK)
        status = ch3rma_bounce_pool_open(&target->sender.pool, units / 2);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_incoming_open(qp_limit);
    target->own_reply_mr = own_reply_mr;
    target->handler = handler;
    return CH3RMA_OK;
}

void ch3rma_gen2_target_close(void)
{
    target->handler = NULL;
    ch3rma_incoming_close_all();
    ch3rma_cm_close();
    ch3rma_receive_rings_close();
    if (target->recv_cq != NULL)
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(target->recv_cq));
    target->recv_cq = NULL;
    ch3rma_gen2_channel_close();
}

static struct ch3rma_remote_address in_slot(const struct ch3rma_wire_header *header, size_t offset)
{
    return (struct ch3rma_remote_address){header->slot + offset, header->rkey};
}

/* A status word could land before the data that it announces. So a reply that has data carries its
 * status as immediate data instead, beside the AM's offset. */
static void reply(struct ch3rma_incoming *incoming, const struct ch3rma_wire_header *header,
                  const struct ch3rma_am *am, uint32_t offset, enum ch3rma_am_status status)
{
    const struct ch3rma_remote_address data =
        in_slot(header, offsetof(struct ch3rma_wire_slot, reply));
    if (status == CH3RMA_AM_FAULT && am->command_bytes > 0) {
        ch3rma_incoming_write(incoming, data, am->reply, am->reply_bytes, 0);
        ch3rma_incoming_write(incoming,
                              in_slot(header, offsetof(struct ch3rma_wire_slot, commands)),
                              am->commands, am->command_bytes, offset + status);
    } else if (status == CH3RMA_AM_DONE && am->reply_bytes > 0) {
        ch3rma_incoming_write(incoming, data, am->reply, am->reply_bytes, offset + status);
    } else {
        ch3rma_incoming_write_status(
            incoming, in_slot(header, offsetof(struct ch3rma_wire_slot, status)), status);
    }
    ch3rma_sender_ring_doorbell(&target->sender);
}

/* Whether a whole AM lies at that offset. The origin can still write there, so its header is copied
 * before it is checked. */
static bool read_header(const struct ch3rma_receive_ring *ring, uint32_t offset,
                        struct ch3rma_wire_header *header)
{
    if (offset % CH3RMA_WIRE_ALIGNMENT != 0 || offset >= ring->bytes)
        return false;
    memcpy(header, ring->start + offset, sizeof *header);
    return header->command_bytes <= CH3RMA_NET_AM_BYTES &&
           header->reply_bytes <= CH3RMA_NET_AM_BYTES &&
           sizeof *header + header->command_bytes <= ring->bytes - offset;
}

static void dispatch(struct ch3rma_incoming *incoming, uint32_t offset)
{
    struct ch3rma_wire_header header;
    if (!read_header(incoming->ring, offset, &header)) {
        ch3rma_incoming_drop(incoming, "it sent a malformed active message");
        return;
    }
    if (incoming->state == CH3RMA_INCOMING_ACCEPTED)
        incoming->state = CH3RMA_INCOMING_OPEN;
    const struct ch3rma_am am = {.commands = incoming->ring->start + offset + sizeof header,
                                 .command_bytes = header.command_bytes,
                                 .reply = target->reply,
                                 .reply_bytes = header.reply_bytes,
                                 .memo = &incoming->memo,
                                 .return_path = {.connection = incoming}};
    reply(incoming, &header, &am, offset, target->handler(&am));
}

static void handle_receive(const struct ibv_wc *wc)
{
    if (ch3rma_cm_owns(wc)) {
        struct ch3rma_cm_message message;
        if (ch3rma_cm_receive(wc, &message))
            ch3rma_incoming_take_message(&message);
        return;
    }
    struct ch3rma_incoming *incoming = (void *)ch3rma_pointer(wc->wr_id);
    if (!ch3rma_qp_owns(&incoming->qp, wc))
        return;
    if (wc->status != IBV_WC_SUCCESS)
        ch3rma_qp_fail_by_status(&incoming->qp, wc->status);
    else if (ch3rma_qp_post_receive(&incoming->qp) != 0) /* before the reply returns its credit */
        ch3rma_incoming_drop(incoming, "the device refused a receive");
    else
        dispatch(incoming, be32toh(wc->imm_data));
}

/* A stream of AMs could keep the caller here for ever, so it stops after as many as the open
 * connections and the CM can have waiting. That covers all that had arrived at the start. */
static bool poll_recv_cq(void)
{
    const uint32_t most = target->sender.live_qps * ch3rma_device.rq_depth + CM_RECEIVES;
    uint32_t taken = 0;
    for (int count = POLL_LENGTH; count == POLL_LENGTH && taken < most;) {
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
    /* Otherwise the device would go on acknowledging AMs that nobody applies. */
    if (ch3rma_device_fault() != NULL)
        ch3rma_sender_fail(&target->sender, ch3rma_device_fault());
    const bool sent = ch3rma_incoming_progress();
    ch3rma_incoming_manage();
    return received || sent;
}
