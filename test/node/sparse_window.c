/* A window that is larger than its control group, of which the program touches a word. */
#include "mpi/process.h"

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    const long mine = me + 1;
    struct window window = window_untouched(CREATE, 400 * MIB, MPI_INFO_NULL, WORLD);
    MPI_Win_fence(0, window.win);
    put_word(&window, 1 - me, 0, &mine);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    CHECK(*(long *)window.memory == 2 - me, "the put left %ld", *(long *)window.memory);
    window_close(&window);
    return end();
}
