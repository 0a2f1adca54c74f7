/* A profiling tool that defines MPI_ functions sees each of the program's calls exactly once, and
 * none that the engine makes for itself; the PMPI_ forms reach the engine.
 * ranks: 2
 * stock: passes
 */
#include "case.h"

static int transfers, synchronisations, completions, collectives;

#define INTERPOSE(name, counter, parameters, arguments)                                            \
    int MPI_##name parameters                                                                      \
    {                                                                                              \
        (counter)++;                                                                               \
        return PMPI_##name arguments;                                                              \
    }

/* clang-format off */
INTERPOSE(Put, transfers,
          (const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
           int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
           MPI_Win win),
          (origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
           target_datatype, win))
INTERPOSE(Get, transfers,
          (void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
           MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win),
          (origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
           target_datatype, win))
INTERPOSE(Accumulate, transfers,
          (const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
           int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
           MPI_Op op, MPI_Win win),
          (origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
           target_datatype, op, win))
INTERPOSE(Fetch_and_op, transfers,
          (const void *origin_addr, void *result_addr, MPI_Datatype datatype, int target_rank,
           MPI_Aint target_disp, MPI_Op op, MPI_Win win),
          (origin_addr, result_addr, datatype, target_rank, target_disp, op, win))
INTERPOSE(Compare_and_swap, transfers,
          (const void *origin_addr, const void *compare_addr, void *result_addr,
           MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win),
          (origin_addr, compare_addr, result_addr, datatype, target_rank, target_disp, win))
INTERPOSE(Rget, transfers,
          (void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
           MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win,
           MPI_Request *request),
          (origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
           target_datatype, win, request))
INTERPOSE(Wait, completions, (MPI_Request *request, MPI_Status *status), (request, status))
INTERPOSE(Test, completions, (MPI_Request *request, int *flag, MPI_Status *status),
          (request, flag, status))
INTERPOSE(Waitall, completions,
          (int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses),
          (count, array_of_requests, array_of_statuses))
INTERPOSE(Win_lock, synchronisations, (int lock_type, int rank, int assert, MPI_Win win),
          (lock_type, rank, assert, win))
INTERPOSE(Win_unlock, synchronisations, (int rank, MPI_Win win), (rank, win))
INTERPOSE(Win_flush, synchronisations, (int rank, MPI_Win win), (rank, win))
INTERPOSE(Win_flush_local, synchronisations, (int rank, MPI_Win win), (rank, win))
INTERPOSE(Win_fence, synchronisations, (int assert, MPI_Win win), (assert, win))
INTERPOSE(Barrier, collectives, (MPI_Comm comm), (comm))
INTERPOSE(Bcast, collectives,
          (void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm),
          (buffer, count, datatype, root, comm))
INTERPOSE(Comm_dup, collectives, (MPI_Comm comm, MPI_Comm *newcomm), (comm, newcomm))
/* clang-format on */

static void use_the_window(const struct window *window, int peer)
{
    static const long value[] = {5, 10, 15, 40};
    long got[3] = {0};
    MPI_Aint word = at(window, peer, 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window->win);
    put_word(window, peer, 0, &value[0]);
    MPI_Win_flush(peer, window->win);
    MPI_Accumulate(&value[0], 1, MPI_LONG, peer, word, 1, MPI_LONG, MPI_SUM, window->win);
    MPI_Fetch_and_op(&value[0], &got[0], MPI_LONG, peer, word, MPI_SUM, window->win);
    PMPI_Win_flush(peer, window->win);
    MPI_Compare_and_swap(&value[3], &value[2], &got[1], MPI_LONG, peer, word, window->win);
    PMPI_Put(&value[1], 1, MPI_LONG, peer, at(window, peer, 8), 1, MPI_LONG, window->win);
    MPI_Win_flush_local(peer, window->win);
    MPI_Win_unlock(peer, window->win);
    PMPI_Barrier(WORLD);
    MPI_Win_fence(0, window->win);
    get_word(window, peer, 0, &got[2]);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(got[0] == 10 && got[1] == 15 && got[2] == 40, "got %ld, %ld and %ld", got[0], got[1],
          got[2]);
    CHECK(((long *)window->memory)[1] == 10, "PMPI_Put was lost");
}

/* A request of either form ends in a wait of either form, beside the host's own requests. */
static void mix_the_forms(const struct window *window, int peer)
{
    long got[4] = {0};
    MPI_Request requests[LENGTH(got) + 1];
    MPI_Status statuses[2];
    MPI_Aint word = at(window, peer, 0);
    int done = 0;
    PMPI_Win_lock_all(0, window->win);
    for (int i = 0; i < LENGTH(got); i++)
        (i % 2 ? PMPI_Rget : MPI_Rget)(&got[i], 1, MPI_LONG, peer, word, 1, MPI_LONG, window->win,
                                       &requests[i]);
    PMPI_Ibarrier(WORLD, &requests[LENGTH(got)]);
    PMPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    while (!done)
        PMPI_Test(&requests[2], &done, MPI_STATUS_IGNORE);
    MPI_Waitall(2, &requests[3], statuses);
    for (int i = 0; i < LENGTH(got); i++)
        CHECK(got[i] == 40 && requests[i] == MPI_REQUEST_NULL, "request %d gave %ld", i, got[i]);
    PMPI_Win_unlock_all(window->win);
}

/* Opening adds a lock, an unlock and a barrier; closing adds a barrier. */
static void test(enum flavor flavor)
{
    transfers = synchronisations = completions = collectives = 0;
    struct window window = window_open(flavor, 2 * sizeof(long));
    use_the_window(&window, 1 - me);
    mix_the_forms(&window, 1 - me);
    window_close(&window);
    CHECK(transfers == 7, "the tool saw %d transfers", transfers);
    CHECK(synchronisations == 8, "the tool saw %d synchronisations", synchronisations);
    CHECK(completions == 2, "the tool saw %d waits and tests", completions);
    CHECK(collectives == 2, "the tool saw %d collectives", collectives);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
