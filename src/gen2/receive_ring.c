#include "gen2/receive_ring.h"

#include "gen2/rail.h"
#include "gen2/wire.h"
#include "util/bytes.h"
#include "util/clock.h"

#include <stdlib.h>

enum {
    AM_BYTES = CH3RMA_WIRE_ALIGNMENT + CH3RMA_NET_AM_BYTES,
    /* One AM is being filled, one travels and one is applied. With little to pin, two must do. */
    AMS_PER_RING = 3,
    FEWEST_AMS_FOR_THAT = 16,
    LIMIT_SHARE = 4,
};

#define PAUSE_AFTER_FAILURE CH3RMA_SECOND

struct chunk {
    struct chunk *next;
    struct ch3rma_mr mr;
    struct ch3rma_receive_ring rings[];
};

/* Registering under the agent's lock would hold up every AM, so the agent only asks. */
enum growth { NOT_ASKED, ASKED, UNDER_WAY, DONE };

static struct {
    uint32_t ring_bytes, rings_per_chunk, limit; /* constant while open */

    _Atomic enum growth growth;
    struct chunk *grown; /* written while UNDER_WAY, and read when DONE; NULL if that failed */

    /* Guarded by the agent's lock. */
    struct chunk *chunks;
    struct ch3rma_receive_ring *free;
    uint32_t count;
    uint64_t may_ask_at;
} rings;

static ch3rma_status make_chunk(void)
{
    struct chunk *chunk = calloc(1, sizeof *chunk + rings.rings_per_chunk * sizeof *chunk->rings);
    if (chunk == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of receive rings");
    const ch3rma_status status = ch3rma_mr_alloc(
        &chunk->mr, (size_t)rings.rings_per_chunk * rings.ring_bytes, CH3RMA_ACCESS_REMOTE);
    if (status == CH3RMA_OK) {
        rings.grown = chunk;
    } else {
        ch3rma_mr_free(&chunk->mr);
        free(chunk);
    }
    return status;
}

static void adopt_chunk(void)
{
    struct chunk *chunk = rings.grown;
    rings.grown = NULL;
    rings.growth = NOT_ASKED;
    if (chunk == NULL) {
        rings.may_ask_at = ch3rma_now() + PAUSE_AFTER_FAILURE;
        return;
    }
    chunk->next = rings.chunks;
    rings.chunks = chunk;
    rings.count += rings.rings_per_chunk;
    for (size_t i = 0; i < rings.rings_per_chunk; i++) {
        chunk->rings[i] =
            (struct ch3rma_receive_ring){.start = chunk->mr.start + i * rings.ring_bytes,
                                         .bytes = rings.ring_bytes,
                                         .rkey = chunk->mr.rkey};
        ch3rma_receive_ring_put(&chunk->rings[i]);
    }
}

ch3rma_status ch3rma_receive_rings_open(size_t ams, uint32_t limit)
{
    const uint32_t ams_per_ring = ams >= FEWEST_AMS_FOR_THAT ? AMS_PER_RING : AMS_PER_RING - 1;
    rings.ring_bytes = ams_per_ring * AM_BYTES;
    rings.rings_per_chunk = (uint32_t)(ams / ams_per_ring);
    rings.limit =
        (uint32_t)ch3rma_min(limit, ch3rma_rails_pin_limit() / LIMIT_SHARE / rings.ring_bytes);
    rings.may_ask_at = 0;
    const ch3rma_status status = make_chunk();
    adopt_chunk();
    return status;
}

void ch3rma_receive_rings_close(void)
{
    adopt_chunk();
    while (rings.chunks != NULL) {
        struct chunk *chunk = rings.chunks;
        rings.chunks = chunk->next;
        ch3rma_mr_free(&chunk->mr);
        free(chunk);
    }
    rings.free = NULL;
    rings.count = 0;
}

struct ch3rma_receive_ring *ch3rma_receive_ring_get(void)
{
    if (rings.growth == DONE)
        adopt_chunk();
    struct ch3rma_receive_ring *ring = rings.free;
    if (ring != NULL)
        rings.free = ring->next_free;
    else if (rings.growth == NOT_ASKED && rings.count < rings.limit &&
             ch3rma_now() >= rings.may_ask_at)
        rings.growth = ASKED;
    return ring;
}

void ch3rma_receive_ring_put(struct ch3rma_receive_ring *ring)
{
    ring->next_free = rings.free;
    rings.free = ring;
}

bool ch3rma_receive_rings_are_coming(void)
{
    return rings.growth != NOT_ASKED;
}

void ch3rma_receive_rings_grow(void)
{
    enum growth asked = ASKED;
    if (rings.growth != ASKED || !atomic_compare_exchange_strong(&rings.growth, &asked, UNDER_WAY))
        return;
    (void)make_chunk(); /* without it, an open connection has to make room */
    rings.growth = DONE;
}
