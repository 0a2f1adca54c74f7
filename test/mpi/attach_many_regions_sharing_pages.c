/* A dynamic window must take 1000 small disjoint regions that share pages, and detaching some must
 * leave their page neighbours reachable. The number is a user requirement: MPI-3.1 lets attach fail
 * for lack of resources.
 * ranks: 2
 */
#include "case.h"

enum { REGIONS = 1000 };

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    int peer = 1 - me;
    long(*node)[5] = zeroed(REGIONS * sizeof *node);
    long value[REGIONS];
    MPI_Aint mine[REGIONS];
    MPI_Aint theirs[REGIONS];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    check_transport(win);
    for (int step = 0; step < REGIONS; step++) {
        int i = step * 7 % REGIONS; /* not in address order */
        MPI_Win_attach(win, node[i], 3 * sizeof(long));
        MPI_Get_address(&node[i][2], &mine[i]);
        value[i] = i + 1;
    }
    MPI_Sendrecv(mine, REGIONS, MPI_AINT, peer, 0, theirs, REGIONS, MPI_AINT, peer, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < REGIONS; i++)
        MPI_Put(&value[i], 1, MPI_LONG, peer, theirs[i], 1, MPI_LONG, win);
    settle(win);
    for (int i = 0; i < REGIONS; i += 2)
        MPI_Win_detach(win, node[i]);
    MPI_Barrier(WORLD);
    for (int i = 1; i < REGIONS; i += 2)
        MPI_Accumulate(&value[i], 1, MPI_LONG, peer, theirs[i], 1, MPI_LONG, MPI_SUM, win);
    settle(win);
    for (int i = 0; i < REGIONS; i++)
        CHECK(node[i][2] == value[i] * (1 + i % 2) && !node[i][1] && !node[i][3],
              "region %d holds %ld", i, node[i][2]);
    MPI_Win_unlock_all(win);
    for (int i = 1; i < REGIONS; i += 2)
        MPI_Win_detach(win, node[i]);
    MPI_Win_free(&win);
    free(node);
    return end();
}
