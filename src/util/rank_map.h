/* A hash table of records by rank, which only grows. Records never move. libc's hsearch has strings
 * for keys and a fixed size, and every operation on another node looks here. Start with all zero.
 */
#ifndef CH3RMA_UTIL_RANK_MAP_H
#define CH3RMA_UTIL_RANK_MAP_H

#include <stddef.h>
#include <stdint.h>

struct ch3rma_rank_entry {
    void *record; /* NULL if the entry is vacant */
    int rank;
};

struct ch3rma_rank_map {
    struct ch3rma_rank_entry *entries; /* at most half are taken */
    uint32_t capacity;                 /* a power of two, or 0 */
    uint32_t count;
};

/* The rank's entry, or the vacant one that it would take. The map must have a capacity. */
static inline struct ch3rma_rank_entry *ch3rma_rank_map_probe(const struct ch3rma_rank_map *map,
                                                              int rank)
{
    const uint32_t scattered = (uint32_t)rank * UINT32_C(0x9e3779b1);
    uint32_t index = (uint32_t)((uint64_t)scattered * map->capacity >> 32);
    while (map->entries[index].record != NULL && map->entries[index].rank != rank)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static inline void *ch3rma_rank_map_find(const struct ch3rma_rank_map *map, int rank)
{
    return map->count == 0 ? NULL : ch3rma_rank_map_probe(map, rank)->record;
}

/* Adds a record of zeros for a rank that has none. NULL if there is no memory. */
void *ch3rma_rank_map_add(struct ch3rma_rank_map *map, int rank, size_t bytes);

/* Frees the records too. */
void ch3rma_rank_map_free(struct ch3rma_rank_map *map);

#endif
