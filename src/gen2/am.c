/* The origin's AM buffers and notifications, in the one MR where targets may write. */
#include "gen2/origin.h"

#include <stdlib.h>

struct ch3rma_gen2_am {
    struct ch3rma_net_am buffers; /* first, so that a pointer to either can be cast to the other */
    struct ch3rma_wire_slot *slot;
    struct ch3rma_gen2_am *next_free;
};

static struct ch3rma_gen2_origin *const origin = &ch3rma_gen2_origin;

ch3rma_status ch3rma_gen2_ams_open(size_t count)
{
    origin->ams = calloc(count, sizeof *origin->ams);
    if (origin->ams == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of active messages");
    const size_t bytes =
        sizeof(struct ch3rma_wire_reply_mr) + count * sizeof(struct ch3rma_wire_slot);
    const ch3rma_status status = ch3rma_mr_alloc(&origin->reply_mr, bytes, CH3RMA_ACCESS_REMOTE);
    if (status != CH3RMA_OK)
        return status;
    origin->am_count = count;
    for (size_t i = 0; i < count; i++) {
        struct ch3rma_wire_slot *slot = &ch3rma_gen2_replies()->slots[i];
        origin->ams[i] =
            (struct ch3rma_gen2_am){.buffers = {slot->commands, slot->reply}, .slot = slot};
        ch3rma_net_am_put(&origin->ams[i].buffers);
    }
    for (size_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++)
        ch3rma_net_notification_put(&ch3rma_gen2_replies()->notifications[i]);
    return CH3RMA_OK;
}

void ch3rma_gen2_ams_close(void)
{
    ch3rma_mr_free(&origin->reply_mr);
    free(origin->ams);
    origin->ams = NULL;
    origin->free_ams = NULL;
    origin->am_count = 0;
    origin->free_notification_count = 0;
}

/* The barrier in ibv_post_send orders this store before the SEND, and so before the target's WRITE
 * of the same word. */
static void clear_status(_Atomic uint64_t *status)
{
    atomic_store_explicit(status, CH3RMA_AM_PENDING, memory_order_relaxed);
}

/* The target writes the status last. Acquire orders its load before the caller's loads of the
 * reply, or of the memory that a granted lock protects. */
static enum ch3rma_am_status load_status(const _Atomic uint64_t *status)
{
    return (enum ch3rma_am_status)atomic_load_explicit(status, memory_order_acquire);
}

struct ch3rma_net_am *ch3rma_net_am_get(void)
{
    struct ch3rma_gen2_am *am = origin->free_ams;
    if (am == NULL)
        return NULL;
    origin->free_ams = am->next_free;
    clear_status(&am->slot->status);
    return &am->buffers;
}

size_t ch3rma_net_am_count(void)
{
    return origin->am_count;
}

ch3rma_status ch3rma_net_am_send(struct ch3rma_connection *connection, struct ch3rma_net_am *am,
                                 uint32_t command_bytes, uint32_t reply_bytes)
{
    struct ch3rma_wire_slot *slot = ((struct ch3rma_gen2_am *)am)->slot;
    if (command_bytes > CH3RMA_NET_AM_BYTES || reply_bytes > CH3RMA_NET_AM_BYTES)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                           "an active message of %u bytes with a reply of %u is too long",
                           command_bytes, reply_bytes);
    clear_status(&slot->status);
    slot->header =
        (struct ch3rma_wire_header){.slot = (uint32_t)(slot - ch3rma_gen2_replies()->slots),
                                    .command_bytes = (uint16_t)command_bytes,
                                    .reply_bytes = (uint16_t)reply_bytes};
    const char *message = (const char *)slot + offsetof(struct ch3rma_wire_slot, header);
    const size_t bytes = sizeof slot->header + command_bytes;
    struct ch3rma_wr wr = {
        .opcode = IBV_WR_SEND, .order = CH3RMA_ORDER_FENCED, .lkey = origin->reply_mr.lkey};
    for (size_t sent = 0; sent < bytes; sent += wr.bytes) {
        wr.local = message + sent;
        wr.bytes = ch3rma_at_most(connection->qp.max_message, bytes - sent);
        const ch3rma_status status = ch3rma_gen2_origin_post(connection, &wr);
        if (status != CH3RMA_OK)
            return status;
    }
    return ch3rma_net_ring_doorbell(connection);
}

enum ch3rma_am_status ch3rma_net_am_status(const struct ch3rma_net_am *am)
{
    return load_status(&((const struct ch3rma_gen2_am *)am)->slot->status);
}

void ch3rma_net_am_put(struct ch3rma_net_am *am)
{
    struct ch3rma_gen2_am *freed = (struct ch3rma_gen2_am *)am;
    freed->next_free = origin->free_ams;
    origin->free_ams = freed;
}

struct ch3rma_net_notification *ch3rma_net_notification_get(void)
{
    if (origin->free_notification_count == 0)
        return NULL;
    const uint16_t index = origin->free_notifications[--origin->free_notification_count];
    struct ch3rma_net_notification *notification = &ch3rma_gen2_replies()->notifications[index];
    clear_status(&notification->status);
    return notification;
}

uint64_t ch3rma_net_notification_address(const struct ch3rma_net_notification *notification)
{
    return (uintptr_t)&notification->status;
}

enum ch3rma_am_status
ch3rma_net_notification_status(const struct ch3rma_net_notification *notification)
{
    return load_status(&notification->status);
}

void ch3rma_net_notification_put(struct ch3rma_net_notification *notification)
{
    origin->free_notifications[origin->free_notification_count++] =
        (uint16_t)(notification - ch3rma_gen2_replies()->notifications);
}
