/* Takes in what has arrived, and hands each whole frame to the agent. */
#include "gen2/target.h"

#include "gen2/contact.h"
#include "gen2/inbox.h"

#include <stdlib.h>
#include <string.h>

enum {
    POLL_LENGTH = 16,
    SERVES_PER_EVENT_CHECK = 1 << 16, /* it is a system call, and a sleeper hears events at once */
};

struct ch3rma_sender ch3rma_target_sender;
static ch3rma_am_handler *apply_hook; /* NULL while closed */
static uint32_t serves;
static alignas(CH3RMA_NET_LINE_BYTES) char reply[CH3RMA_NET_AM_BYTES];

ch3rma_status ch3rma_target_open(size_t units, ch3rma_am_handler *apply)
{
    ch3rma_status status = ch3rma_inbox_open(units);
    if (status == CH3RMA_OK)
        status = ch3rma_pool_open(&ch3rma_target_sender.pool, units / 2);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_target_sender.channel = ch3rma_inbox.channel;
    apply_hook = apply;
    return CH3RMA_OK;
}

void ch3rma_target_close(void)
{
    apply_hook = NULL;
    ch3rma_callers_close();
    ch3rma_inbox_close();
}

static void apply_frame(struct ch3rma_caller *caller, struct ch3rma_wire_header header,
                        char *message)
{
    const uint64_t slot = caller->slots.address + header.slot * sizeof(struct ch3rma_frame_slot);
    const struct ch3rma_am frame = {
        .commands = message + sizeof header,
        .command_bytes = header.request_bytes,
        .reply = reply,
        .reply_bytes = header.reply_bytes,
        .memo = &caller->memo,
        .return_path = {caller, slot + offsetof(struct ch3rma_frame_slot, verdict)}};
    const enum ch3rma_am_status verdict = apply_hook(&frame);
    if (verdict == CH3RMA_AM_PENDING)
        return;
    if (verdict == CH3RMA_AM_DONE || verdict == CH3RMA_AM_FAULT)
        ch3rma_answer_bytes(caller, slot + offsetof(struct ch3rma_frame_slot, reply), reply,
                            frame.reply_bytes);
    if (verdict == CH3RMA_AM_FAULT)
        ch3rma_answer_bytes(caller, slot + offsetof(struct ch3rma_frame_slot, requests),
                            frame.commands, frame.command_bytes);
    ch3rma_answer_verdict(caller, frame.return_path.address, verdict);
}

/* Whether these bytes are a frame or the beginning of one. */
static bool read_header(const char *message, size_t bytes, struct ch3rma_wire_header *header)
{
    if (bytes < sizeof *header)
        return false;
    memcpy(header, message, sizeof *header);
    return header->request_bytes <= CH3RMA_NET_AM_BYTES &&
           header->reply_bytes <= CH3RMA_NET_AM_BYTES &&
           bytes <= sizeof *header + header->request_bytes;
}

/* Only a port whose messages are shorter than a frame comes here. */
static void assemble(struct ch3rma_caller *caller, struct ch3rma_wire_header header,
                     const char *message, uint32_t bytes)
{
    const size_t whole = sizeof header + header.request_bytes;
    if (caller->partial == NULL)
        caller->partial = malloc(whole);
    if (caller->partial == NULL) {
        ch3rma_callers_drop(caller, "no memory for a frame");
        return;
    }
    memcpy(caller->partial + caller->partial_bytes, message, bytes);
    caller->partial_bytes += bytes;
    if (caller->partial_bytes < whole)
        return;
    apply_frame(caller, header, caller->partial);
    free(caller->partial);
    caller->partial = NULL;
    caller->partial_bytes = 0;
}

static void take_message(struct ch3rma_caller *caller, char *message, uint32_t bytes)
{
    struct ch3rma_wire_header header;
    const char *beginning = caller->partial != NULL ? caller->partial : message;
    if (!read_header(beginning, (size_t)caller->partial_bytes + bytes, &header))
        ch3rma_callers_drop(caller, "it sent a malformed frame");
    else if (caller->partial == NULL && bytes == sizeof header + header.request_bytes)
        apply_frame(caller, header, message);
    else
        assemble(caller, header, message, bytes);
}

static void take_arrival(const struct ibv_wc *arrival)
{
    if (ch3rma_contact_owns(arrival)) {
        struct ch3rma_greeting hello;
        if (ch3rma_contact_receive(arrival, &hello))
            ch3rma_callers_greet(&hello);
        return;
    }
    struct ch3rma_caller *caller = ch3rma_callers_find(arrival->qp_num);
    if (caller != NULL && arrival->status != IBV_WC_SUCCESS)
        ch3rma_queue_fail(&caller->queue, ibv_wc_status_str(arrival->status));
    if (caller != NULL && caller->queue.failure == NULL)
        take_message(caller, ch3rma_inbox_message(arrival->wr_id), arrival->byte_len);
    ch3rma_inbox_recycle(arrival->wr_id);
}

/* Takes all that was there at the start, but does not let a stream of frames keep it for ever. */
static bool take_arrivals(void)
{
    uint32_t taken = 0;
    for (int count = POLL_LENGTH; count == POLL_LENGTH && taken < ch3rma_inbox.capacity;) {
        struct ibv_wc polled[POLL_LENGTH];
        count = ibv_poll_cq(ch3rma_inbox.arrivals, POLL_LENGTH, polled);
        if (count < 0)
            ch3rma_device_give_up("its arrivals cannot be read");
        for (int i = 0; i < count; i++, taken++)
            take_arrival(&polled[i]);
    }
    return taken > 0;
}

bool ch3rma_net_serve(void)
{
    if (apply_hook == NULL)
        return false;
    if (++serves % SERVES_PER_EVENT_CHECK == 0)
        ch3rma_device_read_events();
    const bool took = take_arrivals();
    if (ch3rma_device_fault() != NULL) /* or origins would wait for receives for ever */
        ch3rma_sender_fail(&ch3rma_target_sender, ch3rma_device_fault());
    return ch3rma_answer_settle() || took;
}
