/* The calls on requests beyond waits and tests, and those of MPI-4 where the host has them: large
 * counts, MPI_Request_get_status_any and its like.
 * ranks: 2
 * routes: shm nic
 */
#include "mpi/case.h"

enum { VALUE = 42 };

static MPI_Request start_get(const struct window *window, long *value)
{
    MPI_Request request;
    *value = 0;
    MPI_Rget(value, 1, MPI_LONG, 1 - me, at(window, 1 - me, 0), 1, MPI_LONG, window->win, &request);
    return request;
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
static void statuses_of_several(const struct window *window)
{
    long value;
    int done = 0;
    int indices[2];
    MPI_Status statuses[2];
    MPI_Request requests[2] = {MPI_REQUEST_NULL, start_get(window, &value)};
    MPI_Irecv(NULL, 0, MPI_BYTE, me, 0, WORLD, &requests[0]);
    while (!done)
        MPI_Request_get_status_any(2, requests, indices, &done, statuses);
    CHECK(indices[0] == 1 && value == VALUE, "request %d came first", indices[0]);
    MPI_Request_get_status_some(2, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == 1, "%d requests are done", done);
    MPI_Request_get_status_all(2, requests, &done, statuses);
    CHECK(!done, "the receive is done");
    tell(me);
    MPI_Waitall(2, requests, statuses);
}
#endif

static void requests(enum flavor flavor)
{
    long value;
    struct window window = window_open(flavor, sizeof value);
    MPI_Win_lock_all(0, window.win);
    *(long *)window.memory = VALUE;
    settle(window.win);
    for (int round = 0; round < 3; round++) {
        MPI_Request request = start_get(&window, &value);
        MPI_Request_free(&request);
        MPI_Win_flush(1 - me, window.win);
        CHECK(request == MPI_REQUEST_NULL && value == VALUE, "a freed request got %ld", value);
    }
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    statuses_of_several(&window);
#endif
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

#if MPI_VERSION >= 4
static void use_with_large_counts(MPI_Win win, long *memory)
{
    const long value = VALUE;
    long got[2] = {0};
    check_transport(win);
    MPI_Win_fence(0, win);
    MPI_Put_c(&value, 1, MPI_LONG, 1 - me, 1, 1, MPI_LONG, win);
    MPI_Put_c(NULL, 0, MPI_LONG, MPI_PROC_NULL, 0, 0, MPI_LONG, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate_c(&value, 1, MPI_LONG, 1 - me, 1, 1, MPI_LONG, MPI_SUM, win);
    MPI_Get_accumulate_c(&value, 1, MPI_LONG, &got[0], 1, MPI_LONG, 1 - me, 1, 1, MPI_LONG, MPI_SUM,
                         win);
    MPI_Win_fence(0, win);
    MPI_Get_c(&got[1], 1, MPI_LONG, 1 - me, 1, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(got[0] == 2 * value && got[1] == 3 * value && memory[1] == got[1], "got %ld and %ld",
          got[0], got[1]);
    MPI_Win_free(&win);
}

static void large_counts(void)
{
    long own[2];
    long *memory;
    long *other;
    MPI_Aint size, unit;
    MPI_Win win;
    MPI_Win_create_c(own, sizeof own, sizeof *own, MPI_INFO_NULL, WORLD, &win);
    use_with_large_counts(win, own);
    MPI_Win_allocate_c(sizeof own, sizeof *own, MPI_INFO_NULL, WORLD, &memory, &win);
    use_with_large_counts(win, memory);
    MPI_Win_allocate_shared_c(sizeof own, sizeof *own, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_shared_query_c(win, 1 - me, &size, &unit, &other);
    CHECK(size == sizeof own && unit == sizeof *own && other == memory + (me ? -2 : 2),
          "the other's part has %ld bytes in units of %ld", (long)size, (long)unit);
    use_with_large_counts(win, memory);
}
#endif

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(requests);
#if MPI_VERSION >= 4
    large_counts();
#endif
    return end();
}
