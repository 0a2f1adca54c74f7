/* One wrong put to rank 1 under the fatal handler. The argument says where it goes: "unattached",
 * "unmapped", "read-only", or "past-size" of a created window. If the job survives, it must have
 * arrived.
 * ranks: 2
 */
#include "mpi/case.h"

#include <sys/mman.h>

int main(int argc, char **argv)
{
    const long one = 1;
    begin(2, MPI_THREAD_SINGLE);
    if (argc != 2)
        give_up("usage: fatal PLACE");
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        give_up("out of memory");
    MPI_Aint addresses[MAX_RANKS] = {0};
    MPI_Win win;
    if (!strcmp(argv[1], "past-size")) {
        MPI_Win_create(pages, (MPI_Aint)page, 1, MPI_INFO_NULL, WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, pages, (MPI_Aint)page);
        share_address(pages, addresses);
    }
    check_transport(win);
    if (!strcmp(argv[1], "unmapped"))
        munmap(pages + page, page);
    if (!strcmp(argv[1], "read-only"))
        mprotect(pages + page, page, PROT_READ);
    MPI_Win_fence(0, win);
    if (me == 0)
        MPI_Put(&one, 1, MPI_LONG, 1, MPI_Aint_add(addresses[1], (MPI_Aint)page), 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Barrier(WORLD);
    CHECK(me == 0 || *(long *)(pages + page) == one, "the put is lost");
    MPI_Win_free(&win);
    return end();
}
