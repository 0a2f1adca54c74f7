/* How often 1,000 puts from one 1 MiB buffer register it. Two ranks, over verbs. */
#include "pinning/spy.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { BYTES = 1 << 20, PUTS = 1000 };

static void put_many(const char *kind, char *buffer, MPI_Win win)
{
    memset(buffer, 1, BYTES);
    (void)spy_follow(buffer + BYTES / 2);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    for (int i = 0; i < PUTS; i++) {
        MPI_Put(buffer, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
        MPI_Win_flush(1, win);
    }
    MPI_Win_unlock(1, win);
    printf("%d puts from %s memory: %d registration(s)\n", PUTS, kind, spy_follow(NULL));
}

int main(int argc, char **argv)
{
    int rank = 0;
    void *base = NULL;
    char *from_alloc_mem = NULL;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &from_alloc_mem);
    char *from_malloc = malloc(BYTES);
    if (!from_malloc)
        abort();
    if (rank == 0) {
        put_many("malloc", from_malloc, win);
        put_many("MPI_Alloc_mem", from_alloc_mem, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    free(from_malloc);
    MPI_Free_mem(from_alloc_mem);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
