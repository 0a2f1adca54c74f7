/* If one rank's memory is out of the CPU's reach, as a GPU's is, all leave the window to the host.
 * The next window is the engine's again.
 * ranks: 2
 * routes: shm
 * fallback: allowed
 */
#include "mpi/case.h"

#include <sys/mman.h>

enum { BYTES = 4096 };

int main(void)
{
    char transport[TRANSPORT_BYTES];
    MPI_Win win;
    begin(2, MPI_THREAD_SINGLE);
    long *memory = mmap(NULL, BYTES, me == 0 ? PROT_READ | PROT_WRITE : PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        give_up("cannot map a page");
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    read_hint(win, "ch3rma_transport", transport, sizeof transport);
    CHECK(!strcmp(transport, "none"), "ch3rma_transport is %s", transport);

    struct window ours = window_open(CREATE, sizeof(long));
    const long value = 5;
    MPI_Win_fence(0, win);
    if (me == 1)
        MPI_Put(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(me == 1 || *memory == value, "the host's put is lost");
    window_close(&ours);
    MPI_Win_free(&win);
    return end();
}
