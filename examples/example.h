/* What the examples share. They use standard MPI only, and run on any MPI library. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

/* Collective. Prints who served the window and whether every rank's answer was right, and returns
 * the program's exit status. */
static inline int report(MPI_Win win, bool right)
{
    char transport[MPI_MAX_INFO_VAL + 1];
    int rank, found, wrong = !right;
    MPI_Info info;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "ch3rma_transport", MPI_MAX_INFO_VAL, transport, &found);
    MPI_Info_free(&info);
    if (rank == 0)
        printf("transport: %s\nanswer: %s\n", found ? transport : "stock",
               wrong ? "WRONG" : "right");
    return wrong;
}

#endif
