/* Active messages from one origin to one target on the same node. The ring lies in the target's
 * segment, at the origin's rank on the node.
 *
 * Each AM has a slot of one cache line, which comes back with the status. A small AM and its reply
 * fit in the slot, so they cost one line's trip each way; others lie in `data`. */
#ifndef CH3RMA_SHM_RING_H
#define CH3RMA_SHM_RING_H

#include "shm/segment.h"
#include "util/am.h"

enum {
    CH3RMA_RING_SLOTS = 64,
    CH3RMA_SLOT_BODY_BYTES = 56,
    CH3RMA_RING_DATA_BYTES = 4 * CH3RMA_FILE_ALIGNMENT - (CH3RMA_RING_SLOTS + 2) * 128,
    CH3RMA_AM_STATUS_BITS = 3,
};

/* Two lines apart, because processors fetch lines in pairs. */
struct ch3rma_slot {
    /* The AM's number and status. Each side stores it with release after writing the AM or the
     * reply, and the other loads it with acquire before reading them. */
    _Alignas(2 * CH3RMA_CACHE_LINE) _Atomic uint32_t sequence;
    uint16_t command_bytes;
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

static inline uint64_t ch3rma_ring_position(int index)
{
    return CH3RMA_FILE_ALIGNMENT + (uint64_t)index * sizeof(struct ch3rma_ring);
}

static inline struct ch3rma_slot *ch3rma_ring_slot(struct ch3rma_ring *ring, uint64_t number)
{
    return &ring->slots[number % CH3RMA_RING_SLOTS];
}

/* Counted from 1, so that a fresh ring holds no AM. */
static inline uint32_t ch3rma_ring_sequence(uint64_t number)
{
    return (uint32_t)(number + 1) << CH3RMA_AM_STATUS_BITS;
}

/* In `data`, commands and reply each take whole lines. */
static inline uint32_t ch3rma_ring_padded(uint32_t bytes)
{
    return (uint32_t)ch3rma_round_up(bytes, CH3RMA_CACHE_LINE);
}

/* Maps `count` rings from `first` on. */
ch3rma_status ch3rma_ring_map(const struct ch3rma_segment *segment, int first, int count,
                              struct ch3rma_ring **rings);
void ch3rma_ring_unmap(struct ch3rma_ring *rings, int count);

/* ---- The origin ---- */

/* Before its first AM: makes the target poll the ring. */
void ch3rma_ring_activate(struct ch3rma_segment_header *target, struct ch3rma_ring *ring,
                          int index);

/* Posts an AM that was built in `data`, and points `am` at where it and its reply now lie. */
void ch3rma_ring_post(struct ch3rma_ring *ring, uint64_t number, struct ch3rma_am *am);

static inline enum ch3rma_am_status ch3rma_ring_status(struct ch3rma_ring *ring, uint64_t number)
{
    const uint32_t sequence =
        atomic_load_explicit(&ch3rma_ring_slot(ring, number)->sequence, memory_order_acquire);
    return (enum ch3rma_am_status)(sequence & ((1U << CH3RMA_AM_STATUS_BITS) - 1));
}

/* Wakes the target's agent thread. */
void ch3rma_doorbell_ring(struct ch3rma_segment_header *target);

/* ---- Whoever serves ---- */

static inline bool ch3rma_ring_has_am(struct ch3rma_ring *ring)
{
    const uint32_t next = atomic_load_explicit(&ring->served, memory_order_relaxed);
    return atomic_load_explicit(&ch3rma_ring_slot(ring, next)->sequence, memory_order_acquire) ==
           ch3rma_ring_sequence(next);
}

bool ch3rma_ring_begin_serving(struct ch3rma_ring *ring);
void ch3rma_ring_end_serving(struct ch3rma_ring *ring);

/* The AM that ch3rma_ring_has_am saw; false if it lies outside the ring. */
bool ch3rma_ring_front(struct ch3rma_ring *ring, struct ch3rma_am *am);
void ch3rma_ring_reply(struct ch3rma_ring *ring, enum ch3rma_am_status status);

/* Sleeps while the doorbell still reads `seen`. */
void ch3rma_doorbell_wait(struct ch3rma_segment_header *own, uint32_t seen);

#endif
