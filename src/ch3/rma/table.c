#include "ch3/rma/table.h"

#include <stdlib.h>

struct ch3rma_table_head {
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint32_t readers;
    struct ch3rma_block *block; /* the pointers mean something to the owner only */
    struct ch3rma_table_head *next_released;
};

static struct ch3rma_table_head *released;

ch3rma_status ch3rma_table_create(uint64_t bytes, struct ch3rma_table *table, uint64_t *offset)
{
    struct ch3rma_block *block = NULL;
    ch3rma_tables_sweep(false);
    const ch3rma_status status = ch3rma_arena_allocate(sizeof *table->head + bytes, 0, &block);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_table_head *head = (void *)block->start;
    atomic_store(&head->readers, 0);
    head->block = block;
    *table = (struct ch3rma_table){.rows = head + 1, .head = head, .owned = true};
    *offset = block->offset;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_table_join(struct ch3rma_segment *owner, uint64_t offset,
                                struct ch3rma_table *table)
{
    char *memory = NULL;
    const ch3rma_status status = ch3rma_segment_locate(owner, offset, &memory);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_table_head *head = (void *)memory;
    atomic_fetch_add(&head->readers, 1);
    *table = (struct ch3rma_table){.rows = head + 1, .head = head};
    return CH3RMA_OK;
}

void ch3rma_table_release(struct ch3rma_table *table)
{
    if (table->owned) {
        table->head->next_released = released;
        released = table->head;
        ch3rma_tables_sweep(false);
    } else if (table->head != NULL) {
        atomic_fetch_sub(&table->head->readers, 1);
    }
    *table = (struct ch3rma_table){0};
}

void ch3rma_tables_sweep(bool ending)
{
    for (struct ch3rma_table_head **place = &released; *place != NULL;) {
        struct ch3rma_table_head *head = *place;
        const bool in_use = atomic_load(&head->readers) != 0;
        if (in_use && !ending) {
            place = &head->next_released;
            continue;
        }
        *place = head->next_released;
        if (in_use)
            free(head->block); /* the memory lasts as long as a reader maps it */
        else
            ch3rma_arena_free(head->block);
    }
}
