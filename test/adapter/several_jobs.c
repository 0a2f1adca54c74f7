/* A window over a job and the one it spawned is left to the host, and works; each job's own windows
 * stay the engine's.
 * ranks: 1 */
#include "mpi/case.h"

static void exchange(MPI_Comm both)
{
    int self;
    long words[2] = {0};
    MPI_Win win;
    char transport[TRANSPORT_BYTES];
    MPI_Comm_rank(both, &self);
    MPI_Win_create(words, sizeof(long), sizeof(long), MPI_INFO_NULL, both, &win);
    read_hint(win, "ch3rma_transport", transport, sizeof transport);
    CHECK(!strcmp(transport, "none"), "ch3rma_transport is %s", transport);
    words[1] = 10 + self;
    MPI_Win_fence(0, win);
    MPI_Put(&words[1], 1, MPI_LONG, 1 - self, 0, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(words[0] == 11 - self, "the other job put %ld", words[0]);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    (void)argc;
    unsetenv("CH3RMA_REQUIRE");
    setenv("MV2_SUPPORT_DPM", "1", 1);
    begin(1, MPI_THREAD_SINGLE);
    MPI_Comm other;
    MPI_Comm both;
    MPI_Comm_get_parent(&other);
    bool child = other != MPI_COMM_NULL;
    if (!child)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, child, &both);
    struct window own = window_open(ALLOCATE, sizeof(long));
    exchange(both);
    exchange(both);
    window_close(&own);
    int total = errors;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, both);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    if (!child && !total)
        puts(" No Errors");
    return total != 0;
}
