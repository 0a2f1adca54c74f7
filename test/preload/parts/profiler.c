/* A profiler, as a shared library. Rank 0 prints what it has seen. */
#include <mpi.h>
#include <stdio.h>

static int inits, allocations, frees, reductions;

int MPI_Init(int *argc, char ***argv)
{
    inits++;
    return PMPI_Init(argc, argv);
}

int MPI_Win_allocate(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr,
                     MPI_Win *win)
{
    allocations++;
    return PMPI_Win_allocate(size, disp_unit, info, comm, baseptr, win);
}

int MPI_Win_free(MPI_Win *win)
{
    frees++;
    return PMPI_Win_free(win);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    reductions++;
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Finalize(void)
{
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int error = PMPI_Finalize();
    if (rank == 0)
        printf("profiler: %d init, %d allocate, %d free, %d allreduce\n", inits, allocations, frees,
               reductions);
    return error;
}
