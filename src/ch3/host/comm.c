/* The host's communicators, groups and collectives, for the engine. */
#include "ch3/host/error.h"
#include "ch3/host/process.h"

#include <limits.h>

DIVERT(MPIDI_CH3I_Comm_destroy_hook);

int OURS(MPIDI_CH3I_Comm_destroy_hook)(host_comm *comm)
{
    ch3rma_comm_forget((struct ch3rma_host_comm *)comm);
    return STOCK(MPIDI_CH3I_Comm_destroy_hook)(comm);
}

const char *ch3rma_host_comm_obstacle(struct ch3rma_host_comm *comm)
{
    host_comm *members = (host_comm *)comm;
    for (int rank = 0; rank < members->local_size; rank++)
        if (host_comm_process(members, rank) >= (uint64_t)host_world_size())
            return "the communicator joins several jobs";
    return ch3rma_process_start();
}

static host_group *find_group(MPI_Group handle)
{
    host_group *group = NULL;
    if (HANDLE_GET_MPI_KIND(handle) == HOST_GROUP_KIND &&
        HANDLE_GET_KIND(handle) != HANDLE_KIND_INVALID)
        HOST_GET_GROUP(handle, group);
    return group;
}

int ch3rma_host_group_size(MPI_Group group)
{
    const host_group *found = find_group(group);
    return found ? found->size : -1;
}

void ch3rma_host_group_members(MPI_Group group, int *job_ranks)
{
    host_group *found = find_group(group);
    for (int member = 0; member < found->size; member++) {
        const uint64_t process = host_group_process(found, member);
        job_ranks[member] = process < (uint64_t)host_world_size() ? (int)process : -1;
    }
}

static ch3rma_status checked(int error)
{
    return error ? ch3rma_error_from_host(error, "run a collective") : CH3RMA_OK;
}

static ch3rma_status too_large(size_t bytes)
{
    return CH3RMA_FAIL(CH3RMA_ERR_COUNT, "%zu bytes are too many for one collective", bytes);
}

ch3rma_status ch3rma_host_allgather(struct ch3rma_host_comm *comm, const void *mine, void *all,
                                    size_t bytes_each)
{
    if (bytes_each > INT_MAX)
        return too_large(bytes_each);
    MPI_Datatype byte = host_inner_type(MPI_BYTE);
    int count = (int)bytes_each;
    return checked(
        HOST_COLLECTIVE(Allgather, mine, count, byte, all, count, byte, (host_comm *)comm));
}

ch3rma_status ch3rma_host_broadcast(struct ch3rma_host_comm *comm, void *data, size_t bytes,
                                    int root)
{
    if (bytes > INT_MAX)
        return too_large(bytes);
    return checked(HOST_COLLECTIVE(Bcast, data, (int)bytes, host_inner_type(MPI_BYTE), root,
                                   (host_comm *)comm));
}

ch3rma_status ch3rma_host_maximum(struct ch3rma_host_comm *comm, int64_t *values, size_t count)
{
    if (count > INT_MAX)
        return too_large(count * sizeof *values);
    return checked(HOST_COLLECTIVE(Allreduce, MPI_IN_PLACE, values, (int)count,
                                   host_inner_type(MPI_INT64_T), MPI_MAX, (host_comm *)comm));
}

/* The root's side of a gather. */
struct collection {
    int64_t *sizes;
    host_collective_count *counts;
    host_collective_count *offsets;
    char *data;
    size_t bytes;
};

/* Only the root allocates, and the others must not wait for a root that has given up. */
static ch3rma_status agree_on_room(struct ch3rma_host_comm *comm, bool has_room)
{
    bool all_have_room = has_room;
    ch3rma_status status = ch3rma_host_broadcast(comm, &all_have_room, sizeof all_have_room, 0);
    if (!status && !(has_room && all_have_room))
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "rank 0 has no room for what it gathers");
    return status;
}

static bool allocate_tables(struct collection *collection, size_t ranks)
{
    collection->sizes = calloc(ranks, sizeof *collection->sizes);
    collection->counts = calloc(ranks, sizeof *collection->counts);
    collection->offsets = calloc(ranks, sizeof *collection->offsets);
    return collection->sizes && collection->counts && collection->offsets;
}

static bool allocate_data(struct collection *collection, size_t ranks)
{
    for (size_t rank = 0; rank < ranks; rank++) {
        if ((size_t)collection->sizes[rank] > INT_MAX - collection->bytes)
            return false;
        collection->offsets[rank] = (host_collective_count)collection->bytes;
        collection->counts[rank] = (host_collective_count)collection->sizes[rank];
        collection->bytes += (size_t)collection->sizes[rank];
    }
    collection->data = malloc(collection->bytes + 1);
    return collection->data != NULL;
}

static ch3rma_status collect(struct ch3rma_host_comm *comm, const void *mine, int64_t bytes,
                             struct collection *into)
{
    host_comm *host = (host_comm *)comm;
    bool root = host->rank == 0;
    size_t ranks = (size_t)host->local_size;
    MPI_Datatype byte = host_inner_type(MPI_BYTE);
    ch3rma_status status = agree_on_room(comm, !root || allocate_tables(into, ranks));
    if (status)
        return status;
    status = checked(HOST_COLLECTIVE(Gather, &bytes, sizeof bytes, byte, into->sizes, sizeof bytes,
                                     byte, 0, host));
    if (status)
        return status;
    status = agree_on_room(comm, !root || allocate_data(into, ranks));
    if (status)
        return status;
    return checked(HOST_COLLECTIVE(Gatherv, mine, (int)bytes, byte, into->data, into->counts,
                                   into->offsets, byte, 0, host));
}

ch3rma_status ch3rma_host_gather(struct ch3rma_host_comm *comm, const void *mine, size_t bytes,
                                 void **all, size_t *all_bytes)
{
    struct collection collection = {0};
    ch3rma_status status = collect(comm, mine, (int64_t)bytes, &collection);
    free(collection.sizes);
    free(collection.counts);
    free(collection.offsets);
    if (status) {
        free(collection.data);
        return status;
    }
    *all = collection.data;
    *all_bytes = collection.bytes;
    return CH3RMA_OK;
}
