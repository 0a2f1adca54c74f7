/* Runs two ranks to a node, in a control group that has 64 MiB left for each node. A window is
 * pinned unless that would take more, and then it works all the same. */
#include "mpi/process.h"

#include <sys/mman.h>

enum { SMALL_MIB = 8, OVER_HALF_MIB = 40 };

/* Pinning makes every page resident. */
static long resident_mib_of(const char *start, size_t bytes)
{
    const size_t page = (size_t)getpagesize();
    unsigned char *flags = zeroed(bytes / page);
    size_t pages = 0;
    if (mincore((void *)(start - (uintptr_t)start % page), bytes, flags) != 0)
        give_up("mincore fails");
    for (size_t k = 0; k < bytes / page; k++)
        pages += flags[k] & 1;
    free(flags);
    return (long)(pages * page / MIB);
}

/* Each rank sends a mebibyte to the rank in its place on the other node. */
static void check(enum flavor flavor, long mib, bool pinned)
{
    const int peer = (me + 2) % ranks;
    struct window window = window_untouched(flavor, (size_t)mib * MIB, MPI_INFO_NULL, WORLD);
    char *sent = memset(zeroed(MIB), 1 + me, MIB);
    MPI_Win_fence(0, window.win);
    MPI_Put(sent, MIB, MPI_CHAR, peer, at(&window, peer, 0), MIB, MPI_CHAR, window.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    CHECK(((char *)window.memory)[MIB - 1] == 1 + peer, "the put did not arrive");
    const long resident = resident_mib_of(window.memory, (size_t)mib * MIB);
    CHECK((resident >= mib - 1) == pinned, "%ld of %ld MiB are resident", resident, mib);
    free(sent);
    window_close(&window);
}

static void check_refusal(void)
{
    void *memory;
    MPI_Win win;
    int class = MPI_SUCCESS;
    stage = "too large";
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Win_allocate(OVER_HALF_MIB * MIB, 1, MPI_INFO_NULL, WORLD, &memory, &win),
                    &class);
    CHECK(class == MPI_ERR_NO_MEM, "the class is %d", class);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for (enum flavor flavor = ALLOCATE; flavor <= DYNAMIC; flavor++) {
        check(flavor, SMALL_MIB, true);
        check(flavor, OVER_HALF_MIB, false);
    }
    check(CREATE, me % 2 ? 1 : OVER_HALF_MIB, true); /* together they fit */
    check_refusal();
    return end();
}
