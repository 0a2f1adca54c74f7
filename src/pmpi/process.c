#include "pmpi/process.h"

#include "config/settings.h"
#include "mpi/type.h"
#include "pmpi/comm.h"
#include "pmpi/datatype.h"
#include "pmpi/error.h"
#include "pmpi/request.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* The engine finishes in the last attribute callback of MPI_Finalize in which MPI still works, so
 * that the program's callbacks can use windows. MPICH goes on to MPI_COMM_WORLD's. */
#ifdef MPICH_NAME
#define LAST_TO_BE_FREED MPI_COMM_WORLD
#else
#define LAST_TO_BE_FREED MPI_COMM_SELF
#endif

struct ch3rma_process ch3rma_process;

static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int lock_waiters;

/* ---- The lock and progress. A plain mutex's calls cannot fail. ---- */

void ch3rma_host_lock(void)
{
    if (!ch3rma_context.job.threaded || pthread_mutex_trylock(&host_lock) == 0)
        return;
    lock_waiters++;
    (void)pthread_mutex_lock(&host_lock);
    lock_waiters--;
}

void ch3rma_host_unlock(void)
{
    if (ch3rma_context.job.threaded)
        (void)pthread_mutex_unlock(&host_lock);
}

void ch3rma_host_poll(void)
{
    ch3rma_host_unlock();
    ch3rma_run_host_progress();
    if (lock_waiters != 0)
        (void)sched_yield();
    ch3rma_host_lock();
}

void ch3rma_process_serve(void)
{
    if (ch3rma_context.job.threaded &&
        (lock_waiters != 0 || pthread_mutex_trylock(&host_lock) != 0)) {
        (void)sched_yield();
        return;
    }
    (void)ch3rma_progress();
    ch3rma_host_unlock();
}

/* These hosts' caches watch munmap and madvise themselves, and a page that they have pinned is not
 * moved. */
void ch3rma_host_invalidate(const void *start, size_t bytes)
{
    (void)start;
    (void)bytes;
}

/* ---- Start and end ---- */

static int finish(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    struct ch3rma_host_comm world = {.handle = MPI_COMM_WORLD};
    ch3rma_host_lock();
    ch3rma_type_reuse_stop();
    ch3rma_finish(&world);
    ch3rma_datatypes_stop();
    ch3rma_groups_stop();
    ch3rma_process.running = false;
    ch3rma_host_unlock();
    int error = ch3rma_requests_stop();
    if (!error)
        error = ch3rma_comms_stop();
    if (!error)
        error = ch3rma_next.Group_free(&ch3rma_process.world_group);
    return error ? error : PMPI_Comm_free(&ch3rma_process.self);
}

static int finish_at_finalize(void)
{
    int key = MPI_KEYVAL_INVALID;
    int error = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
    if (!error)
        error = PMPI_Comm_set_attr(LAST_TO_BE_FREED, key, NULL);
    return error ? error : PMPI_Comm_free_keyval(&key);
}

/* Nodes are numbered in the order of their first ranks. */
static int locate(struct ch3rma_job *job)
{
    MPI_Comm node = MPI_COMM_NULL;
    int error = PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    if (!error)
        error = PMPI_Comm_rank(node, &job->node_rank);
    if (!error)
        error = PMPI_Comm_size(node, &job->node_size);
    const int leads = job->node_rank == 0;
    if (!error)
        error = PMPI_Scan(&leads, &job->node, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    job->node--;
    if (!error)
        error = PMPI_Bcast(&job->node, 1, MPI_INT, 0, node);
    return error ? error : PMPI_Comm_free(&node);
}

static int open_process(struct ch3rma_job *job)
{
    int level = MPI_THREAD_SINGLE;
    int error = PMPI_Query_thread(&level);
    job->threaded = level == MPI_THREAD_MULTIPLE;
    if (!error)
        error = PMPI_Comm_size(MPI_COMM_WORLD, &job->size);
    if (!error)
        error = locate(job);
    if (!error)
        error = PMPI_Comm_group(MPI_COMM_WORLD, &ch3rma_process.world_group);
    if (!error)
        error = PMPI_Comm_dup(MPI_COMM_SELF, &ch3rma_process.self);
    if (!error)
        error = PMPI_Comm_set_errhandler(ch3rma_process.self, MPI_ERRORS_RETURN);
    if (!error)
        error = ch3rma_comms_start();
    if (!error)
        error = ch3rma_requests_start();
    return error ? error : finish_at_finalize();
}

/* Collective. Launchers do not all pass the environment on, so one rank's setting cannot decide.
 * Where ranks disagree, the engine says so at the first window. */
static int start(void)
{
    /* Open MPI and MVAPICH let programs add bytes. */
    struct ch3rma_job job = {.host_uses_cma = true, .adds_bytes = true, .fallback = "the host"};
    int error = PMPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    (void)ch3rma_settings_load(job.rank == 0); /* a bad value fails the first window */
    int enabled = ch3rma_settings.enable;
    if (!error)
        error = PMPI_Allreduce(MPI_IN_PLACE, &enabled, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    ch3rma_process.disabled = !enabled;
    if (error || !enabled)
        return error;
    error = open_process(&job);
    if (error)
        return error;
    ch3rma_start(&job);
    ch3rma_builtins_load(job.adds_bytes);
    ch3rma_process.running = true;
    return MPI_SUCCESS;
}

/* A host's MPI_Init may call its PMPI_Init_thread, and so ours. */
static int start_once(int error)
{
    return error || ch3rma_process.running || ch3rma_process.disabled ? error : start();
}

CH3RMA_ENTRY int MPI_Init(int *argc, char ***argv)
{
    ch3rma_interpose();
    return start_once(ch3rma_next.Init(argc, argv));
}

CH3RMA_ENTRY int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    ch3rma_interpose();
    return start_once(ch3rma_next.Init_thread(argc, argv, required, provided));
}

#ifdef MPI_SESSION_NULL
CH3RMA_ENTRY int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
{
    ch3rma_interpose();
    return ch3rma_next.Session_init(info, handler, session);
}
#endif
