/* MPI_Alloc_mem and MPI_Free_mem are malloc and free: a block of either may be resized or freed by
 * the other, also after it was a window's memory. Erroneous but common.
 * ranks: 2
 * stock: passes
 */
#include "case.h"

enum way { CALLOC_THEN_FREE_MEM, ALLOC_MEM_THEN_FREE, ALLOC_MEM_THEN_REALLOC, WAYS };

static void use_as_window(long *words, size_t bytes)
{
    const long mine = me + 1;
    MPI_Win win;
    MPI_Win_create(words, (MPI_Aint)bytes, sizeof(long), MPI_INFO_NULL, WORLD, &win);
    check_transport(win);
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_LONG, 1 - me, 0, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(words[0] == 2 - me, "the put left %ld", words[0]);
    MPI_Win_free(&win);
}

static void test(enum way way, size_t bytes)
{
    long *words =
        private_memory(way == CALLOC_THEN_FREE_MEM ? CREATE : CREATE_OVER_ALLOC_MEM, bytes);
    use_as_window(words, bytes);
    if (way == ALLOC_MEM_THEN_REALLOC) {
        words = realloc(words, 3 * bytes);
        if (!words)
            give_up("out of memory");
        CHECK(words[0] == 2 - me, "realloc left %ld", words[0]);
        use_as_window(words, 3 * bytes);
    }
    if (way == ALLOC_MEM_THEN_FREE)
        free(words);
    else
        MPI_Free_mem(words);
}

int main(void)
{
    static const char *const names[WAYS] = {"calloc, MPI_Free_mem", "MPI_Alloc_mem, free",
                                            "MPI_Alloc_mem, realloc"};
    begin(2, MPI_THREAD_SINGLE);
    for (enum way way = 0; way < WAYS; way++) {
        stage = names[way];
        for (size_t bytes = 64; bytes <= 4 << 20; bytes *= 16)
            test(way, bytes);
    }
    return end();
}
