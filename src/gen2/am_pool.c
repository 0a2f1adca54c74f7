#include "gen2/am_pool.h"

#include "util/bytes.h"
#include "util/clock.h"

#include <stdlib.h>

enum { GROWTH = 4, LIMIT_SHARE = 8 };

/* If no buffer comes back for this long, slow targets have them all. */
#define PATIENCE CH3RMA_MILLISECOND

struct chunk {
    struct chunk *next;
    struct ch3rma_mr mr;
    struct ch3rma_gen2_am ams[];
};

static struct {
    struct chunk *chunks;
    struct ch3rma_gen2_am *free;
    size_t count, free_count;
    size_t first_count, most;
    uint64_t empty_since; /* or 0 */
} pool;

static struct ch3rma_gen2_origin *const origin = &ch3rma_gen2_origin;

static ch3rma_status grow(size_t count)
{
    struct chunk *chunk = calloc(1, sizeof *chunk + count * sizeof *chunk->ams);
    if (chunk == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of active messages");
    const ch3rma_status status =
        ch3rma_mr_alloc(&chunk->mr, count * sizeof(struct ch3rma_wire_slot), CH3RMA_ACCESS_REMOTE);
    if (status != CH3RMA_OK) {
        ch3rma_mr_free(&chunk->mr);
        free(chunk);
        return status;
    }
    chunk->next = pool.chunks;
    pool.chunks = chunk;
    pool.count += count;
    for (size_t i = 0; i < count; i++) {
        struct ch3rma_wire_slot *slot = (struct ch3rma_wire_slot *)chunk->mr.start + i;
        chunk->ams[i] = (struct ch3rma_gen2_am){
            .buffers = {slot->commands, slot->reply}, .slot = slot, .mr = &chunk->mr};
        ch3rma_am_pool_put(&chunk->ams[i]);
    }
    return CH3RMA_OK;
}

ch3rma_status ch3rma_am_pool_open(size_t count)
{
    const ch3rma_status status = ch3rma_mr_alloc(
        &origin->reply_mr, sizeof(struct ch3rma_wire_reply_mr), CH3RMA_ACCESS_REMOTE);
    if (status != CH3RMA_OK)
        return status;
    for (size_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++)
        ch3rma_net_notification_put(&ch3rma_gen2_replies()->notifications[i]);
    /* Only a connection with a QP has AMs in flight, so one more buffer for each is enough. */
    pool.first_count = count;
    pool.most =
        ch3rma_min(count + origin->sender.qp_limit, count + ch3rma_rails_pin_limit() / LIMIT_SHARE /
                                                                sizeof(struct ch3rma_wire_slot));
    return grow(count);
}

void ch3rma_am_pool_close(void)
{
    while (pool.chunks != NULL) {
        struct chunk *chunk = pool.chunks;
        pool.chunks = chunk->next;
        ch3rma_mr_free(&chunk->mr);
        free(chunk);
    }
    pool.free = NULL;
    pool.count = pool.free_count = 0;
    ch3rma_mr_free(&origin->reply_mr);
    origin->free_notification_count = 0;
}

static void grow_if_stuck(void)
{
    const uint64_t now = ch3rma_now();
    if (pool.empty_since == 0)
        pool.empty_since = now;
    if (now - pool.empty_since < PATIENCE || pool.count >= pool.most)
        return;
    if (grow(GROWTH) != CH3RMA_OK)
        pool.empty_since = now; /* the caller waits for a reply instead */
}

/* A connection gets one only while more are left than it has, so each slow target takes at most
 * half of what the earlier ones left. Those that were added later serve only as first ones. */
struct ch3rma_gen2_am *ch3rma_am_pool_get(uint32_t in_flight)
{
    if (pool.free_count == 0 && in_flight == 0)
        grow_if_stuck();
    const size_t used = pool.count - pool.free_count;
    if (pool.free_count == 0 || (in_flight > 0 && used + in_flight >= pool.first_count))
        return NULL;
    struct ch3rma_gen2_am *am = pool.free;
    pool.free = am->next;
    pool.free_count--;
    ch3rma_status_word_clear(&am->slot->status);
    return am;
}

void ch3rma_am_pool_put(struct ch3rma_gen2_am *am)
{
    am->next = pool.free;
    pool.free = am;
    pool.free_count++;
    pool.empty_since = 0;
}

struct ch3rma_net_notification *ch3rma_net_notification_get(void)
{
    struct ch3rma_net_notification *notification = NULL;
    ch3rma_origin_lock();
    if (origin->free_notification_count > 0) {
        const uint16_t index = origin->free_notifications[--origin->free_notification_count];
        notification = &ch3rma_gen2_replies()->notifications[index];
        ch3rma_status_word_clear(&notification->status);
    }
    ch3rma_origin_unlock();
    return notification;
}

uint64_t ch3rma_net_notification_address(const struct ch3rma_net_notification *notification)
{
    return (uintptr_t)&notification->status;
}

enum ch3rma_am_status
ch3rma_net_notification_status(const struct ch3rma_net_notification *notification)
{
    return ch3rma_status_word_load(&notification->status);
}

void ch3rma_net_notification_put(struct ch3rma_net_notification *notification)
{
    ch3rma_origin_lock();
    origin->free_notifications[origin->free_notification_count++] =
        (uint16_t)(notification - ch3rma_gen2_replies()->notifications);
    ch3rma_origin_unlock();
}
