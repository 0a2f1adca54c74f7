/* The origin's frames, in the one region where targets may write their answers. */
#include "gen2/origin.h"

#include "gen2/wire.h"

#include <stdlib.h>

struct frame {
    struct ch3rma_net_am buffers; /* first, so that either leads to the other */
    struct ch3rma_frame_slot *slot;
    struct frame *next_spare;
};

static struct ch3rma_net_region region;
static struct ch3rma_answer_area *area;
static struct frame *frames, *spare;
static size_t frame_count;

ch3rma_status ch3rma_answer_area_open(size_t count)
{
    frames = calloc(count, sizeof *frames);
    if (frames == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of frames");
    const ch3rma_status status = ch3rma_net_region_open(
        &region, sizeof *area + count * sizeof *area->slots, CH3RMA_ACCESS_REMOTE);
    if (status != CH3RMA_OK)
        return status;
    area = (struct ch3rma_answer_area *)region.start;
    frame_count = count;
    for (size_t i = 0; i < count; i++) {
        struct ch3rma_frame_slot *slot = &area->slots[i];
        frames[i] = (struct frame){.buffers = {slot->requests, slot->reply}, .slot = slot};
        ch3rma_net_am_put(&frames[i].buffers);
    }
    return CH3RMA_OK;
}

void ch3rma_answer_area_close(void)
{
    ch3rma_net_region_close(&region);
    free(frames);
    area = NULL;
    frames = NULL;
    spare = NULL;
    frame_count = 0;
}

struct ch3rma_remote_address ch3rma_answer_area_slots(void)
{
    return (struct ch3rma_remote_address){(uintptr_t)area->slots, ch3rma_pin_remote_key(region.pin)};
}

struct ch3rma_remote_address ch3rma_answer_area_word(void)
{
    return (struct ch3rma_remote_address){(uintptr_t)&area->word_for_peers,
                                     ch3rma_pin_remote_key(region.pin)};
}

struct ch3rma_work ch3rma_answer_area_read_back(struct ch3rma_remote_address word)
{
    return (struct ch3rma_work){.opcode = IBV_WR_RDMA_READ,
                                .order = CH3RMA_ORDER_IGNORED,
                                .local = &area->word_from_peers,
                                .local_key = region.local_key,
                                .bytes = sizeof area->word_from_peers,
                                .remote = word};
}

struct ch3rma_net_am *ch3rma_net_am_get(void)
{
    struct frame *frame = spare;
    if (frame == NULL)
        return NULL;
    spare = frame->next_spare;
    atomic_store_explicit(&frame->slot->verdict, CH3RMA_AM_PENDING, memory_order_relaxed);
    return &frame->buffers;
}

size_t ch3rma_net_am_count(void)
{
    return frame_count;
}

ch3rma_status ch3rma_net_am_send(struct ch3rma_connection *connection,
                                    struct ch3rma_net_am *frame, uint32_t request_bytes,
                                    uint32_t reply_bytes)
{
    struct ch3rma_frame_slot *slot = ((struct frame *)frame)->slot;
    if (request_bytes > CH3RMA_NET_AM_BYTES || reply_bytes > CH3RMA_NET_AM_BYTES)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "a frame of %u bytes with a reply of %u is too long",
                           request_bytes, reply_bytes);
    atomic_store_explicit(&slot->verdict, CH3RMA_AM_PENDING, memory_order_relaxed);
    slot->header = (struct ch3rma_wire_header){.slot = (uint32_t)(slot - area->slots),
                                               .request_bytes = (uint16_t)request_bytes,
                                               .reply_bytes = (uint16_t)reply_bytes};
    const char *message = (const char *)slot + offsetof(struct ch3rma_frame_slot, header);
    const size_t bytes = sizeof slot->header + request_bytes;
    struct ch3rma_work piece = {
        .opcode = IBV_WR_SEND, .order = CH3RMA_ORDER_SIGNAL, .local_key = region.local_key};
    for (size_t sent = 0; sent < bytes; sent += piece.bytes) {
        piece.local = message + sent;
        piece.bytes = ch3rma_at_most(connection->queue.max_message, bytes - sent);
        const ch3rma_status status = ch3rma_origin_post(connection, &piece);
        if (status != CH3RMA_OK)
            return status;
    }
    return ch3rma_net_ring_doorbell(connection);
}

enum ch3rma_am_status ch3rma_net_am_status(const struct ch3rma_net_am *frame)
{
    const struct ch3rma_frame_slot *slot = ((const struct frame *)frame)->slot;
    return (enum ch3rma_am_status)atomic_load_explicit(&slot->verdict, memory_order_acquire);
}

void ch3rma_net_am_put(struct ch3rma_net_am *frame)
{
    struct frame *returned = (struct frame *)frame;
    returned->next_spare = spare;
    spare = returned;
}
