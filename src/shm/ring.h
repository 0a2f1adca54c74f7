/* Frames from one origin to one target on the same node. The ring lies in the target's segment.
 *
 * Each frame has a slot of one cache line, which comes back with the verdict. A small frame and
 * its reply fit in the slot, so they cost one line's trip each way; others lie in `data`. */
#ifndef CH3RMA_SHM_RING_H
#define CH3RMA_SHM_RING_H

#include "shm/segment.h"
#include "util/am.h"

enum {
    CH3RMA_RING_SLOTS = 64,
    CH3RMA_SLOT_BODY_BYTES = 56,
    CH3RMA_RING_DATA_BYTES = 4 * CH3RMA_FILE_ALIGNMENT - (CH3RMA_RING_SLOTS + 2) * 128,
    CH3RMA_VERDICT_BITS = 3,
};

/* Two lines apart, because processors fetch lines in pairs. */
struct ch3rma_slot {
    _Alignas(2 * CH3RMA_CACHE_LINE) _Atomic uint32_t turn; /* the frame's number and verdict */
    uint16_t request_bytes;
    uint16_t reply_bytes;
    union {
        char body[CH3RMA_SLOT_BODY_BYTES];
        uint32_t data_offset;
    };
};

struct ch3rma_ring {
    /* Whoever serves holds `serving`: the target, or the origin while the target is away. */
    _Alignas(4 * CH3RMA_CACHE_LINE) _Atomic uint32_t serving;
    _Atomic uint32_t served;
    uint32_t memo;
    int32_t origin_process;
    _Alignas(4 * CH3RMA_CACHE_LINE) struct ch3rma_slot slots[CH3RMA_RING_SLOTS];
    char data[CH3RMA_RING_DATA_BYTES];
};

_Static_assert(sizeof(struct ch3rma_ring) % CH3RMA_FILE_ALIGNMENT == 0, "rings are mapped singly");

static inline struct ch3rma_slot *ch3rma_ring_slot(struct ch3rma_ring *ring, uint64_t number)
{
    return &ring->slots[number % CH3RMA_RING_SLOTS];
}

/* Counted from 1, so that a fresh ring holds no frame. */
static inline uint32_t ch3rma_ring_turn(uint64_t number)
{
    return (uint32_t)(number + 1) << CH3RMA_VERDICT_BITS;
}

static inline bool ch3rma_fits_slot(uint32_t request_bytes, uint32_t reply_bytes)
{
    return request_bytes + reply_bytes <= CH3RMA_SLOT_BODY_BYTES;
}

/* In `data` the reply starts on a line of its own. */
static inline uint32_t ch3rma_ring_reply_offset(uint32_t request_bytes)
{
    return (uint32_t)ch3rma_round_up(request_bytes, CH3RMA_CACHE_LINE);
}

static inline bool ch3rma_ring_has_frame(struct ch3rma_ring *ring)
{
    const uint32_t next = atomic_load_explicit(&ring->served, memory_order_relaxed);
    return atomic_load_explicit(&ch3rma_ring_slot(ring, next)->turn, memory_order_acquire) ==
           ch3rma_ring_turn(next);
}

static inline enum ch3rma_am_status ch3rma_ring_verdict(struct ch3rma_ring *ring, uint64_t number)
{
    const uint32_t turn =
        atomic_load_explicit(&ch3rma_ring_slot(ring, number)->turn, memory_order_acquire);
    return (enum ch3rma_am_status)(turn & ((1U << CH3RMA_VERDICT_BITS) - 1));
}

/* ---- The origin ---- */

/* Takes one of the neighbour's rings for good. */
ch3rma_status ch3rma_ring_claim(struct ch3rma_segment *neighbour, struct ch3rma_ring **ring);
void ch3rma_ring_unmap(struct ch3rma_ring *ring, uint32_t count);

/* Publishes a frame that was built in `data`, and points `frame` at where it now lies. */
void ch3rma_ring_publish(struct ch3rma_ring *ring, uint64_t number, struct ch3rma_am *frame);

/* Wakes the neighbour's agent. */
void ch3rma_doorbell_ring(struct ch3rma_porch *porch);

/* ---- The server ---- */

/* All the rings of this process's own segment. */
ch3rma_status ch3rma_ring_map_all(struct ch3rma_segment *own, struct ch3rma_ring **rings);

bool ch3rma_ring_begin_serving(struct ch3rma_ring *ring);
void ch3rma_ring_end_serving(struct ch3rma_ring *ring);

/* The frame that ch3rma_ring_has_frame saw; false if it lies outside the ring. */
bool ch3rma_ring_front(struct ch3rma_ring *ring, struct ch3rma_am *frame);
void ch3rma_ring_answer(struct ch3rma_ring *ring, enum ch3rma_am_status verdict);

/* Sleeps while the doorbell still reads `seen`. */
void ch3rma_doorbell_wait(struct ch3rma_porch *porch, uint32_t seen);

#endif
