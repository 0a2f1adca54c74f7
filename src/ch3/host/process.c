#include "ch3/host/process.h"

#include "ch3/host/datatype.h"
#include "ch3/host/info.h"
#include "config/settings.h"
#include "mpi/memory.h"

DIVERT(MPID_Alloc_mem);
DIVERT(MPID_Free_mem);

/* Under the host lock. */
static struct {
    bool started;
    const char *obstacle;
    /* The engine and the host's progress call each other, and the thread that holds the lock must
     * enter neither twice. */
    bool progressing;
} process;

static struct ch3rma_job describe_job(void)
{
    struct ch3rma_job job = {.rank = host_world_rank(),
                             .size = host_world_size(),
                             .threaded = host_is_threaded(),
                             .host_uses_cma = HOST_USES_CMA,
                             .adds_bytes = HOST_ADDS_BYTES,
                             .fallback = "stock CH3"};
    job.node = host_node_of(job.rank);
    for (int rank = 0; rank < job.size; rank++) {
        if (rank == job.rank)
            job.node_rank = job.node_size;
        job.node_size += host_node_of(rank) == job.node;
    }
    return job;
}

const char *ch3rma_process_start(void)
{
    if (process.started)
        return process.obstacle;
    process.started = true;
    const struct ch3rma_job job = describe_job();
    MPI_Status *empty = &ch3rma_handles.empty_status;
    ch3rma_start(&job);
    ch3rma_builtins_load(job.adds_bytes);
    MPIR_Status_set_empty(empty);
    process.obstacle = ch3rma_hooks_install();
    if (HOST_MAY_BE_BYPASSED && !process.obstacle)
        CH3RMA_WRITE_ONCE(ch3rma_handles.inline_request, ch3rma_handles.done_request);
    /* A type that is reused is committed already, which would hide that error. */
    if (HOST_MAY_BE_BYPASSED && ch3rma_settings.checks != CH3RMA_CHECKS_STRICT)
        ch3rma_type_reuse_start();
    return process.obstacle;
}

void ch3rma_process_finish(void)
{
    (void)ch3rma_process_start();
    ch3rma_type_reuse_stop();
    ch3rma_finish((struct ch3rma_host_comm *)MPIR_Process.comm_world);
    ch3rma_hooks_remove();
    ch3rma_datatypes_stop();
    process.started = false;
}

void ch3rma_host_lock(void)
{
    MPID_THREAD_CS_ENTER(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
}

void ch3rma_host_unlock(void)
{
    MPID_THREAD_CS_EXIT(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
}

void ch3rma_process_serve(int *made_progress)
{
    if (process.progressing)
        return;
    process.progressing = true;
    if (ch3rma_progress())
        *made_progress = 1;
    process.progressing = false;
}

void ch3rma_host_poll(void)
{
    const bool inside_host = process.progressing;
    ch3rma_hooks_renew();
    process.progressing = true;
    /* A two-sided failure is not this call's to report: it stays with the request that met it. */
    if (!inside_host)
        (void)host_progress_test();
    process.progressing = false;
    MPID_THREAD_CS_YIELD(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    process.progressing = inside_host;
}

void *OURS(MPID_Alloc_mem)(host_memory_size size, host_info *info)
{
    return ch3rma_allocate((size_t)size, ch3rma_hint_alignment((struct ch3rma_host_info *)info));
}

/* Not the host's own, which may trace its memory and would not know this block. */
int OURS(MPID_Free_mem)(void *memory)
{
    free(memory);
    return MPI_SUCCESS;
}
