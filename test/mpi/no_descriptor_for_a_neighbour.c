/* A rank holds as many descriptors with three neighbours as with one.
 * setting: CH3RMA_SHARE_PAGES=no
 * ranks: 4
 * routes: shm
 * stock: passes
 */
#include "process.h"

/* While a window of each flavor is live, and has been used with every member. */
static long descriptors_with(MPI_Comm comm)
{
    struct window windows[FLAVORS];
    int members;
    MPI_Comm_size(comm, &members);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        windows[flavor] = window_on(comm, flavor, sizeof(long));
        MPI_Win_lock_all(0, windows[flavor].win);
        for (int rank = 0; rank < members; rank++)
            add_to_word(&windows[flavor], rank, 0, 1);
        MPI_Win_unlock_all(windows[flavor].win);
    }
    MPI_Barrier(WORLD);
    const long count = open_descriptors();
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++)
        window_close(&windows[flavor]);
    return count;
}

int main(void)
{
    MPI_Comm pair;
    begin(4, MPI_THREAD_SINGLE);
    MPI_Comm_split(WORLD, me / 2, me, &pair);
    const long with_one = descriptors_with(pair);
    const long with_three = descriptors_with(WORLD);
    CHECK(with_three == with_one, "%ld descriptors with one neighbour, %ld with three", with_one,
          with_three);
    MPI_Comm_free(&pair);
    return end();
}
