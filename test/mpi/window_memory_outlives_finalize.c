/* Memory that the program never freed is still there after MPI_Finalize: its blocks, its windows,
 * and its neighbours' parts of a shared window, even once those neighbours have gone.
 * ranks: 3
 * stock: passes
 */
#include "case.h"

enum { MOST_PARTS = 32, OTHERS_EXIT_MICROSECONDS = 50000 };

static struct part {
    const char *what;
    const char *memory;
    MPI_Aint bytes;
    char mark;
} parts[MOST_PARTS];
static int kept;

static void keep(const char *what, const char *memory, MPI_Aint bytes, int mark)
{
    parts[kept++] = (struct part){what, memory, bytes, (char)mark};
}

static void keep_shared(MPI_Comm node, MPI_Aint bytes)
{
    char *memory;
    int self;
    int members;
    int unit;
    MPI_Win win;
    MPI_Comm_rank(node, &self);
    MPI_Comm_size(node, &members);
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, node, &memory, &win);
    check_transport(win);
    memset(memory, self + 1, (size_t)bytes);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int rank = 0; rank < members; rank++) {
        MPI_Win_shared_query(win, rank, &bytes, &unit, &memory);
        keep("a part of a shared window", memory, bytes, rank + 1);
    }
}

int main(void)
{
    static const MPI_Aint sizes[] = {24, 100000, 3 << 20};
    begin(3, MPI_THREAD_SINGLE);
    MPI_Comm node = node_comm();
    for (int i = 0; i < LENGTH(sizes); i++) {
        static char *block;
        MPI_Alloc_mem(sizes[i], MPI_INFO_NULL, &block);
        keep("a block", memset(block, 'b', (size_t)sizes[i]), sizes[i], 'b');
        const struct window window = window_open(ALLOCATE, (size_t)sizes[i]);
        keep("a window", memset(window.memory, 'w', (size_t)sizes[i]), sizes[i], 'w');
        keep_shared(node, sizes[i]);
    }
    MPI_Comm_free(&node);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (me == 0)
        usleep(OTHERS_EXIT_MICROSECONDS);
    for (const struct part *part = parts; part < parts + kept; part++)
        CHECK(part->memory[0] == part->mark &&
                  !memcmp(part->memory, part->memory + 1, (size_t)part->bytes - 1),
              "%s of %ld bytes has changed", part->what, (long)part->bytes);
    if (me == 0 && !errors)
        puts(" No Errors");
    return errors != 0;
}
