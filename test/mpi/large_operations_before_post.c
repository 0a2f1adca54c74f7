/* No operation waits for the target's post, however large: the target posts only on a message that
 * is sent after the call has returned. MPI_Win_test does not wait for the origin either.
 * ranks: 2
 */
#include "wrong.h"

enum { TARGET = 0, ORIGIN = 1, WORDS = BUFFER_BYTES / sizeof(long), STORED = 5 };

static void post_when_told(const struct window *window, MPI_Group origin, long wanted)
{
    long *last = (long *)window->memory + WORDS - 1;
    int done;
    begin_patience("a call waits for the post");
    hear(ORIGIN);
    end_patience();
    *last = STORED;
    MPI_Win_post(origin, 0, window->win);
    MPI_Win_test(window->win, &done);
    CHECK(!done, "the epoch ended before MPI_Win_complete");
    tell(ORIGIN);
    while (!done)
        MPI_Win_test(window->win, &done);
    CHECK(*last == wanted, "it left %ld", *last);
}

static void issue_early(const struct window *window, MPI_Group target, enum call call)
{
    const struct transfer transfer = longs(window->win, TARGET, at(window, TARGET, 0), WORDS);
    long *last = (long *)result_buffer + WORDS - 1;
    ((long *)source_buffer)[WORDS - 1] = 1;
    *last = -1;
    MPI_Win_start(target, 0, window->win);
    attempt(call, &transfer);
    tell(TARGET);
    hear(TARGET);
    MPI_Win_complete(window->win);
    CHECK(*last == (call == GET || call == GET_ACCUMULATE ? STORED : -1), "it fetched %ld", *last);
}

static void test(enum flavor flavor)
{
    static const struct {
        enum call call;
        long leaves;
    } rows[] = {{PUT, 1}, {GET, STORED}, {ACCUMULATE, STORED + 1}, {GET_ACCUMULATE, STORED + 1}};
    struct window window = window_open(flavor, WORDS * sizeof(long));
    MPI_Group peer = group_of(1, (int[]){1 - me});
    for (int i = 0; i < LENGTH(rows); i++) {
        stage = call_name(rows[i].call);
        if (me == TARGET)
            post_when_told(&window, peer, rows[i].leaves);
        else
            issue_early(&window, peer, rows[i].call);
    }
    MPI_Group_free(&peer);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
