/* usage: too_large one|together
 *
 * A window that the node cannot back, by one rank's share or only by all together, gets
 * MPI_ERR_NO_MEM on every rank, and a modest one still works. ranks: 2 */
#include "faults.h"

#include <sys/sysinfo.h>

typedef int allocator(MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *);

static void expect_refusal(allocator *allocate, MPI_Aint bytes)
{
    void *memory;
    MPI_Win win;
    int code = allocate(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    if (code == MPI_SUCCESS)
        give_up("a window larger than memory was granted");
    print_error("the allocation", code);
    CHECK(class_of(code) == MPI_ERR_NO_MEM, "the class is %d", class_of(code));
}

int main(int argc, char **argv)
{
    begin(2, MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    struct sysinfo facts;
    if (argc != 2 || sysinfo(&facts) != 0)
        give_up("usage: too_large one|together");
    MPI_Aint all = (MPI_Aint)((facts.totalram + facts.totalswap) * facts.mem_unit);
    MPI_Aint bytes = strcmp(argv[1], "one") == 0 ? me * (all + all / 8) : all / 2 + all / 16;
    expect_refusal(MPI_Win_allocate, bytes);
    expect_refusal(MPI_Win_allocate_shared, bytes);

    struct window window = window_open(ALLOCATE, sizeof(long));
    MPI_Win_lock_all(0, window.win);
    CHECK(add_to_word(&window, 1 - me, 0, 7) == 0 && add_to_word(&window, 1 - me, 0, 0) == 7,
          "the next window does not work");
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    return end() || leaks();
}
