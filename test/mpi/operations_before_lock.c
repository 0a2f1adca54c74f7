/* MPI_Win_lock on a remote rank returns before the lock is held, and no operation or test call
 * waits in its place: the holder lets go only on a message that is sent after they have all
 * returned.
 * ranks: 2
 * routes: nic rxe
 */
#include "completions.h"
#include "wrong.h"

enum { HOLDER = 0, ORIGIN = 1, BOUND = 32768, LARGE = BUFFER_BYTES / sizeof(long), STORED = 5 };

/* The store just before the unlock would overwrite whatever came early. */
static void hold(const struct window *window, int words)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, window->win);
    tell(ORIGIN);
    begin_patience("a call waits for the lock");
    hear(ORIGIN);
    end_patience();
    for (int i = 0; i < words; i++)
        ((long *)window->memory)[i] = STORED;
    MPI_Win_unlock(HOLDER, window->win);
}

static void ask_for_lock(const struct window *window, enum hold kind)
{
    hear(HOLDER);
    acquire(kind, HOLDER, 0, window->win);
}

static void issue_and_test(const struct window *window, enum call call, int words)
{
    static struct outcome outcome;
    const struct transfer transfer = longs(window->win, HOLDER, at(window, HOLDER, 0), words);
    const bool adds = call >= ACCUMULATE;
    const bool reads = call == GET || call == RGET || call == COMPARE_AND_SWAP;
    const bool fetches = reads || (adds && call != ACCUMULATE && call != RACCUMULATE);
    long *result = (long *)result_buffer;
    long last = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    ((long *)source_buffer)[words - 1] = 1;
    result[words - 1] = -1;
    ask_for_lock(window, call % 2 ? SHARED : EXCLUSIVE);
    start_call(call, &transfer, &request);
    for (enum completion completion = TEST; completion < COMPLETIONS; completion += 2)
        call_once(completion, 1, &request, true, &outcome);
    int done;
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    tell(HOLDER);
    /* Testing alone must bring the request to its end. */
    for (done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (call == RGET || call == RGET_ACCUMULATE)
        CHECK(result[words - 1] == STORED, "the request ended before its data came");
    MPI_Win_flush(HOLDER, window->win);
    get_word(window, HOLDER, words - 1, &last);
    MPI_Win_unlock(HOLDER, window->win);
    CHECK(!fetches || result[words - 1] == STORED, "it fetched %ld", result[words - 1]);
    CHECK(last == (reads ? STORED : adds ? STORED + 1 : 1), "it left %ld", last);
}

static void issue_many(const struct window *window)
{
    static long tickets[BOUND];
    const long one = 1;
    ask_for_lock(window, EXCLUSIVE);
    for (int i = 0; i < BOUND; i++)
        MPI_Fetch_and_op(&one, &tickets[i], MPI_LONG, HOLDER, at(window, HOLDER, 0), MPI_SUM,
                         window->win);
    tell(HOLDER);
    MPI_Win_unlock(HOLDER, window->win);
    for (int i = 0; i < BOUND; i++)
        CHECK(tickets[i] == STORED + i, "operation %d fetched %ld", i, tickets[i]);
}

static void test(enum flavor flavor)
{
    static const int sizes[] = {1, 1000, LARGE};
    if (flavor == CREATE_OVER_ALLOC_MEM)
        return; /* it would only repeat the created window, at length */
    struct window window = window_open(flavor, LARGE * sizeof(long));
    for (enum call call = 0; call < CALLS; call++) {
        stage = call_name(call);
        for (int i = 0; i < (call < FETCH_AND_OP ? LENGTH(sizes) : 1); i++) {
            if (me == HOLDER)
                hold(&window, sizes[i]);
            else
                issue_and_test(&window, call, sizes[i]);
            MPI_Barrier(WORLD);
        }
    }
    stage = "as many as may be queued";
    if (me == HOLDER)
        hold(&window, 1);
    else
        issue_many(&window);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
