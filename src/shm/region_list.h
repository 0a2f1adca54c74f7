/* The largest of a dynamic window's regions, in shared memory, so that neighbours can check an
 * address while the owner is away. Only the owner writes it. */
#ifndef CH3RMA_SHM_REGION_LIST_H
#define CH3RMA_SHM_REGION_LIST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CH3RMA_LISTED_REGIONS = 7 };

/* A sequence lock guards it. */
struct ch3rma_region_list {
    _Atomic uint64_t version; /* odd while the owner changes the list */
    _Atomic uint64_t starts[CH3RMA_LISTED_REGIONS];
    _Atomic uint64_t sizes[CH3RMA_LISTED_REGIONS]; /* 0 in a vacant entry */
};

void ch3rma_region_list_set(struct ch3rma_region_list *list, int index, uint64_t start,
                            uint64_t size);

/* False only means: ask the owner's agent. */
static inline bool ch3rma_region_list_covers(const struct ch3rma_region_list *list,
                                             uint64_t address, uint64_t bytes)
{
    const uint64_t version = list->version;
    for (int k = 0; k < CH3RMA_LISTED_REGIONS; k++) {
        const uint64_t within = address - list->starts[k];
        const uint64_t size = list->sizes[k];
        if (within < size && bytes <= size - within)
            return version % 2 == 0 && list->version == version;
    }
    return false;
}

/* If not, the window has no other regions. */
bool ch3rma_region_list_is_full(const struct ch3rma_region_list *list);

#endif
