/* An accumulate through a new view does not pass one that has not left for the ring yet.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

enum { SETTLING_MICROSECONDS = 20000 };

/* Outside MPI, where nothing is sent. */
static void wait_until_it_shares(int process)
{
    char line[LINE_BYTES];
    for (bool shares = false; !shares; usleep(SETTLING_MICROSECONDS)) {
        (void)snprintf(line, sizeof line, "/proc/%d/maps", process);
        FILE *file = fopen(line, "r");
        while (file && fgets(line, sizeof line, file))
            shares |= strstr(line, "ch3rma-pages") != NULL;
        if (!file || fclose(file))
            give_up("cannot read the other rank's mappings");
    }
}

int main(void)
{
    static const long values[] = {1, 2};
    int process = getpid();
    begin_sharing();
    MPI_Bcast(&process, 1, MPI_INT, 1, WORLD);
    struct window window = window_over(CREATE, new_pages(NULL, PAGE), PAGE);
    MPI_Barrier(WORLD); /* rank 1 has named its price */
    if (me == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
        MPI_Accumulate(&values[0], 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_REPLACE, window.win);
        wait_until_it_shares(process);
        MPI_Accumulate(&values[1], 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_REPLACE, window.win);
        MPI_Win_unlock(1, window.win);
    }
    MPI_Barrier(WORLD);
    CHECK(me == 0 || own_word(&window, 0) == values[1], "the first accumulate came last");
    window_leave(&window);
    return end();
}
