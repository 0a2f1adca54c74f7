/* MPI_Win_create is given the number of elements where it wants bytes. Under CH3RMA_CHECKS=loose
 * every call reaches the rest of the array, and a window of no bytes does too.
 * ranks: 3
 * setting: CH3RMA_CHECKS=loose
 * tolerated: yes
 * stock: passes
 */
#include "tolerated.h"

enum { WORDS = 40000 };

static void test(MPI_Aint stated_bytes, bool with_handler)
{
    long *words = zeroed(WORDS * sizeof(long));
    MPI_Win win;
    MPI_Win_create(words, stated_bytes, sizeof(long), MPI_INFO_NULL, WORLD, &win);
    check_transport(win);
    if (with_handler)
        choose_handler(win);
    MPI_Win_lock_all(0, win);
    for (int step = 0; step < 2; step++) {
        const int rank = (me + step) % ranks;
        const struct transfer transfers[] = {longs(win, rank, WORDS - 1, 1),
                                             longs(win, rank, stated_bytes / 8, 3000),
                                             longs(win, rank, 0, WORDS)};
        for (int i = 0; i < LENGTH(transfers); i++)
            check_every_call(&transfers[i]);
        check_every_call_strided(win, rank, 0, WORDS / 2);
        settle(win);
    }
    MPI_Win_unlock_all(win);
    CHECK(all_zero(words, WORDS * sizeof(long)), "a transfer strayed");

    const long mine = me + 1;
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_LONG, (me + 1) % ranks, WORDS - 1, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(words[WORDS - 1] == (me + ranks - 1) % ranks + 1, "the put left %ld", words[WORDS - 1]);
    MPI_Win_free(&win);
    free(words);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    test(WORDS, false);
    test(0, true);
    return end();
}
