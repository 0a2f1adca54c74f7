/* While one thread's fork copies shared pages out, another maps new memory over a part of them. The
 * old bytes must not come back there, and must come back everywhere else.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

enum { BYTES = 64 * MIB, HOLE = 20 * MIB + 3 * PAGE, HOLE_BYTES = 5 * PAGE };

static void *fork_once(void *unused)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child > 0 && waitpid(child, NULL, 0) == child, "cannot fork");
    return unused;
}

int main(void)
{
    begin_sharing();
    if (!has_userfaultfd(0))
        skip("without privilege, the pages of a process with threads do not move out");
    char *memory = memset(new_pages(NULL, BYTES), 'x', BYTES);
    char *hole = memory + HOLE;
    struct window window = window_over(DYNAMIC, memory, BYTES);
    get_shared(&window);
    MPI_Barrier(WORLD);
    const pthread_t forker = start_thread(fork_once, NULL);
    while (is_shared(hole))
        continue;
    memset(new_pages(hole, HOLE_BYTES), 'y', HOLE_BYTES);
    join_thread(forker);
    CHECK(holds_only(hole, 'y', HOLE_BYTES), "the move has replaced a newer mapping");
    CHECK(holds_only(memory + PAGE, 'x', HOLE - PAGE) &&
              holds_only(hole + HOLE_BYTES, 'x', BYTES - HOLE - HOLE_BYTES - PAGE),
          "the move has lost bytes");
    window_leave(&window);
    munmap(memory, BYTES);
    return end();
}
