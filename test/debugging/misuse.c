/* One misuse of MPI_Alloc_mem's memory, named by the argument, for a memory checker to find. With
 * "none" the same calls are made rightly.
 * ranks: 2
 */
#include "mpi/case.h"

static const char *misuse;

static bool commits(const char *name)
{
    return !strcmp(misuse, name);
}

/* Kept out of line, so that a report names it. */
__attribute__((noinline)) static void misuse_block(MPI_Aint bytes)
{
    char *block;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &block);
    volatile char *seen = block;
    seen[commits("overrun") ? bytes : bytes - 1] = 1;
    MPI_Free_mem(block);
    if (commits("use_after_free"))
        seen[0] = 1;
}

__attribute__((noinline)) static void misuse_origin(const struct window *window, int words)
{
    long *origin;
    const MPI_Aint bytes = words * (MPI_Aint)sizeof(long);
    const MPI_Aint allocated = commits("put_overrun") ? bytes - (MPI_Aint)sizeof(long) : bytes;
    MPI_Alloc_mem(allocated, MPI_INFO_NULL, &origin);
    memset(origin, 1, (size_t)allocated);
    if (commits("put_after_free"))
        MPI_Free_mem(origin);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window->win);
    MPI_Put(origin, words, MPI_LONG, 1, at(window, 1, 0), words, MPI_LONG, window->win);
    MPI_Win_unlock(1, window->win);
    if (!commits("put_after_free"))
        MPI_Free_mem(origin);
}

int main(int argc, char **argv)
{
    begin(2, MPI_THREAD_SINGLE);
    if (argc != 4)
        give_up("usage: misuse NAME FLAVOR WORDS");
    misuse = argv[1];
    const int words = (int)strtol(argv[3], NULL, 10);
    struct window window =
        window_open((enum flavor)strtol(argv[2], NULL, 10), (size_t)words * sizeof(long));
    if (me == 0) {
        misuse_block(words * (MPI_Aint)sizeof(long));
        misuse_origin(&window, words);
    }
    MPI_Barrier(WORLD);
    CHECK(me == 0 || !commits("none") || own_word(&window, words - 1), "the put is lost");
    window_close(&window);
    return end();
}
