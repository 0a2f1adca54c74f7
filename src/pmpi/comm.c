#include "pmpi/comm.h"

#include "pmpi/error.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The attribute only tells us of the communicator's end. MPICH cannot be asked for one while it is
 * deleting that communicator's, which is when libraries make their last calls on it. */
static int attribute_key = MPI_KEYVAL_INVALID;
static struct ch3rma_handle_map comms; /* under the host lock */
static atomic_bool may_join_jobs, has_serving_barriers;

static struct ch3rma_host_comm *find(MPI_Comm handle)
{
    ch3rma_enter();
    struct ch3rma_host_comm *comm = ch3rma_map_find(&comms, CH3RMA_HANDLE_BITS(handle));
    (void)ch3rma_leave(CH3RMA_OK);
    return comm;
}

static int forget(MPI_Comm handle, int key, void *value, void *state)
{
    (void)handle, (void)key, (void)state;
    struct ch3rma_host_comm *comm = value;
    ch3rma_host_lock();
    ch3rma_comm_forget(comm);
    ch3rma_map_remove(&comms, &comm->entry);
    ch3rma_host_unlock();
    free(comm);
    return MPI_SUCCESS;
}

int ch3rma_comms_start(void)
{
    return PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &attribute_key, NULL);
}

int ch3rma_comms_stop(void)
{
    has_serving_barriers = false;
    return PMPI_Comm_free_keyval(&attribute_key);
}

/* ---- Several jobs. Comparing groups can take quadratic time, so it is done only once one of the
 * calls has been made that could join two. ---- */

CH3RMA_ENTRY int MPI_Intercomm_merge(MPI_Comm both, int high, MPI_Comm *merged)
{
    may_join_jobs = true;
    return ch3rma_next.Intercomm_merge(both, high, merged);
}

#ifdef MPI_SESSION_NULL
CH3RMA_ENTRY int MPI_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                                            MPI_Errhandler handler, MPI_Comm *comm)
{
    may_join_jobs = true;
    return ch3rma_next.Comm_create_from_group(group, tag, info, handler, comm);
}
#endif

static int find_strangers(struct ch3rma_host_comm *comm)
{
    MPI_Group members = MPI_GROUP_NULL;
    MPI_Group strangers = MPI_GROUP_EMPTY;
    int error = PMPI_Comm_group(comm->handle, &members);
    if (error)
        return error;
    error = PMPI_Group_difference(members, ch3rma_process.world_group, &strangers);
    comm->joins_jobs = strangers != MPI_GROUP_EMPTY;
    if (!error && comm->joins_jobs)
        error = ch3rma_next.Group_free(&strangers);
    return error ? error : ch3rma_next.Group_free(&members);
}

static struct ch3rma_host_comm *add(struct ch3rma_host_comm known)
{
    struct ch3rma_host_comm *comm = malloc(sizeof *comm);
    if (comm == NULL)
        return NULL;
    *comm = known;
    ch3rma_host_lock();
    const bool added = ch3rma_map_add(&comms, &comm->entry, CH3RMA_HANDLE_BITS(comm->handle));
    ch3rma_host_unlock();
    if (added)
        return comm;
    free(comm);
    return NULL;
}

int ch3rma_comm_look_up(MPI_Comm handle, struct ch3rma_host_comm **comm)
{
    struct ch3rma_host_comm known = {.handle = handle};
    if ((*comm = find(handle)) != NULL)
        return MPI_SUCCESS;
    int error = may_join_jobs ? find_strangers(&known) : MPI_SUCCESS;
    if (error)
        return error;
    if ((*comm = add(known)) == NULL) {
        ch3rma_explain("no memory for a communicator's record");
        return ch3rma_raise_on_comm(handle, MPI_ERR_NO_MEM, "a window's constructor");
    }
    error = PMPI_Comm_set_attr(handle, attribute_key, *comm);
    if (error)
        (void)forget(handle, attribute_key, *comm, NULL);
    return error;
}

/* Another job need not have the engine, so window.c turns those away before any collective. */
const char *ch3rma_host_comm_obstacle(struct ch3rma_host_comm *comm)
{
    (void)comm;
    return NULL;
}

/* ---- A barrier is where a passive target usually waits. Its agent's thread would serve it too,
 * but takes microseconds to wake, and shares no pages. ---- */

void ch3rma_comm_serve_in_barrier(struct ch3rma_host_comm *comm)
{
    comm->serves_in_barrier = true;
    has_serving_barriers = true;
}

CH3RMA_ENTRY int MPI_Barrier(MPI_Comm comm)
{
    const struct ch3rma_host_comm *known = has_serving_barriers ? find(comm) : NULL;
    if (known == NULL || !known->serves_in_barrier)
        return ch3rma_next.Barrier(comm);
    MPI_Request request = MPI_REQUEST_NULL;
    const int error = PMPI_Ibarrier(comm, &request);
    return error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* ---- Collectives, on the program's own communicator: they come inside a collective call on it.
 * ---- */

/* Follows ch3rma_host_unlock and a collective. */
static ch3rma_status return_from_host(int error)
{
    ch3rma_host_lock();
    return ch3rma_host_status(error, "run a collective");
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
    const int count = (int)bytes_each;
    ch3rma_host_unlock();
    return return_from_host(
        PMPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, comm->handle));
}

ch3rma_status ch3rma_host_broadcast(struct ch3rma_host_comm *comm, void *data, size_t bytes,
                                    int root)
{
    if (bytes > INT_MAX)
        return too_large(bytes);
    ch3rma_host_unlock();
    return return_from_host(PMPI_Bcast(data, (int)bytes, MPI_BYTE, root, comm->handle));
}

ch3rma_status ch3rma_host_maximum(struct ch3rma_host_comm *comm, int64_t *values, size_t count)
{
    if (count > INT_MAX)
        return too_large(count * sizeof *values);
    ch3rma_host_unlock();
    return return_from_host(
        PMPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_INT64_T, MPI_MAX, comm->handle));
}

/* `counts` has room for the offsets too, and is NULL but at the root. */
static int gather_into(MPI_Comm comm, const void *mine, int bytes, void *all, int *counts,
                       int ranks)
{
    const int error = PMPI_Gather(&bytes, 1, MPI_INT, counts, 1, MPI_INT, 0, comm);
    int *offsets = counts != NULL ? counts + ranks : NULL;
    for (int rank = 1; offsets != NULL && rank < ranks; rank++)
        offsets[rank] = offsets[rank - 1] + counts[rank - 1];
    return error ? error
                 : PMPI_Gatherv(mine, bytes, MPI_BYTE, all, counts, offsets, MPI_BYTE, 0, comm);
}

/* Only the report gathers, over MPI_COMM_WORLD and in MPI_Finalize, when no other thread waits for
 * the lock. */
ch3rma_status ch3rma_host_gather(struct ch3rma_host_comm *comm, const void *mine, size_t bytes,
                                 void **all, size_t *all_bytes)
{
    const struct ch3rma_job *job = &ch3rma_context.job;
    uint64_t total = bytes;
    ch3rma_status status = ch3rma_host_status(
        PMPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_UINT64_T, MPI_SUM, comm->handle), "add sizes");
    if (status != CH3RMA_OK || total > INT_MAX)
        return status != CH3RMA_OK ? status : too_large(total);
    int *counts = job->rank == 0 ? calloc(2 * (size_t)job->size, sizeof *counts) : NULL;
    void *data = job->rank == 0 ? malloc(total + 1) : NULL;
    bool has_room = counts != NULL && data != NULL;
    status = ch3rma_host_broadcast(comm, &has_room, sizeof has_room, 0);
    if (status == CH3RMA_OK && !has_room)
        status = CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "rank 0 has no room for what it gathers");
    if (status == CH3RMA_OK)
        status = ch3rma_host_status(
            gather_into(comm->handle, mine, (int)bytes, data, counts, job->size), "gather");
    free(counts);
    if (status != CH3RMA_OK) {
        free(data);
        return status;
    }
    *all = data;
    *all_bytes = total;
    return CH3RMA_OK;
}
