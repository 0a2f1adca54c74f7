/* The job's one warning appears although rank 0 had no part in the error and the window is long
 * freed, and nothing is printed before MPI_Finalize.
 * ranks: 4
 * tolerated: yes
 * stock: passes
 */
#include "case.h"

#include <sys/mman.h>

int main(void)
{
    static long unattached = 42;
    MPI_Aint addresses[MAX_RANKS];
    MPI_Comm pair;
    begin(4, MPI_THREAD_SINGLE);
    const int standard_error = dup(STDERR_FILENO);
    const int capture = memfd_create("stderr", 0);
    if (standard_error < 0 || capture < 0)
        give_up("out of descriptors");
    share_address(&unattached, addresses);
    MPI_Comm_split(WORLD, me % 2, me, &pair);
    struct window window = window_on(pair, DYNAMIC, sizeof(long));
    long got = -1;
    dup2(capture, STDERR_FILENO); /* an abort's message is lost too */
    if (me == 3) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
        MPI_Get(&got, 1, MPI_LONG, 0, addresses[1], 1, MPI_LONG, window.win);
        MPI_Win_unlock(0, window.win);
    }
    window_close(&window);
    MPI_Comm_free(&pair);
    dup2(standard_error, STDERR_FILENO);
    CHECK(me != 3 || got == unattached, "the get gave %ld", got);
    CHECK(lseek(capture, 0, SEEK_END) == 0, "something was printed before MPI_Finalize");
    return end();
}
