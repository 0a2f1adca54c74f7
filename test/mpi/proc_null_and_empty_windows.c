/* Every operation aimed at MPI_PROC_NULL must succeed, touch nothing and give a request that
 * completes. Ranks exposing zero bytes must still work as origins, and as targets of locks and
 * zero-count transfers.
 * ranks: 3
 */
#include "case.h"

static const int one = 1;
static const int two = 2;

static void aim_at_nobody(MPI_Win win, int *results)
{
    const int nobody = MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Put(&one, 1, MPI_INT, nobody, 0, 1, MPI_INT, win);
    MPI_Get(&results[0], 1, MPI_INT, nobody, 0, 1, MPI_INT, win);
    MPI_Accumulate(&one, 1, MPI_INT, nobody, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Get_accumulate(&one, 1, MPI_INT, &results[1], 1, MPI_INT, nobody, 0, 1, MPI_INT, MPI_SUM,
                       win);
    MPI_Fetch_and_op(&one, &results[2], MPI_INT, nobody, 0, MPI_SUM, win);
    MPI_Compare_and_swap(&one, &two, &results[3], MPI_INT, nobody, 0, win);
    MPI_Rput(&one, 1, MPI_INT, nobody, 0, 1, MPI_INT, win, &requests[0]);
    MPI_Rget(&results[4], 1, MPI_INT, nobody, 0, 1, MPI_INT, win, &requests[1]);
    MPI_Raccumulate(&one, 1, MPI_INT, nobody, 0, 1, MPI_INT, MPI_SUM, win, &requests[2]);
    MPI_Rget_accumulate(&one, 1, MPI_INT, &results[5], 1, MPI_INT, nobody, 0, 1, MPI_INT, MPI_SUM,
                        win, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

static void move_nothing(MPI_Win win, int rank)
{
    MPI_Request request;
    MPI_Put(NULL, 0, MPI_INT, rank, 0, 0, MPI_INT, win);
    MPI_Rget(NULL, 0, MPI_INT, rank, 0, 0, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, me == 1 ? sizeof(int) : 0);
    int results[] = {9, 9, 9, 9, 9, 9};
    MPI_Win_lock_all(0, window.win);
    aim_at_nobody(window.win, results);
    for (int rank = 0; flavor != DYNAMIC && rank < ranks; rank++)
        move_nothing(window.win, rank);
    MPI_Accumulate(&two, 1, MPI_INT, 1, at(&window, 1, 0), 1, MPI_INT, MPI_SUM, window.win);
    settle(window.win);
    for (int i = 0; i < LENGTH(results); i++)
        CHECK(results[i] == 9, "result buffer %d was written", i);
    if (me == 1)
        CHECK(*(int *)window.memory == 6, "sum is %d", *(int *)window.memory);
    MPI_Win_unlock_all(window.win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window.win);
    MPI_Win_unlock(2, window.win);
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
