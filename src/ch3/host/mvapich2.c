/* Where MVAPICH2 calls the adapter, one-sided calls apart. */
#include "ch3/host/datatype.h"
#include "ch3/host/error.h"
#include "ch3/host/process.h"
#include "config/settings.h"

#ifdef HOST_IS_MVAPICH2

#include <ibv_param.h>
#include <sys/eventfd.h>
#include <unistd.h>

DIVERT(MPID_Datatype_free);
DIVERT(MPID_InitCompleted);
DIVERT(MPIDU_Sched_progress);

enum { NO_HOOK = -1, AMPLE_REFERENCES = 1 << 30 };

/* Under the host lock. */
static struct {
    int hook;
    int usual_empty_polls;
    host_request *done_request;
    __typeof__(MPIDI_CH3U_Win_hooks.win_init) start_window; /* the channel's */
} mvapich2 = {.hook = NO_HOOK};

/* The host's collectives on a node leave out this many turns of progress between two. */
extern int mv2_shmem_coll_max_num_empty_progress_polls;

/* The channel's registration cache, whose header needs much of the channel's. */
void find_and_free_dregs_inside(void *start, size_t bytes);

void ch3rma_host_invalidate(const void *start, size_t bytes)
{
    find_and_free_dregs_inside((void *)start, bytes);
}

/* The host drops a reference each time that it completes this request, and handing it out adds
 * none. Every few thousand of them make the engine poll the host, which comes here. */
void ch3rma_hooks_renew(void)
{
    if (mvapich2.done_request)
        MPIU_Object_set_ref(mvapich2.done_request, AMPLE_REFERENCES);
}

/* The channel's blocking wait runs the registered hooks. */
static int serve_in_wait(int *made_progress)
{
    if (mvapich2.hook != NO_HOOK)
        mv2_shmem_coll_max_num_empty_progress_polls =
            ch3rma_wants_progress ? -1 : mvapich2.usual_empty_polls;
    if (ch3rma_wants_progress)
        ch3rma_process_serve(made_progress);
    return MPI_SUCCESS;
}

/* The channel's test runs no hooks, only this. */
int OURS(MPIDU_Sched_progress)(int *made_progress)
{
    int error = STOCK(MPIDU_Sched_progress)(made_progress);
    return error ? error : serve_in_wait(made_progress);
}

static bool lacks_descriptors(void)
{
    enum { HOST_MAY_NEED = 4 };
    int taken[HOST_MAY_NEED];
    int count = 0;
    while (count < HOST_MAY_NEED && (taken[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (int k = 0; k < count; k++)
        (void)close(taken[k]); /* nothing was written */
    return count < HOST_MAY_NEED;
}

/* Collective, for a window that is left to the host. If that was for want of descriptors, the
 * host's shared memory would fail too and end the job, so the window is made to do without. */
static int start_host_window(MPI_Aint size, int unit, int flavor, int model, host_info *info,
                             host_comm *comm, host_win **win)
{
    enum { NO_SHARED_MEMORY = -1 };
    const int error = mvapich2.start_window(size, unit, flavor, model, info, comm, win);
    if (error || !ch3rma_settings.enable || flavor == MPI_WIN_FLAVOR_SHARED)
        return error;
    int64_t is_short = lacks_descriptors();
    const ch3rma_status status = ch3rma_host_maximum((struct ch3rma_host_comm *)comm, &is_short, 1);
    if (!status && is_short && (*win)->comm_ptr->dev.ch.shmem_coll_ok == 0)
        (*win)->comm_ptr->dev.ch.shmem_coll_ok = NO_SHARED_MEMORY;
    return ch3rma_result(status, "creating a window");
}

static const char *unfit_mode(void)
{
#ifdef CKPT
    return "the host's checkpoints would miss the engine's connections";
#endif
#ifdef _ENABLE_CUDA_
    if (mv2_enable_device)
        return "MV2_USE_CUDA allows buffers that the CPU cannot reach";
#endif
    return rdma_use_blocking ? "with MV2_USE_BLOCKING the host sleeps through one-sided requests"
                             : NULL;
}

const char *ch3rma_hooks_install(void)
{
    if (unfit_mode())
        return unfit_mode();
    mvapich2.start_window = MPIDI_CH3U_Win_hooks.win_init;
    MPIDI_CH3U_Win_hooks.win_init = start_host_window;
    mvapich2.usual_empty_polls = mv2_shmem_coll_max_num_empty_progress_polls;
    mvapich2.done_request = host_request_create();
    if (!mvapich2.done_request)
        return "the host is out of requests";
    ch3rma_host_request_complete((struct ch3rma_host_request *)mvapich2.done_request, CH3RMA_OK);
    ch3rma_hooks_renew();
    ch3rma_handles.done_request = mvapich2.done_request->handle;
    if (MPID_Progress_register_hook(serve_in_wait, &mvapich2.hook) ||
        MPID_Progress_activate_hook(mvapich2.hook))
        return "the host has no room for a progress hook";
    return NULL;
}

void ch3rma_hooks_remove(void)
{
    if (mvapich2.hook != NO_HOOK) {
        /* The channel calls an active slot even when it is empty. Neither call can fail. */
        (void)MPID_Progress_deactivate_hook(mvapich2.hook);
        (void)MPID_Progress_deregister_hook(mvapich2.hook);
    }
    mvapich2.hook = NO_HOOK;
    if (mvapich2.start_window)
        MPIDI_CH3U_Win_hooks.win_init = mvapich2.start_window;
    if (mvapich2.done_request) {
        MPIU_Object_set_ref(mvapich2.done_request, 1);
        host_request_release(mvapich2.done_request);
    }
    mvapich2.done_request = NULL;
}

void OURS(MPID_Datatype_free)(host_datatype *type, int in_finalize)
{
    ch3rma_datatype_forget(type->handle);
    STOCK(MPID_Datatype_free)(type, in_finalize);
}

static int finish(void *unused)
{
    (void)unused;
    ch3rma_process_finish();
    return MPI_SUCCESS;
}

/* The host's strtok has cut MV2_IBA_HCA after its first adapter, and the engine follows it too. */
static void restore_adapter_list(void)
{
    char list[sizeof rdma_iba_hcas + MAX_NUM_HCAS] = "";
    size_t used = 0;
    for (int i = 0; i < rdma_num_req_hcas && i < MAX_NUM_HCAS; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%.32s", i > 0 ? ":" : "",
                                 rdma_iba_hcas[i]);
    if (rdma_num_req_hcas > 1 && getenv("MV2_IBA_HCA") != NULL)
        (void)setenv("MV2_IBA_HCA", list, 1); /* failing that, the first adapter serves */
}

/* Callbacks above the middle priority run after the attributes' and while MPI still works. */
int OURS(MPID_InitCompleted)(void)
{
    restore_adapter_list();
    MPIR_Add_finalize(finish, NULL, MPIR_FINALIZE_CALLBACK_PRIO + 1);
    return STOCK(MPID_InitCompleted)();
}

#endif
