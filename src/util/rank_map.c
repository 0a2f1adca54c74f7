#include "util/rank_map.h"

#include <stdbool.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 8 };

static bool grow(struct ch3rma_rank_map *map)
{
    struct ch3rma_rank_map grown = {
        .capacity = map->capacity == 0 ? FIRST_CAPACITY : 2 * map->capacity, .count = map->count};
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (grown.entries == NULL)
        return false;
    for (uint32_t k = 0; k < map->capacity; k++)
        if (map->entries[k].record != NULL)
            *ch3rma_rank_map_probe(&grown, map->entries[k].rank) = map->entries[k];
    free(map->entries);
    *map = grown;
    return true;
}

void *ch3rma_rank_map_add(struct ch3rma_rank_map *map, int rank, size_t bytes)
{
    void *record = 2 * map->count < map->capacity || grow(map) ? calloc(1, bytes) : NULL;
    if (record != NULL) {
        *ch3rma_rank_map_probe(map, rank) = (struct ch3rma_rank_entry){record, rank};
        map->count++;
    }
    return record;
}

void ch3rma_rank_map_free(struct ch3rma_rank_map *map)
{
    for (uint32_t k = 0; k < map->capacity; k++)
        free(map->entries[k].record);
    free(map->entries);
    *map = (struct ch3rma_rank_map){0};
}
