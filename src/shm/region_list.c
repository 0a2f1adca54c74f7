#include "shm/region_list.h"

void ch3rma_region_list_set(struct ch3rma_region_list *list, int index, uint64_t start,
                            uint64_t size)
{
    list->version++;
    list->starts[index] = start;
    list->sizes[index] = size;
    list->version++;
}

bool ch3rma_region_list_covers(const struct ch3rma_region_list *list, uint64_t address,
                               uint64_t bytes)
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
