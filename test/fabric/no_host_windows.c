/* Preloaded, it plays a host that has no one-sided transport of its own between these ranks. */
#include <mpi.h>

int MPI_Win_allocate(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr,
                     MPI_Win *win)
{
    int length = 0;
    int for_host = 0;
    if (info != MPI_INFO_NULL)
        MPI_Info_get_valuelen(info, "ch3rma_enable", &length, &for_host);
    return for_host ? MPI_ERR_WIN : PMPI_Win_allocate(size, disp_unit, info, comm, baseptr, win);
}
