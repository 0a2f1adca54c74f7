#include "ch3/host/process.h"

#include "ch3/host/comm.h"
#include "ch3/host/datatype.h"
#include "ch3/host/error.h"
#include "ch3/host/info.h"
#include "ch3/host/window.h"

DIVERT(MPID_Alloc_mem);
DIVERT(MPID_Free_mem);

static bool started;
static const char *obstacle;

/* The engine and the host's progress call each other; neither may be entered twice. The host's
 * mutex guards this, and is never released while it is set. */
static bool progressing;

static struct ch3rma_job describe_job(void)
{
    struct ch3rma_job job = {.rank = host_world_rank(), .size = host_world_size()};
    job.node = host_node_of(job.rank);
    for (int rank = 0; rank < job.size; rank++)
        job.node_ranks += host_node_of(rank) == job.node;
    return job;
}

const char *ch3rma_process_start(void)
{
    if (!started) {
        started = true;
        struct ch3rma_job job = describe_job();
        ch3rma_start(&job);
        ch3rma_datatypes_start();
        obstacle = ch3rma_hooks_install();
    }
    return obstacle;
}

void ch3rma_process_finish(void)
{
    (void)ch3rma_process_start();
    ch3rma_finish((struct ch3rma_host_comm *)MPIR_Process.comm_world, ch3rma_window_forget);
    ch3rma_comms_stop();
    ch3rma_stop();
    ch3rma_hooks_remove();
    ch3rma_datatypes_stop();
    started = false;
}

void ch3rma_process_serve(int *made_progress)
{
    if (progressing)
        return;
    progressing = true;
    if (ch3rma_progress())
        *made_progress = 1;
    progressing = false;
}

void ch3rma_host_poll(void)
{
    if (progressing)
        return;
    progressing = true;
    /* A two-sided failure is not this call's to report: it stays with the request that met it. */
    (void)host_progress_test();
    progressing = false;
    MPID_THREAD_CS_YIELD(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
}

void ch3rma_host_complete(struct ch3rma_host_request *request, ch3rma_status status)
{
    host_request *completed = (host_request *)request;
    completed->status.MPI_ERROR = ch3rma_result(status, "one-sided request");
    (void)MPID_Request_complete(completed); /* fails only in a callback, and it has none */
    MPIDI_CH3_Progress_signal_completion();
}

void *OURS(MPID_Alloc_mem)(host_memory_size size, host_info *info)
{
    void *memory = NULL;
    if (!ch3rma_process_start())
        memory = ch3rma_memory_allocate((size_t)size, ch3rma_info_alignment(info));
    return memory ? memory : STOCK(MPID_Alloc_mem)(size, info);
}

int OURS(MPID_Free_mem)(void *memory)
{
    return started && ch3rma_memory_free(memory) ? MPI_SUCCESS : STOCK(MPID_Free_mem)(memory);
}
