/* Which steps need the target's CPU, on any MPI. Rank 1 sleeps outside MPI while rank 0 makes one
 * step on its created window. Each line is "name <TAB> waits" or "name <TAB> returns". */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { TARGET = 1, WORDS = 256, BLOCKS = 64, AWAY_SECONDS = 2, HEAD_START_MICROSECONDS = 300000 };

enum step { PUT, GET, RGET, COLUMN, FETCH_ADD, SWAP, ACCUMULATE, LOCK_PUT, STEPS };

static const char *const NAMES[STEPS] = {"put8",      "get8",         "rget8", "put_column",
                                         "fetch_add", "compare_swap", "acc8",  "lock_put"};

static MPI_Win window;
static MPI_Datatype column;

static void make(enum step step)
{
    static int64_t words[BLOCKS];
    MPI_Datatype word = MPI_INT64_T;
    MPI_Request request = MPI_REQUEST_NULL;
    if (step == LOCK_PUT)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
    if (step == GET)
        MPI_Get(words, 1, word, TARGET, 0, 1, word, window);
    else if (step == RGET)
        MPI_Rget(words, 1, word, TARGET, 0, 1, word, window, &request);
    else if (step == COLUMN)
        MPI_Put(words, BLOCKS, word, TARGET, 0, 1, column, window);
    else if (step == FETCH_ADD)
        MPI_Fetch_and_op(&words[0], &words[1], word, TARGET, 0, MPI_SUM, window);
    else if (step == SWAP)
        MPI_Compare_and_swap(&words[0], &words[1], &words[2], word, TARGET, 0, window);
    else if (step == ACCUMULATE)
        MPI_Accumulate(words, 1, word, TARGET, 0, 1, word, MPI_SUM, window);
    else
        MPI_Put(words, 1, word, TARGET, 0, 1, word, window);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Rget */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (step == LOCK_PUT)
        MPI_Win_unlock(TARGET, window);
    else
        MPI_Win_flush(TARGET, window);
}

/* The step is made once before, so that neither a connection nor a first lock counts. */
static void try_as_origin(enum step step)
{
    if (step != LOCK_PUT)
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    make(step);
    MPI_Barrier(MPI_COMM_WORLD);
    (void)usleep(HEAD_START_MICROSECONDS); /* an interruption only shortens it */
    const double began = MPI_Wtime();
    make(step);
    printf("%s\t%s\n", NAMES[step], MPI_Wtime() - began > AWAY_SECONDS / 2.0 ? "waits" : "returns");
    if (step != LOCK_PUT)
        MPI_Win_unlock(TARGET, window);
}

int main(void)
{
    static int64_t memory[WORDS];
    int rank = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(BLOCKS, 1, WORDS / BLOCKS, MPI_INT64_T, &column);
    MPI_Type_commit(&column);
    MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (enum step step = 0; step < STEPS; step++) {
        if (rank == 0) {
            try_as_origin(step);
        } else {
            MPI_Barrier(MPI_COMM_WORLD);
            (void)sleep(AWAY_SECONDS);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&window);
    MPI_Type_free(&column);
    MPI_Finalize();
    return 0;
}
