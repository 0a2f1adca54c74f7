/* Where MPICH calls the adapter, one-sided calls apart. */
#include "ch3/host/datatype.h"
#include "ch3/host/process.h"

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
