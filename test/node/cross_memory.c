/* A put and a get on the private memory of a stopped neighbour, which only CMA can complete. */
#include "mpi/process.h"

enum { ORIGIN, TARGET };

int main(void)
{
    const long sent = 42;
    long fetched = 0;
    begin(2, MPI_THREAD_SINGLE);
    struct window window = window_open(CREATE, sizeof(long));
    const pid_t target = stop_rank(TARGET);
    if (me == ORIGIN) {
        begin_patience("cross-memory attach does not reach the neighbour");
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window.win);
        put_word(&window, TARGET, 0, &sent);
        MPI_Win_flush(TARGET, window.win);
        get_word(&window, TARGET, 0, &fetched);
        MPI_Win_unlock(TARGET, window.win);
        end_patience();
        CHECK(fetched == sent, "the get found %ld", fetched);
        resume(target);
    }
    window_close(&window);
    return end();
}
