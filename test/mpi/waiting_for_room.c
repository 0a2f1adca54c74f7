/* Rank 0 sends a stopped rank more than any queue holds. While it waits for room it still serves
 * two-sided traffic, and another of its threads can use another window. The stopped rank is resumed
 * only after that. With CASE_THREADS=single, only the first is tried.
 * ranks: 3
 * routes: shm nic mixed
 * also with: CASE_THREADS=single
 */
#include "pair.h"
#include "process.h"

enum { WORDS = 512, FLOOD = 4000, POLL_MICROSECONDS = 50000 };

static struct window all;
static atomic_int issued;

static void *flood(void *unused)
{
    static long ones[WORDS];
    ones[WORDS - 1] = 1;
    for (issued = 0; issued < FLOOD; issued++)
        MPI_Accumulate(ones, WORDS, MPI_LONG, OUTSIDER, 0, WORDS, MPI_LONG, MPI_SUM, all.win);
    MPI_Win_flush(OUTSIDER, all.win);
    return unused;
}

static void serve_messages(void)
{
    stage = "two-sided traffic";
    const pid_t stopped = stop_rank(OUTSIDER);
    if (me == 0) {
        MPI_Request request;
        MPI_Irecv(result_buffer, BUFFER_BYTES, MPI_BYTE, 1, 0, WORLD, &request);
        flood(NULL);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (me == 1) {
        usleep(POLL_MICROSECONDS);
        begin_patience("a rank that waits for room receives no message");
        MPI_Ssend(source_buffer, BUFFER_BYTES, MPI_BYTE, 0, 0, WORLD);
        end_patience();
        resume(stopped);
    }
}

static void let_other_thread_in(void)
{
    MPI_Comm pair = pair_comm();
    const pid_t stopped = stop_rank(OUTSIDER);
    if (me != OUTSIDER) {
        const bool floods = me == 0;
        issued = 0;
        const pthread_t thread = floods ? start_thread(flood, NULL) : pthread_self();
        for (int seen = 0; floods && (seen == 0 || seen != issued); usleep(POLL_MICROSECONDS))
            seen = issued;
        begin_patience("a thread that waits for room holds up another window");
        for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
            struct window window = pair_window(pair, flavor);
            use_and_free(&window, pair);
        }
        end_patience();
        if (floods) {
            resume(stopped);
            join_thread(thread);
        }
    }
    MPI_Comm_free(&pair);
}

int main(void)
{
    const bool threaded = !variable_is("CASE_THREADS", "single");
    begin(3, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    all = window_open(CREATE, WORDS * sizeof(long));
    MPI_Win_lock_all(0, all.win);
    add_to_word(&all, OUTSIDER, 0, 1);
    serve_messages();
    if (threaded)
        let_other_thread_in();
    settle(all.win);
    const long sum = ((long *)all.memory)[WORDS - 1];
    CHECK(me != OUTSIDER || sum == (threaded ? 2 : 1) * FLOOD, "%ld accumulates arrived", sum);
    MPI_Win_unlock_all(all.win);
    window_close(&all);
    return end();
}
