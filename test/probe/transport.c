/* Prints the route of an allocated window: "shm", "verbs", "mixed", or "stock" if it is not ours.
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    char transport[MPI_MAX_INFO_VAL + 1];
    int rank, found;
    void *base;
    MPI_Win win;
    MPI_Info info;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "ch3rma_transport", MPI_MAX_INFO_VAL, transport, &found);
    if (rank == 0)
        puts(found ? transport : "stock");
    MPI_Info_free(&info);
    MPI_Win_free(&win);
    MPI_Finalize();
    return 0;
}
