/* The ranks' order, and the verdicts of a job that cannot go on. */
#include "fabric.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GRACE_SECONDS = 5 };

struct job job;
static char step[TEXT_BYTES / 2];
static char overdue_verdict[TEXT_BYTES];
static unsigned step_seconds;

/* The pause lets the launcher pass on the verdict, which it drops once the job is aborted. */
static _Noreturn void give_up(const char *reason)
{
    printf("\nVerdict: FAIL. On %s, during %s: %s\n", job.host, step, reason);
    (void)fflush(stdout);
    (void)sleep(1);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

static _Noreturn void give_up_on_error(int error)
{
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(error, reason, &length);
    give_up(reason);
}

static void on_comm_error(MPI_Comm *comm, int *error, ...)
{
    (void)comm;
    give_up_on_error(*error);
}

static void on_window_error(MPI_Win *win, int *error, ...)
{
    (void)win;
    give_up_on_error(*error);
}

static void on_alarm(int signal_number)
{
    (void)signal_number;
    const bool told = write(STDOUT_FILENO, overdue_verdict, strlen(overdue_verdict)) > 0;
    (void)sleep(told);
    _exit(EXIT_FAILURE);
}

/* Every step ends in a collective, so rank 0 speaks for all, unless it is lost itself. */
void job_step(const char *format, ...)
{
    va_list arguments;
    (void)alarm(0);
    (void)fflush(stdout);
    va_start(arguments, format);
    (void)vsnprintf(step, sizeof step, format, arguments);
    va_end(arguments);
    (void)snprintf(overdue_verdict, sizeof overdue_verdict,
                   "\nVerdict: FAIL. The job hung for %u s during %s.\n", step_seconds, step);
    (void)alarm(step_seconds + (job.rank == 0 ? 0 : GRACE_SECONDS));
}

static void deal_ranks(void)
{
    MPI_Comm node;
    int node_rank = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    const int leads = node_rank == 0;
    int node_number = 0;
    MPI_Scan(&leads, &node_number, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(&node_number, 1, MPI_INT, 0, node);
    MPI_Allreduce(&leads, &job.nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_free(&node);
    MPI_Comm_split(MPI_COMM_WORLD, 0, node_rank * job.nodes + node_number, &job.comm);
    MPI_Comm_rank(job.comm, &job.rank);
}

void job_start(double seconds)
{
    job.seconds = seconds;
    step_seconds = (unsigned)seconds + GRACE_SECONDS;
    (void)gethostname(job.host, sizeof job.host - 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    job_watch_comm(MPI_COMM_WORLD);
    job_watch_comm(MPI_COMM_SELF);
    (void)signal(SIGALRM, on_alarm);
    job_step("the host's own collectives");
    deal_ranks();
}

void job_watch_comm(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_comm_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

void job_watch_window(MPI_Win win)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(on_window_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
}

void job_finish(void)
{
    job_step("MPI_Finalize");
    MPI_Comm_free(&job.comm);
    MPI_Finalize();
    (void)alarm(0);
}

void *job_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL)
        give_up("out of memory");
    return memory;
}

bool job_first_text(char text[TEXT_BYTES])
{
    const int mine = text[0] != '\0' ? job.rank : job.size;
    int first = 0;
    MPI_Allreduce(&mine, &first, 1, MPI_INT, MPI_MIN, job.comm);
    if (first < job.size)
        MPI_Bcast(text, TEXT_BYTES, MPI_CHAR, first, job.comm);
    return first < job.size;
}

bool job_follow(bool decision)
{
    int shared = decision;
    MPI_Bcast(&shared, 1, MPI_INT, 0, job.comm);
    return shared != 0;
}
