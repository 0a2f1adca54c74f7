#include "shm/ring.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

ch3rma_status ch3rma_ring_map(const struct ch3rma_segment *segment, int first, int count,
                              struct ch3rma_ring **rings)
{
    void *memory = NULL;
    const ch3rma_status status = ch3rma_segment_map(segment, ch3rma_ring_position(first),
                                                    (uint64_t)count * sizeof **rings, &memory);
    *rings = memory;
    return status;
}

void ch3rma_ring_unmap(struct ch3rma_ring *rings, int count)
{
    (void)munmap(rings, (size_t)count * sizeof *rings); /* a whole mapping: cannot fail */
}

void ch3rma_ring_activate(struct ch3rma_segment_header *target, struct ch3rma_ring *ring, int index)
{
    ring->origin_process = getpid();
    target->active_rings[atomic_fetch_add(&target->active_count, 1)] = (uint16_t)(index + 1);
}

static bool fits_slot(const struct ch3rma_am *am)
{
    return am->command_bytes + am->reply_bytes <= CH3RMA_SLOT_BODY_BYTES;
}

void ch3rma_ring_post(struct ch3rma_ring *ring, uint64_t number, struct ch3rma_am *am)
{
    struct ch3rma_slot *slot = ch3rma_ring_slot(ring, number);
    if (fits_slot(am)) {
        memcpy(slot->body, am->commands, sizeof slot->body);
        am->commands = slot->body;
        am->reply = slot->body + am->command_bytes;
    } else {
        slot->data_offset = (uint32_t)(am->commands - ring->data);
        am->reply = am->commands + ch3rma_ring_padded(am->command_bytes);
    }
    slot->command_bytes = (uint16_t)am->command_bytes;
    slot->reply_bytes = (uint16_t)am->reply_bytes;
    atomic_store_explicit(&slot->sequence, ch3rma_ring_sequence(number), memory_order_release);
}

/* Acquire and release order one server's work, and `served`, before the next server's. */
bool ch3rma_ring_begin_serving(struct ch3rma_ring *ring)
{
    return atomic_exchange_explicit(&ring->serving, 1, memory_order_acquire) == 0;
}

void ch3rma_ring_end_serving(struct ch3rma_ring *ring)
{
    atomic_store_explicit(&ring->serving, 0, memory_order_release);
}

bool ch3rma_ring_front(struct ch3rma_ring *ring, struct ch3rma_am *am)
{
    struct ch3rma_slot *slot =
        ch3rma_ring_slot(ring, atomic_load_explicit(&ring->served, memory_order_relaxed));
    *am = (struct ch3rma_am){.commands = slot->body,
                             .command_bytes = slot->command_bytes,
                             .reply_bytes = slot->reply_bytes,
                             .memo = &ring->memo,
                             .origin_process = ring->origin_process};
    if (fits_slot(am)) {
        am->reply = slot->body + am->command_bytes;
        return true;
    }
    const uint64_t start = slot->data_offset;
    const uint64_t reply = start + ch3rma_ring_padded(am->command_bytes);
    if (reply + am->reply_bytes > sizeof ring->data)
        return false;
    am->commands = ring->data + start;
    am->reply = ring->data + reply;
    ch3rma_prefetch(am->commands, am->command_bytes);
    return true;
}

void ch3rma_ring_reply(struct ch3rma_ring *ring, enum ch3rma_am_status status)
{
    const uint32_t number = atomic_load_explicit(&ring->served, memory_order_relaxed);
    atomic_store_explicit(&ch3rma_ring_slot(ring, number)->sequence,
                          ch3rma_ring_sequence(number) | status, memory_order_release);
    atomic_store_explicit(&ring->served, number + 1, memory_order_relaxed);
}

/* An origin rings again for as long as it hears nothing, so a failed wake is only late. */
void ch3rma_doorbell_ring(struct ch3rma_segment_header *target)
{
    atomic_fetch_add(&target->doorbell, 1);
    (void)syscall(SYS_futex, &target->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Whatever ends the wait, the caller looks at the rings again. */
void ch3rma_doorbell_wait(struct ch3rma_segment_header *own, uint32_t seen)
{
    (void)syscall(SYS_futex, &own->doorbell, FUTEX_WAIT, seen, NULL, NULL, 0);
}
