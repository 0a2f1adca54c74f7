/* Threads that each wait for a lock on a window of their own all get it once the holder lets go,
 * however many wait at once. CASE_THREADS is their number. CASE_HOLD=long lasts until the
 * waiters have begun to probe the holder.
 * ranks: 2
 * routes: nic rxe
 * setting: CASE_THREADS=36
 * also with: CASE_THREADS=4 CASE_HOLD=long CH3RMA_PIN_LIMIT=1700K
 * also with: CASE_THREADS=270
 * stock: passes
 */
#include "case.h"

enum { ORIGIN = 0, HOLDER = 1, MOST = 300 };
enum { ALL_WAIT_MICROSECONDS = 200000, ALL_PROBE_MICROSECONDS = 1500000 };

static struct window windows[MOST];
static atomic_int started;

static void *lock_and_put(void *argument)
{
    const struct window *window = argument;
    const long one = 1;
    started++;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, window->win);
    put_word(window, HOLDER, 0, &one);
    MPI_Win_unlock(HOLDER, window->win);
    return NULL;
}

static void wait_in_threads(int count)
{
    pthread_t threads[MOST];
    hear(HOLDER);
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(lock_and_put, &windows[i]);
    while (started < count)
        sched_yield();
    tell(HOLDER);
    for (int i = 0; i < count; i++)
        join_thread(threads[i]);
}

/* The store just before the unlock would overwrite a put that came early. */
static void hold_all(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, windows[i].win);
    tell(ORIGIN);
    hear(ORIGIN);
    usleep(variable_is("CASE_HOLD", "long") ? ALL_PROBE_MICROSECONDS : ALL_WAIT_MICROSECONDS);
    for (int i = count - 1; i >= 0; i--) {
        *(long *)windows[i].memory = -1;
        MPI_Win_unlock(HOLDER, windows[i].win);
    }
}

int main(void)
{
    const char *text = getenv("CASE_THREADS");
    const int count = text ? (int)strtol(text, NULL, 10) : 36;
    begin(2, MPI_THREAD_MULTIPLE);
    if (count > MOST)
        give_up("too many threads");
    for (int i = 0; i < count; i++)
        windows[i] = window_open(CREATE, sizeof(long));
    begin_patience("the waiting threads are deadlocked");
    if (me == ORIGIN)
        wait_in_threads(count);
    else
        hold_all(count);
    MPI_Barrier(WORLD);
    end_patience();
    for (int i = 0; i < count; i++) {
        CHECK(own_word(&windows[i], 0) == (me == HOLDER), "the put to window %d is lost", i);
        window_close(&windows[i]);
    }
    return end();
}
