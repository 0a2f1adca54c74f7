/* A hash table from the host's handles to what the adapter keeps for them. */
#ifndef CH3RMA_PMPI_HANDLE_MAP_H
#define CH3RMA_PMPI_HANDLE_MAP_H

#include "mpi/abi.h"

#include <stdbool.h>

/* The first member of whatever is kept. */
struct ch3rma_map_entry {
    struct ch3rma_map_entry *next;
    uintptr_t handle;
};

/* Starts as zeros. */
struct ch3rma_handle_map {
    struct ch3rma_map_entry **buckets;
    size_t bucket_count; /* a power of two, or 0 */
    size_t count;
};

static inline struct ch3rma_map_entry **ch3rma_map_bucket(const struct ch3rma_handle_map *map,
                                                          uintptr_t handle)
{
    return &map->buckets[(handle * CH3RMA_HASH_MULTIPLIER >> 32) & (map->bucket_count - 1)];
}

/* The latest that was added with this handle, or NULL. */
static inline void *ch3rma_map_find(const struct ch3rma_handle_map *map, uintptr_t handle)
{
    struct ch3rma_map_entry *entry = map->count != 0 ? *ch3rma_map_bucket(map, handle) : NULL;
    while (entry != NULL && entry->handle != handle)
        entry = entry->next;
    return entry;
}

/* False if there is no memory. */
bool ch3rma_map_add(struct ch3rma_handle_map *map, struct ch3rma_map_entry *entry,
                    uintptr_t handle);
void ch3rma_map_remove(struct ch3rma_handle_map *map, struct ch3rma_map_entry *entry);
void ch3rma_map_clear(struct ch3rma_handle_map *map, void (*release)(void *entry));

#endif
