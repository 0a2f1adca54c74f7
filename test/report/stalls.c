/* Rank 1 holds rank 0 up in each kind of wait, until rank 0 has said what it waits for. Rank 0's
 * standard error goes to a file in the current folder. Run with CH3RMA_STALL_SECONDS. ranks: 3 */
#include "mpi/case.h"

enum { WAITER, BLOCKER, BYSTANDER, SAID_BYTES = 1 << 16 };

static const char *const SAID = "stalls.txt";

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

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    if (me == WAITER && (!freopen(SAID, "w", stderr) || setvbuf(stderr, NULL, _IONBF, 0) != 0))
        give_up("cannot redirect standard error");
    struct window window = window_open(CREATE, sizeof(long));
    MPI_Win_set_name(window.win, "table");

    stall_on_lock(&window, SHARED, EXCLUSIVE, "for rank 2's lock; rank 1 holds it shared\n");
    stall_on_lock(&window, EXCLUSIVE, ALL, "; rank 1 holds it exclusively\n");
    MPI_Barrier(WORLD);
    if (me != BYSTANDER)
        stall_on_pscw(window.win);
    if (me == BLOCKER)
        block_until_said("on window \"table\" for rank 1's fence\n");
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);

    window_close(&window);
    return end();
}
