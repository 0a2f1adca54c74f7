/* A forked child sees its parent's MPI_Alloc_mem blocks, and its writes do not reach them, even
 * while they are a window's memory. The window works afterwards.
 * ranks: 2
 * stock: passes
 */
#include "mpi/case.h"

#include <sys/wait.h>

enum { PARENTS = 'p', CHILDS = 'c' };

static void test(size_t bytes, bool in_window)
{
    struct window window = window_open(CREATE_OVER_ALLOC_MEM, bytes);
    char *block = in_window ? window.memory : private_memory(CREATE_OVER_ALLOC_MEM, bytes);
    int status = -1;
    memset(block, PARENTS, bytes);
    const pid_t child = fork();
    if (child == 0) {
        const bool inherited = block[0] == PARENTS && block[bytes - 1] == PARENTS;
        for (size_t i = 0; i < bytes; i++)
            ((volatile char *)block)[i] = CHILDS;
        _exit(!inherited);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0,
          "the child of a block of %zu bytes ended with %#x", bytes, (unsigned)status);
    CHECK(!memchr(block, CHILDS, bytes), "the child wrote to a block of %zu bytes", bytes);

    const long mine = me + 1;
    MPI_Win_fence(0, window.win);
    put_word(&window, 1 - me, 0, &mine);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    CHECK(own_word(&window, 0) == 2 - me, "the put after the fork is lost");
    window_close(&window);
    if (!in_window)
        MPI_Free_mem(block);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for (size_t bytes = 16; bytes <= 4 << 20; bytes *= 64) {
        test(bytes, false);
        test(bytes, true);
    }
    return end();
}
