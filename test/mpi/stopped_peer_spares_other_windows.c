/* No call on a window of ranks 0 and 1 waits for rank 2, although both have unflushed accumulates
 * to it on another window. Rank 2 stays stopped until they are done.
 * ranks: 3
 * routes: shm nic mixed
 * stock: passes
 */
#include "pair.h"
#include "process.h"

int main(void)
{
    const long one = 1;
    begin(3, MPI_THREAD_SINGLE);
    MPI_Comm pair = pair_comm();
    struct window all = window_open(CREATE, sizeof(long));
    MPI_Win_lock_all(0, all.win);
    add_to_word(&all, OUTSIDER, 0, 1);
    const pid_t stopped = stop_rank(OUTSIDER);
    if (me != OUTSIDER) {
        MPI_Accumulate(&one, 1, MPI_LONG, OUTSIDER, 0, 1, MPI_LONG, MPI_SUM, all.win);
        begin_patience("the pair's window waits for the stopped rank");
        for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
            struct window window = pair_window(pair, flavor);
            use_and_free(&window, pair);
        }
        stage = "the same window";
        add_to_word(&all, 1 - me, 0, 1);
        MPI_Barrier(pair);
        end_patience();
        resume(stopped);
    }
    settle(all.win);
    CHECK(*(long *)all.memory == (me == OUTSIDER ? 5 : 1), "the word is %ld", *(long *)all.memory);
    MPI_Win_unlock_all(all.win);
    window_close(&all);
    MPI_Comm_free(&pair);
    return end();
}
