#include "gen2/pool.h"

#include <stdlib.h>

enum { SMALL = 128, MEDIUM = 2048, BARE_COUNT = 8, SMALL_COUNT = 16, MEDIUM_COUNT = 4 };

_Static_assert(SMALL_COUNT *SMALL + MEDIUM_COUNT * MEDIUM + CH3RMA_CELL_BYTES ==
                   CH3RMA_POOL_UNIT_BYTES,
               "a unit is the sum of its cells");

static const struct {
    uint32_t capacity;
    uint32_t per_unit;
} sizes[CH3RMA_LOAN_SIZES] = {
    {0, BARE_COUNT}, {SMALL, SMALL_COUNT}, {MEDIUM, MEDIUM_COUNT}, {CH3RMA_CELL_BYTES, 1}};

ch3rma_status ch3rma_pool_open(struct ch3rma_pool *pool, size_t units)
{
    pool->loans =
        calloc(units * (BARE_COUNT + SMALL_COUNT + MEDIUM_COUNT + 1), sizeof *pool->loans);
    if (pool->loans == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the bounce pool");
    const ch3rma_status status =
        ch3rma_net_region_open(&pool->region, units * CH3RMA_POOL_UNIT_BYTES, CH3RMA_ACCESS_LOCAL);
    if (status != CH3RMA_OK)
        return status;

    struct ch3rma_loan *loan = pool->loans;
    char *cell = pool->region.start;
    for (uint32_t size = 0; size < CH3RMA_LOAN_SIZES; size++) {
        for (size_t i = 0; i < units * sizes[size].per_unit; i++) {
            *loan = (struct ch3rma_loan){
                .cell = cell, .capacity = sizes[size].capacity, .size_class = size};
            ch3rma_pool_take_back(pool, loan++);
            cell += sizes[size].capacity;
        }
    }
    return CH3RMA_OK;
}

void ch3rma_pool_close(struct ch3rma_pool *pool)
{
    ch3rma_net_region_close(&pool->region);
    free(pool->loans);
    *pool = (struct ch3rma_pool){0};
}

struct ch3rma_loan *ch3rma_pool_lend(struct ch3rma_pool *pool, size_t bytes)
{
    for (size_t size = 0; size < CH3RMA_LOAN_SIZES; size++) {
        struct ch3rma_loan *loan = pool->spare[size];
        if (loan != NULL && sizes[size].capacity >= bytes) {
            pool->spare[size] = loan->next;
            return loan;
        }
    }
    return NULL;
}

void ch3rma_pool_take_back(struct ch3rma_pool *pool, struct ch3rma_loan *loan)
{
    if (loan->pin != NULL)
        ch3rma_dreg_release(loan->pin);
    loan->pin = NULL;
    loan->copy_to = NULL;
    loan->next = pool->spare[loan->size_class];
    pool->spare[loan->size_class] = loan;
}
