#include "shm/region_list.h"

void ch3rma_region_list_set(struct ch3rma_region_list *list, int index, uint64_t start,
                            uint64_t size)
{
    list->version++;
    list->starts[index] = start;
    list->sizes[index] = size;
    list->version++;
}

bool ch3rma_region_list_is_full(const struct ch3rma_region_list *list)
{
    for (int k = 0; k < CH3RMA_LISTED_REGIONS; k++)
        if (list->sizes[k] == 0)
            return false;
    return true;
}
