/* MPI-4.1 lets MPI_Win_shared_query ask about allocated and created windows: memory that can be
 * mapped is given out, and other memory has size 0.
 * ranks: 2 */
#include "mpi/case.h"

static void query(enum flavor flavor)
{
    if (flavor == DYNAMIC)
        return;
    struct window window = window_open(flavor, 2 * sizeof(long));
    MPI_Win_lock_all(0, window.win);
    *(long *)window.memory = 10 + me;
    settle(window.win);
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Aint size = -1;
        int unit = 0;
        long *words = NULL;
        MPI_Win_shared_query(window.win, rank, &size, &unit, &words);
        bool mapped = flavor == ALLOCATE || rank == me;
        CHECK(size == (mapped ? 2 * (MPI_Aint)sizeof(long) : 0), "rank %d has size %ld", rank,
              size);
        CHECK(!size || (unit == 1 && *words == 10 + rank), "rank %d has other memory", rank);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(query);
    return end();
}
