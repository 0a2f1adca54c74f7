/* Pages move in and out again and again, under a thread's stores and system calls and under a
 * neighbour's accumulates, which must keep their order. Nothing is lost, and no call fails.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

enum { BYTES = 64 * PAGE, WORDS = BYTES / sizeof(long), MOVES = 40, BURST = 300 };
enum { SUM, LATEST, FROM_PIPE = WORDS / 2 }; /* words of the window */

static long *memory; /* its first and last words lie outside the window */
static atomic_bool stopping;
static long turns;

static void *work(void *unused)
{
    int ends[2];
    const bool holds_system_calls = has_userfaultfd(0);
    if (pipe(ends))
        give_up("cannot make a pipe");
    for (; !stopping; turns++) {
        (*(volatile long *)&memory[0])++;
        (*(volatile long *)&memory[WORDS - 1])++;
        if (!holds_system_calls || turns % 64 != 0)
            continue;
        if (write(ends[1], &turns, sizeof turns) != sizeof turns ||
            read(ends[0], &memory[FROM_PIPE], sizeof turns) != sizeof turns)
            give_up("a system call has failed on a page that was moving");
        CHECK(memory[FROM_PIPE] == turns, "what the kernel wrote is lost");
        sched_yield();
    }
    return unused;
}

static long accumulate_a_burst(const struct window *window, long done)
{
    static long values[BURST];
    static const long one = 1;
    long latest = -1;
    for (int k = 0; k < BURST; k++) {
        values[k] = done + k;
        MPI_Accumulate(&one, 1, MPI_LONG, 1 - me, at(window, 1 - me, SUM * sizeof one), 1, MPI_LONG,
                       MPI_SUM, window->win);
        MPI_Accumulate(&values[k], 1, MPI_LONG, 1 - me, at(window, 1 - me, LATEST * sizeof one), 1,
                       MPI_LONG, MPI_REPLACE, window->win);
    }
    MPI_Win_flush(1 - me, window->win);
    get_word(window, 1 - me, LATEST, &latest);
    MPI_Win_flush(1 - me, window->win);
    CHECK(latest == done + BURST - 1, "accumulate %ld has come after the last", latest);
    return done + BURST;
}

int main(void)
{
    begin_sharing();
    memory = new_pages(NULL, BYTES);
    struct window window = window_over(CREATE, memory + 1, BYTES - 2 * sizeof(long));
    const pthread_t worker = start_thread(work, NULL);
    long done = 0;
    MPI_Request finished = MPI_REQUEST_NULL;
    MPI_Win_lock_all(0, window.win);
    for (int moves = 0, all = 0; !all;) {
        done = accumulate_a_burst(&window, done);
        if (moves == MOVES) {
            MPI_Test(&finished, &all, MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
        if (!is_shared(memory))
            continue;
        madvise(memory + WORDS / 4, PAGE, MADV_DONTNEED); /* moves all of them out */
        begin_patience("a move never ended");
        if (++moves == MOVES)
            MPI_Ibarrier(WORLD, &finished);
    }
    MPI_Win_unlock_all(window.win);
    MPI_Sendrecv_replace(&done, 1, MPI_LONG, 1 - me, 0, 1 - me, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(own_word(&window, SUM) == done, "%ld sums are lost", done - own_word(&window, SUM));
    window_leave(&window);
    stopping = true;
    join_thread(worker);
    CHECK(memory[0] == turns && memory[WORDS - 1] == turns, "%ld stores are lost",
          turns - memory[0]);
    return end();
}
