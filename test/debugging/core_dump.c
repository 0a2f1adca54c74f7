/* Rank 0 marks each kind of memory that MPI allocates, and dumps core. gdb is to find the marks
 * behind the three pointers. */
#include "mpi/case.h"

#include <sys/resource.h>

enum { BYTES = 1 << 20 };

char *block, *allocated, *shared;

static void mark(char *memory, const char *text)
{
    memcpy(memory + BYTES / 2, text, strlen(text) + 1);
}

static _Noreturn void dump_core(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_CORE, &limit) ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max}))
        give_up("cannot allow core files");
    (void)signal(SIGABRT, SIG_DFL);
    abort();
}

int main(void)
{
    MPI_Win wins[2];
    begin(2, MPI_THREAD_SINGLE);
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &block);
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &allocated, &wins[0]);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, WORLD, &shared, &wins[1]);
    for (int i = 0; i < LENGTH(wins); i++)
        check_transport(wins[i]);
    if (errors)
        give_up("the windows are not the ones to test");
    mark(block, "mark of the block");
    mark(allocated, "mark of the allocated window");
    mark(shared, "mark of the shared window");
    MPI_Barrier(WORLD);
    if (me == 0)
        dump_core();
    pause(); /* until the launcher ends the job */
    return 1;
}
