/* usage: ch3rma-fabric SECONDS DESCRIPTION
 * Prints a report of the job, the checks and the timings, and ends with a verdict. ch3rma-info
 * passes the description of this rank's node. */
#include "fabric.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DESCRIPTION_BYTES = 1536, MOST_KINDS = 8, VERDICT_BYTES = 1024 };

struct node {
    char host[HOST_NAME_BYTES];
    char description[DESCRIPTION_BYTES];
};

/* Ranks with the same description are one kind, which the first of them tells of. */
static void print_kinds(const char *description)
{
    struct node self = {0};
    (void)snprintf(self.host, sizeof self.host, "%s", job.host);
    (void)snprintf(self.description, sizeof self.description, "%s", description);
    bool told = false;
    int untold = job.size;
    for (int kinds = 0; kinds < MOST_KINDS && untold > 0; kinds++) {
        const int candidate = told ? job.size : job.rank;
        int first = 0;
        int count = 0;
        struct node kind = self;
        MPI_Allreduce(&candidate, &first, 1, MPI_INT, MPI_MIN, job.comm);
        MPI_Bcast(&kind, sizeof kind, MPI_BYTE, first, job.comm);
        const int alike = strcmp(kind.description, self.description) == 0;
        MPI_Allreduce(&alike, &count, 1, MPI_INT, MPI_SUM, job.comm);
        told |= alike;
        untold -= count;
        if (job.rank == 0)
            printf("\n%d rank%s on %s:\n%s", count, count == 1 ? "," : "s, the first", kind.host,
                   kind.description);
    }
    if (job.rank == 0 && untold > 0)
        printf("\n%d more ranks differ from these.\n", untold);
}

static void print_job(void)
{
    static char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(library, &length);
    printf("Check of the fabric: %d rank%s on %d node%s\n%.*s\n", job.size,
           job.size == 1 ? "" : "s", job.nodes, job.nodes == 1 ? "" : "s",
           (int)strcspn(library, "\n"), library);
}

/* Collective. Gives a verdict and its exit status, unless the engine takes a window across nodes.
 */
static int try_window(char verdict[VERDICT_BYTES])
{
    char transport[MPI_MAX_INFO_VAL + 1] = "";
    void *memory = NULL;
    MPI_Comm comm;
    MPI_Win win;
    MPI_Info info;
    int found = 0;
    job_step("the creation of the first window");
    MPI_Comm_dup(job.comm, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    const int error = MPI_Win_allocate(1, 1, MPI_INFO_NULL, comm, &memory, &win);
    MPI_Comm_free(&comm);
    if (error != MPI_SUCCESS) {
        char reason[MPI_MAX_ERROR_STRING] = "";
        MPI_Error_string(error, reason, &found);
        (void)snprintf(verdict, VERDICT_BYTES, "FAIL. ch3rma cannot serve these nodes: %.900s",
                       reason);
        return EXIT_FAILURE;
    }
    job_watch_window(win);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "ch3rma_transport", MPI_MAX_INFO_VAL, transport, &found);
    MPI_Info_free(&info);
    MPI_Win_free(&win);
    if (!found) {
        (void)snprintf(
            verdict, VERDICT_BYTES,
            "FAIL. The host serves the windows: this MPI has no ch3rma, or it is turned off.");
        return EXIT_FAILURE;
    }
    if (job.size > 1 && strcmp(transport, "shm") != 0)
        return EXIT_SUCCESS;
    (void)snprintf(
        verdict, VERDICT_BYTES,
        "NOT CHECKED. Start this on two or more nodes, with this MPI's mpiexec or srun.");
    return EXIT_USAGE;
}

static int run(char verdict[VERDICT_BYTES])
{
    const int status = try_window(verdict);
    if (status != EXIT_SUCCESS)
        return status;
    if (!check_bytes()) {
        (void)snprintf(verdict, VERDICT_BYTES,
                       "FAIL. Wrong bytes arrived. Set CH3RMA_ENABLE=0 on this fabric, and report "
                       "it with this output.");
        return EXIT_FAILURE;
    }
    compare_speeds();
    (void)snprintf(verdict, VERDICT_BYTES, "PASS. Every byte was right %s.",
                   job.nodes > 1 ? "between these nodes" : "through the ports of this one node");
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    char verdict[VERDICT_BYTES];
    const double seconds = argc == 3 ? strtod(argv[1], NULL) : 0;
    if (!(seconds > 0)) {
        (void)fputs("ch3rma-fabric: start it as ch3rma-info --fabric\n", stderr);
        return EXIT_USAGE;
    }
    /* A fall back must say why, and a lost or slow peer must be named before a step's time is up.
     */
    if (setenv("CH3RMA_REQUIRE", "yes", true) != 0 || setenv("CH3RMA_TIMEOUT", "10s", false) != 0 ||
        setenv("CH3RMA_STALL_SECONDS", "8s", false) != 0) {
        perror("ch3rma-fabric");
        return EXIT_FAILURE;
    }
    job_start(seconds);
    if (job.rank == 0)
        print_job();
    print_kinds(argv[2]);
    const int status = run(verdict);
    job_finish();
    if (job.rank != 0)
        return EXIT_SUCCESS; /* or the launcher would end rank 0 before it has spoken */
    printf("\nVerdict: %s\n", verdict);
    return fflush(stdout) == 0 ? status : EXIT_FAILURE;
}
