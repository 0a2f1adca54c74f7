#include "gen2/bounce.h"

#include <stdlib.h>

enum { SMALL = 128, MEDIUM = 2048, EMPTY_COUNT = 8, SMALL_COUNT = 16, MEDIUM_COUNT = 4 };

_Static_assert((SMALL_COUNT * SMALL) + (MEDIUM_COUNT * MEDIUM) + CH3RMA_BOUNCE_MAX_BYTES ==
                   CH3RMA_BOUNCE_UNIT_BYTES,
               "a unit is the sum of its buffers");

static const struct {
    uint32_t capacity;
    uint32_t per_unit;
} sizes[CH3RMA_BOUNCE_SIZES] = {
    {0, EMPTY_COUNT}, {SMALL, SMALL_COUNT}, {MEDIUM, MEDIUM_COUNT}, {CH3RMA_BOUNCE_MAX_BYTES, 1}};

ch3rma_status ch3rma_bounce_pool_open(struct ch3rma_bounce_pool *pool, size_t units)
{
    pool->all = calloc(units * (EMPTY_COUNT + SMALL_COUNT + MEDIUM_COUNT + 1), sizeof *pool->all);
    if (pool->all == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the bounce pool");
    const ch3rma_status status =
        ch3rma_mr_alloc(&pool->mr, units * CH3RMA_BOUNCE_UNIT_BYTES, CH3RMA_ACCESS_LOCAL);
    if (status != CH3RMA_OK)
        return status;

    struct ch3rma_bounce *bounce = pool->all;
    char *data = pool->mr.start;
    for (uint32_t size = 0; size < CH3RMA_BOUNCE_SIZES; size++) {
        for (size_t i = 0; i < units * sizes[size].per_unit; i++) {
            *bounce = (struct ch3rma_bounce){
                .data = data, .capacity = sizes[size].capacity, .size_class = size};
            ch3rma_bounce_put(pool, bounce++);
            data += sizes[size].capacity;
        }
    }
    return CH3RMA_OK;
}

ch3rma_status ch3rma_bounce_pool_open_holders(struct ch3rma_bounce_pool *pool, size_t count)
{
    pool->all = calloc(count, sizeof *pool->all);
    if (pool->all == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the bounce pool");
    for (size_t i = 0; i < count; i++)
        ch3rma_bounce_put(pool, &pool->all[i]);
    return CH3RMA_OK;
}

void ch3rma_bounce_pool_close(struct ch3rma_bounce_pool *pool)
{
    ch3rma_mr_free(&pool->mr);
    free(pool->all);
    *pool = (struct ch3rma_bounce_pool){0};
}

struct ch3rma_bounce *ch3rma_bounce_get(struct ch3rma_bounce_pool *pool, size_t bytes)
{
    for (size_t size = 0; size < CH3RMA_BOUNCE_SIZES; size++) {
        struct ch3rma_bounce *bounce = pool->free[size];
        if (bounce != NULL && sizes[size].capacity >= bytes) {
            pool->free[size] = bounce->next;
            return bounce;
        }
    }
    return NULL;
}

void ch3rma_bounce_put(struct ch3rma_bounce_pool *pool, struct ch3rma_bounce *bounce)
{
    if (bounce->pin != NULL)
        ch3rma_dreg_release(bounce->pin);
    bounce->pin = NULL;
    bounce->copy_to = NULL;
    bounce->next = pool->free[bounce->size_class];
    pool->free[bounce->size_class] = bounce;
}
