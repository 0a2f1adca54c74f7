/* Programs make an indexed type or a struct for a single transfer, and MPICH 4.0 spends longer on
 * its dataloop than the transfer takes. The engine never reads that, so once the program uses
 * derived types for RMA, such a type gets its dataloop only when the host first needs it. */
#include "ch3/host/datatype.h"

#ifdef HOST_DEFERS_DATALOOPS

#include <dataloop.h>
#include <pthread.h>

/* All that reads a dataloop goes through one of these. A commit makes its parts' missing ones. */
DIVERT(MPIR_Typerep_commit);
DIVERT(MPIR_Typerep_create_dup);
DIVERT(MPIR_Typerep_flatten_size); /* which precedes MPIR_Typerep_flatten */
DIVERT(MPIR_Typerep_size_external32);
DIVERT(MPIR_Segment_alloc);

/* MPI_Pack does not take the host lock. A commit may ask for segments, so this one is recursive. */
static pthread_mutex_t commit_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int commit_depth;

static void lock_commits(void)
{
    if (host_is_threaded() && commit_depth++ == 0)
        (void)pthread_mutex_lock(&commit_mutex); /* a plain mutex gives no errors */
}

static void unlock_commits(void)
{
    if (host_is_threaded() && --commit_depth == 0)
        (void)pthread_mutex_unlock(&commit_mutex);
}

static bool is_list(const host_datatype *type)
{
    const int combiner = type->contents == NULL ? MPI_COMBINER_NAMED : type->contents->combiner;
    return combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK ||
           combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK ||
           combiner == MPI_COMBINER_STRUCT;
}

/* The commit of a derived part might make a type, which needs the host lock. */
static bool has_builtin_parts(const host_datatype *type)
{
    const struct ch3rma_type_contents contents = host_type_contents(type);
    for (int k = 0; k < contents.type_count; k++)
        if (!host_is_builtin(contents.types[k]))
            return false;
    return true;
}

static void finish_commit(MPI_Datatype handle)
{
    host_datatype *type = NULL;
    if (host_is_builtin(handle) || !ch3rma_datatypes_are_in_use())
        return;
    HOST_GET_DATATYPE(handle, type);
    if (type == NULL || !is_list(type))
        return;
    lock_commits();
    if (type->is_committed && type->typerep.handle == NULL)
        STOCK(MPIR_Typerep_commit)(handle);
    unlock_commits();
}

void OURS(MPIR_Typerep_commit)(MPI_Datatype handle)
{
    host_datatype *type = NULL;
    HOST_GET_DATATYPE(handle, type);
    if (ch3rma_datatypes_are_in_use() && type != NULL && is_list(type) && has_builtin_parts(type))
        return;
    lock_commits();
    STOCK(MPIR_Typerep_commit)(handle);
    unlock_commits();
}

int OURS(MPIR_Typerep_create_dup)(MPI_Datatype old, host_datatype *type)
{
    finish_commit(old);
    return STOCK(MPIR_Typerep_create_dup)(old, type);
}

int OURS(MPIR_Typerep_flatten_size)(host_datatype *type, int *bytes)
{
    finish_commit(type->handle);
    return STOCK(MPIR_Typerep_flatten_size)(type, bytes);
}

int OURS(MPIR_Typerep_size_external32)(MPI_Datatype type)
{
    finish_commit(type);
    return STOCK(MPIR_Typerep_size_external32)(type);
}

MPIR_Segment *OURS(MPIR_Segment_alloc)(const void *buffer, MPI_Aint count, MPI_Datatype type)
{
    finish_commit(type);
    return STOCK(MPIR_Segment_alloc)(buffer, count, type);
}

#endif
