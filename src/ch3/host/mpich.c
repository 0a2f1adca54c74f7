/* Where MPICH calls the adapter, one-sided calls apart. */
#include "ch3/host/datatype.h"
#include "ch3/host/error.h"
#include "ch3/host/process.h"
#include "report/violations.h"

#ifdef HOST_IS_MPICH

DIVERT(MPID_Type_free_hook);
DIVERT(MPIDU_Sched_are_pending);
DIVERT(MPIR_Progress_hook_exec_all);
DIVERT(MPIR_finalize_builtin_comms);

const char *ch3rma_hooks_install(void)
{
    ch3rma_handles.done_request = MPIR_Request_create_complete(MPIR_REQUEST_KIND__RMA)->handle;
    return NULL;
}

void ch3rma_hooks_renew(void)
{
}

/* Nemesis keeps no registrations. */
void ch3rma_host_invalidate(const void *start, size_t bytes)
{
    (void)start;
    (void)bytes;
}

void ch3rma_hooks_remove(void)
{
}

int OURS(MPID_Type_free_hook)(host_datatype *type)
{
    ch3rma_datatype_forget(type->handle);
    return STOCK(MPID_Type_free_hook)(type);
}

/* Unless this is true, nemesis waits for messages in an inner loop, which sees them sooner but runs
 * no hooks. If it has a network module, that loop asks again in every turn. */
int OURS(MPIDU_Sched_are_pending)(void)
{
    extern int MPID_nem_num_netmods;
    if (ch3rma_wants_progress && (MPID_nem_num_netmods == 0 || ch3rma_progress_is_due()))
        return 1;
    return STOCK(MPIDU_Sched_are_pending)();
}

/* A registered hook would not do: the host skips the last slot once an earlier one is vacated. */
int OURS(MPIR_Progress_hook_exec_all)(HOST_PROGRESS_PARAMETERS)
{
    if (ch3rma_wants_progress)
        ch3rma_process_serve(made_progress);
    return STOCK(MPIR_Progress_hook_exec_all)(HOST_PROGRESS_ARGUMENTS);
}

static int delete_attributes(host_comm *comm)
{
    if (!comm || !comm->attributes || !MPIR_Process.attr_free)
        return MPI_SUCCESS;
    int error = MPIR_Process.attr_free(comm->handle, &comm->attributes);
    if (!error)
        comm->attributes = NULL;
    return error;
}

#if MPICH_NUMVERSION >= 50000000
DIVERT(MPIR_Comm_delete_internal);

static int discard_messages(host_comm *comm)
{
    for (;;) {
        int found = 0;
        MPI_Status status;
        host_request *request = NULL;
        int error = MPID_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, 0, &found, &status);
        if (error || !found)
            return error;
        ch3rma_violation_note(CH3RMA_VIOLATION_UNRECEIVED);
        error = MPID_Recv(NULL, 0, host_inner_type(MPI_BYTE), status.MPI_SOURCE, status.MPI_TAG,
                          comm, 0, MPI_STATUS_IGNORE, &request);
        if (request) {
            (void)MPID_Wait(request, MPI_STATUS_IGNORE); /* the truncation is meant */
            host_request_release(request);
        } else if (error && MPIR_ERR_GET_CLASS(error) != MPI_ERR_TRUNCATE)
            return error;
    }
}

/* OpenCoarrays frees its communicator with messages unreceived. The other hosts let that pass, and
 * this one ends the job. Attribute callbacks go first, since they may still receive. */
int OURS(MPIR_Comm_delete_internal)(host_comm *comm)
{
    if (host_is_builtin(comm->handle) ||
        !ch3rma_job_is_tolerant(ch3rma_handler_aborts(comm->errhandler)))
        return STOCK(MPIR_Comm_delete_internal)(comm);
    MPIR_Object_add_ref(comm); /* which it keeps after an error, as the host's would */
    int error = delete_attributes(comm);
    if (!error)
        error = discard_messages(comm);
    if (error)
        return error;
    int in_use = 0;
    MPIR_Object_release_ref(comm, &in_use);
    if (in_use)
        return MPI_SUCCESS; /* a callback's request holds it, and comes here again */
    return STOCK(MPIR_Comm_delete_internal)(comm);
}
#endif

/* The host runs the attribute callbacks and destroys MPI_COMM_WORLD in one step, and the engine
 * has to finish between the two. */
int OURS(MPIR_finalize_builtin_comms)(void)
{
    int error = delete_attributes(MPIR_Process.comm_self);
    if (!error)
        error = delete_attributes(MPIR_Process.comm_world);
    if (error)
        return error;
    ch3rma_process_finish();
    return STOCK(MPIR_finalize_builtin_comms)();
}

#endif
