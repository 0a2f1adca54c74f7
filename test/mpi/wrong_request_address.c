/* A wait is what tells a program that its buffer is filled. So MPI_Rget or MPI_Rget_accumulate of
 * an unattached address fails in the call or in its wait or test, and then not again in a flush.
 * The requests beside it succeed.
 * ranks: 3
 * setting: CH3RMA_CHECKS=strict
 * also with: CH3RMA_CHECKS=auto
 */
#include "completions.h"
#include "wrong.h"

enum { WORDS = 20000, GOOD_VALUE = 7 };

static MPI_Aint unattached[MAX_RANKS];

static void fetch_wrongly(const struct window *window, const struct transfer *stray, enum call call,
                          enum completion completion)
{
    const int rank = stray->rank;
    long good[2] = {0};
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int codes[3];
    MPI_Rget(&good[0], 1, MPI_LONG, rank, at(window, rank, 0), 1, MPI_LONG, window->win,
             &requests[0]);
    const int code = start_call(call, stray, &requests[1]);
    if (code != MPI_SUCCESS)
        requests[1] = MPI_REQUEST_NULL;
    MPI_Rget(&good[1], 1, MPI_LONG, rank, at(window, rank, 0), 1, MPI_LONG, window->win,
             &requests[2]);
    complete_all(completion, 3, requests, statuses, codes);
    CHECK_REFUSED(code ? code : codes[1], MPI_ERR_RMA_RANGE, "target %d", rank);
    CHECK(!codes[0] && !codes[2] && good[0] == GOOD_VALUE && good[1] == GOOD_VALUE,
          "the requests beside %s failed", call_name(call));
    CHECK_ACCEPTED(MPI_Win_flush(rank, window->win));
}

int main(void)
{
    static const int counts[] = {1, WORDS};
    begin(3, MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    struct window window = forgiving_window(DYNAMIC, sizeof(long));
    long *words = zeroed(WORDS * sizeof(long));
    share_address(words, unattached);
    MPI_Win_lock_all(0, window.win);
    *(long *)window.memory = GOOD_VALUE;
    settle(window.win);
    for (int rank = 0; me == 0 && rank < ranks; rank++) {
        for (int i = 0; i < LENGTH(counts); i++) {
            const struct transfer stray = longs(window.win, rank, unattached[rank], counts[i]);
            for (enum completion completion = 0; completion < COMPLETIONS; completion++) {
                stage = completion_name(completion);
                fetch_wrongly(&window, &stray, RGET, completion);
                fetch_wrongly(&window, &stray, RGET_ACCUMULATE, completion);
            }
        }
    }
    CHECK_ACCEPTED(MPI_Win_unlock_all(window.win));
    window_close(&window);
    CHECK(all_zero(words, WORDS * sizeof(long)), "unattached memory was written");
    free(words);
    return end();
}
