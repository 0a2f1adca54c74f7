/* An origin applies a lone accumulate or atomic to private memory itself, while the target is away.
 * Its updates exclude those of the target and of the target's agent.
 * ranks: 3
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=no
 */
#include "process.h"

enum { TARGET = 0, WORDS = 2, ADDITIONS = 3000, TURN = 50 };

static void update_stopped_target(enum flavor flavor)
{
    static const long terms[WORDS] = {5, 7};
    static const long swapped = 40;
    struct window window = window_open(flavor, WORDS * sizeof(long));
    const MPI_Aint first = at(&window, TARGET, 0);
    MPI_Win_lock_all(0, window.win);
    const pid_t target = stop_rank(TARGET);
    if (me == 1) {
        long found[2] = {-1, -1};
        begin_patience("an update waits for a stopped target");
        MPI_Accumulate(terms, WORDS, MPI_LONG, TARGET, first, WORDS, MPI_LONG, MPI_SUM, window.win);
        MPI_Win_flush(TARGET, window.win);
        for (int k = 0; k < 2; k++) {
            MPI_Compare_and_swap(k == 0 ? &swapped : terms, terms, &found[k], MPI_LONG, TARGET,
                                 first, window.win);
            MPI_Win_flush(TARGET, window.win);
        }
        CHECK(found[0] == terms[0] && found[1] == swapped, "swaps found %ld and %ld", found[0],
              found[1]);
        for (long k = 0; k < TURN; k++) /* most of these skip the wait for a reply */
            CHECK(add_to_word(&window, TARGET, 1, 1) == terms[1] + k, "a wrong word was fetched");
        end_patience();
        resume(target);
    }
    settle(window.win);
    const long *own = window.memory;
    CHECK(me != TARGET || (own[0] == swapped && own[1] == terms[1] + TURN), "%ld and %ld are left",
          own[0], own[1]);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

/* Two accumulates in one AM are the agent's to apply. */
static void update_together(enum flavor flavor)
{
    static const long one = 1;
    struct window window = window_open(flavor, sizeof(long));
    MPI_Win_lock_all(0, window.win);
    for (int k = 0; k < ADDITIONS; k++) {
        if (k % TURN == 0)
            MPI_Accumulate(&one, 1, MPI_LONG, TARGET, at(&window, TARGET, 0), 1, MPI_LONG, MPI_SUM,
                           window.win);
        (void)add_to_word(&window, TARGET, 0, 1);
        if (me == TARGET && k % TURN == 0)
            usleep(TURN);
    }
    settle(window.win);
    const long sum = add_to_word(&window, TARGET, 0, 0);
    CHECK(sum == (long)ranks * (ADDITIONS + ADDITIONS / TURN), "the sum is %ld", sum);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    skip_without_cma(TARGET);
    for_each_flavor(update_stopped_target);
    for_each_flavor(update_together);
    return end();
}
