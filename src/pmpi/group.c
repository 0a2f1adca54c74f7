/* The members of the groups of MPI_Win_post and MPI_Win_start. Open MPI translates each rank by a
 * search of the whole job, so they are kept until the group is freed. */
#include "pmpi/comm.h"
#include "pmpi/handle_map.h"

#include <stdlib.h>

struct group {
    struct ch3rma_map_entry entry;
    int size;
    int job_ranks[];
};

static struct ch3rma_handle_map groups; /* under the host lock */

static bool translate(MPI_Group handle, struct group *group)
{
    int *ranks = calloc((size_t)group->size + 1, sizeof *ranks);
    if (ranks == NULL)
        return false;
    for (int member = 0; member < group->size; member++)
        ranks[member] = member;
    const int error = PMPI_Group_translate_ranks(handle, group->size, ranks,
                                                 ch3rma_process.world_group, group->job_ranks);
    free(ranks);
    return error == MPI_SUCCESS; /* MPI_UNDEFINED, for a stranger, is negative */
}

int ch3rma_host_group_size(MPI_Group group)
{
    struct group *found = ch3rma_map_find(&groups, CH3RMA_HANDLE_BITS(group));
    int size = 0;
    if (found != NULL)
        return found->size;
    if (group == MPI_GROUP_NULL || PMPI_Group_size(group, &size) != MPI_SUCCESS)
        return -1;
    found = malloc(sizeof *found + (size_t)size * sizeof *found->job_ranks);
    if (found == NULL)
        return -1;
    found->size = size;
    if (translate(group, found) &&
        ch3rma_map_add(&groups, &found->entry, CH3RMA_HANDLE_BITS(group)))
        return size;
    free(found);
    return -1;
}

void ch3rma_host_group_members(MPI_Group group, int *job_ranks)
{
    const struct group *found = ch3rma_map_find(&groups, CH3RMA_HANDLE_BITS(group));
    for (int member = 0; member < found->size; member++)
        job_ranks[member] = found->job_ranks[member];
}

CH3RMA_ENTRY int MPI_Group_free(MPI_Group *group)
{
    if (group != NULL && ch3rma_process.running) {
        ch3rma_host_lock();
        struct group *found = ch3rma_map_find(&groups, CH3RMA_HANDLE_BITS(*group));
        if (found != NULL)
            ch3rma_map_remove(&groups, &found->entry);
        ch3rma_host_unlock();
        free(found);
    }
    return ch3rma_next.Group_free(group);
}

void ch3rma_groups_stop(void)
{
    ch3rma_map_clear(&groups, free);
}
