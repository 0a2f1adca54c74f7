#include "pmpi/handle_map.h"

#include <stdlib.h>

enum { FIRST_BUCKETS = 64 };

/* Appending keeps entries with one handle in their order. */
static void grow(struct ch3rma_handle_map *map)
{
    struct ch3rma_handle_map grown = *map;
    grown.bucket_count = map->bucket_count == 0 ? FIRST_BUCKETS : 2 * map->bucket_count;
    grown.buckets = calloc(grown.bucket_count, sizeof(void *));
    if (grown.buckets == NULL)
        return;
    for (size_t k = 0; k < map->bucket_count; k++) {
        for (struct ch3rma_map_entry *entry; (entry = map->buckets[k]) != NULL;) {
            struct ch3rma_map_entry **end = ch3rma_map_bucket(&grown, entry->handle);
            while (*end != NULL)
                end = &(*end)->next;
            map->buckets[k] = entry->next;
            entry->next = NULL;
            *end = entry;
        }
    }
    free(map->buckets);
    *map = grown;
}

bool ch3rma_map_add(struct ch3rma_handle_map *map, struct ch3rma_map_entry *entry, uintptr_t handle)
{
    if (map->count >= map->bucket_count)
        grow(map);
    if (map->bucket_count == 0)
        return false;
    struct ch3rma_map_entry **bucket = ch3rma_map_bucket(map, handle);
    *entry = (struct ch3rma_map_entry){*bucket, handle};
    *bucket = entry;
    map->count++;
    return true;
}

void ch3rma_map_remove(struct ch3rma_handle_map *map, struct ch3rma_map_entry *entry)
{
    struct ch3rma_map_entry **link = ch3rma_map_bucket(map, entry->handle);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    map->count--;
}

void ch3rma_map_clear(struct ch3rma_handle_map *map, void (*release)(void *entry))
{
    for (size_t k = 0; k < map->bucket_count; k++) {
        for (struct ch3rma_map_entry *entry; (entry = map->buckets[k]) != NULL;) {
            map->buckets[k] = entry->next;
            release(entry);
        }
    }
    free(map->buckets);
    *map = (struct ch3rma_handle_map){0};
}
