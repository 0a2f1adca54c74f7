#include "shm/ring.h"

#include "shm/capacity.h"
#include "util/numa.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t ring_position(uint32_t index)
{
    return CH3RMA_FILE_ALIGNMENT + index * sizeof(struct ch3rma_ring);
}

ch3rma_status ch3rma_ring_claim(struct ch3rma_segment *neighbour, struct ch3rma_ring **ring)
{
    struct ch3rma_porch *porch = neighbour->porch;
    /* Mapped before it is claimed, so that a failure uses up no ring. */
    for (;;) {
        uint32_t index = atomic_load(&porch->rings_claimed);
        void *memory = NULL;
        if (index >= porch->ring_capacity)
            return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "its %u rings are all taken", index);
        ch3rma_status status =
            ch3rma_capacity_commit(neighbour->descriptor, ring_position(index), sizeof **ring);
        if (status == CH3RMA_OK)
            status = ch3rma_segment_map(neighbour, ring_position(index), sizeof **ring, &memory);
        if (status != CH3RMA_OK)
            return status;
        if (atomic_compare_exchange_strong(&porch->rings_claimed, &index, index + 1)) {
            *ring = memory;
            (*ring)->origin_process = getpid();
            return CH3RMA_OK;
        }
        ch3rma_ring_unmap(memory, 1);
    }
}

ch3rma_status ch3rma_ring_map_all(struct ch3rma_segment *own, struct ch3rma_ring **rings)
{
    const uint64_t bytes = own->porch->ring_capacity * sizeof **rings;
    void *memory = NULL;
    const ch3rma_status status = ch3rma_segment_map(own, ring_position(0), bytes, &memory);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_numa_place(memory, bytes);
    *rings = memory;
    return CH3RMA_OK;
}

void ch3rma_ring_unmap(struct ch3rma_ring *ring, uint32_t count)
{
    (void)munmap(ring, count * sizeof *ring); /* a whole mapping: cannot fail */
}

void ch3rma_ring_publish(struct ch3rma_ring *ring, uint64_t number, struct ch3rma_am *frame)
{
    struct ch3rma_slot *slot = ch3rma_ring_slot(ring, number);
    if (ch3rma_fits_slot(frame->command_bytes, frame->reply_bytes)) {
        memcpy(slot->body, frame->commands, sizeof slot->body);
        frame->commands = slot->body;
        frame->reply = slot->body + frame->command_bytes;
    } else {
        slot->data_offset = (uint32_t)(frame->commands - ring->data);
        frame->reply = frame->commands + ch3rma_ring_reply_offset(frame->command_bytes);
    }
    slot->request_bytes = (uint16_t)frame->command_bytes;
    slot->reply_bytes = (uint16_t)frame->reply_bytes;
    atomic_store_explicit(&slot->turn, ch3rma_ring_turn(number), memory_order_release);
}

bool ch3rma_ring_begin_serving(struct ch3rma_ring *ring)
{
    return atomic_exchange_explicit(&ring->serving, 1, memory_order_acquire) == 0;
}

void ch3rma_ring_end_serving(struct ch3rma_ring *ring)
{
    atomic_store_explicit(&ring->serving, 0, memory_order_release);
}

bool ch3rma_ring_front(struct ch3rma_ring *ring, struct ch3rma_am *frame)
{
    struct ch3rma_slot *slot =
        ch3rma_ring_slot(ring, atomic_load_explicit(&ring->served, memory_order_relaxed));
    *frame = (struct ch3rma_am){.commands = slot->body,
                                   .command_bytes = slot->request_bytes,
                                   .reply_bytes = slot->reply_bytes,
                                   .memo = &ring->memo,
                                   .origin_process = ring->origin_process};
    if (ch3rma_fits_slot(frame->command_bytes, frame->reply_bytes)) {
        frame->reply = slot->body + frame->command_bytes;
        return true;
    }
    const uint64_t start = slot->data_offset;
    const uint64_t reply = start + ch3rma_ring_reply_offset(frame->command_bytes);
    if (reply + frame->reply_bytes > sizeof ring->data)
        return false;
    frame->commands = ring->data + start;
    frame->reply = ring->data + reply;
    ch3rma_prefetch(frame->commands, frame->command_bytes);
    return true;
}

void ch3rma_ring_answer(struct ch3rma_ring *ring, enum ch3rma_am_status verdict)
{
    const uint32_t number = atomic_load_explicit(&ring->served, memory_order_relaxed);
    atomic_store_explicit(&ch3rma_ring_slot(ring, number)->turn, ch3rma_ring_turn(number) | verdict,
                          memory_order_release);
    atomic_store_explicit(&ring->served, number + 1, memory_order_relaxed);
}

/* An origin rings again for as long as it hears nothing, so a failed wake is only late. */
void ch3rma_doorbell_ring(struct ch3rma_porch *porch)
{
    atomic_fetch_add(&porch->doorbell, 1);
    (void)syscall(SYS_futex, &porch->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* Whatever ends the wait, the caller looks at the rings again. */
void ch3rma_doorbell_wait(struct ch3rma_porch *porch, uint32_t seen)
{
    (void)syscall(SYS_futex, &porch->doorbell, FUTEX_WAIT, seen, NULL, NULL, 0);
}
