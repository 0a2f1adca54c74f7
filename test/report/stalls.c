/* Rank 1 holds rank 0 up in each kind of wait, until rank 0 has said what it waits for. Rank 0's
 * standard error goes to a file in the current folder. Run with CH3RMA_STALL_SECONDS. ranks: 3 */
#include "mpi/case.h"

#include <signal.h>

enum { WAITER, BLOCKER, BYSTANDER, SAID_BYTES = 1 << 16, FLOOD = 10000 };
enum { SETTLING_MICROSECONDS = 50000 }; /* a process must not stop inside the strict NIC's locks */

static const char *const SAID = "stalls.txt";
static const char *const NO_ROOM = "before it can send more to MPI_COMM_WORLD rank 1\n";

static bool has_said(const char *words)
{
    static char said[SAID_BYTES];
    FILE *file = fopen(SAID, "r");
    if (!file)
        give_up("cannot read what rank 0 said");
    said[fread(said, 1, sizeof said - 1, file)] = '\0';
    (void)fclose(file);
    return strstr(said, words) != NULL;
}

static void block_until_said(const char *words)
{
    const double start = MPI_Wtime();
    while (!has_said(words) && MPI_Wtime() - start < PATIENCE_SECONDS)
        usleep(1000);
    CHECK(has_said(words), "rank 0 never said: %s", words);
}

static void stall_on_lock(const struct window *window, enum hold held, enum hold wanted,
                          const char *words)
{
    long word = 0;
    MPI_Barrier(WORLD);
    if (me == BLOCKER) {
        acquire(held, BYSTANDER, 0, window->win);
        add_to_word(window, BYSTANDER, 0, 1);
        tell(WAITER);
        block_until_said(words);
        release(held, BYSTANDER, window->win);
    } else if (me == WAITER) {
        hear(BLOCKER);
        acquire(wanted, BYSTANDER, 0, window->win);
        get_word(window, BYSTANDER, 0, &word);
        release(wanted, BYSTANDER, window->win);
    }
}

/* The blocker is late to post, and then late to complete. */
static void stall_on_pscw(MPI_Win win)
{
    MPI_Group other = group_of(1, &(int){me == WAITER ? BLOCKER : WAITER});
    if (me == BLOCKER)
        block_until_said("on window \"table\" for rank 1's post\n");
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    if (me == BLOCKER)
        block_until_said("on window \"table\" for rank 1's completion\n");
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&other);
}

/* A stopped process answers nothing, so the waiter runs out of room for active messages. */
static void stall_on_room(const struct window *window)
{
    static const long one = 1;
    int blocker = getpid();
    MPI_Barrier(WORLD);
    MPI_Bcast(&blocker, 1, MPI_INT, BLOCKER, WORLD);
    if (me == WAITER) {
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window->win);
        const long before = add_to_word(window, BLOCKER, 0, 0);
        usleep(SETTLING_MICROSECONDS);
        CHECK(kill(blocker, SIGSTOP) == 0, "cannot stop rank 1");
        long added = 0;
        for (; added % FLOOD != 0 || !has_said(NO_ROOM); added++)
            MPI_Accumulate(&one, 1, MPI_LONG, BLOCKER, 0, 1, MPI_LONG, MPI_SUM, window->win);
        CHECK(add_to_word(window, BLOCKER, 0, 0) == before + added, "sums were lost");
        MPI_Win_unlock_all(window->win);
    } else {
        block_until_said(NO_ROOM);
        CHECK(kill(blocker, SIGCONT) == 0, "cannot resume rank 1");
    }
    MPI_Barrier(WORLD);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    if (me == WAITER && (!freopen(SAID, "w", stderr) || setvbuf(stderr, NULL, _IONBF, 0) != 0))
        give_up("cannot redirect standard error");
    struct window window = window_open(CREATE, sizeof(long));
    MPI_Win_set_name(window.win, "table");

    stall_on_lock(&window, SHARED, EXCLUSIVE, "for rank 2's lock; rank 1 holds it shared\n");
    stall_on_lock(&window, EXCLUSIVE, ALL, "for rank 1's exclusive lock to end\n");
    stall_on_lock(&window, ALL, EXCLUSIVE, "for rank 1's MPI_Win_unlock_all\n");
    stall_on_room(&window);
    if (me != BYSTANDER)
        stall_on_pscw(window.win);
    if (me == BLOCKER)
        block_until_said("on window \"table\" for rank 1's fence\n");
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);

    window_close(&window);
    return end();
}
