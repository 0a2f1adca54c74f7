/* Lock, put, get, accumulate, fetch-and-op and unlock finish while the target computes. All the
 * target's threads are bound to one core, so the agent has to win it. The target stops only when
 * the origin sets a word of its memory, after the epochs. MPI itself would let the origin wait.
 * ranks: 2
 */
#include "process.h"

#include <time.h>

enum { ORIGIN = 0, TARGET = 1, EPOCHS = 10, STEPS_BETWEEN_LOOKS = 100000 };
enum word { VALUE, COUNTER, SUM, COMPUTING, STOP, WORDS };

static cpu_set_t own_core;

/* The ranks get different cores if there are two. */
static void choose_core(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        give_up("cannot read the affinity");
    int skipped = me % CPU_COUNT(&allowed);
    int core = 0;
    while (!CPU_ISSET(core, &allowed) || skipped-- > 0)
        core++;
    CPU_SET(core, &own_core);
}

/* Threads that start later inherit the binding. */
static long bind_thread(int thread)
{
    return sched_setaffinity(thread, sizeof own_core, &own_core) != 0;
}

static void compute(_Atomic long *words)
{
    static volatile double sum;
    const time_t start = time(NULL);
    words[COMPUTING] = 1;
    while (!words[STOP] && time(NULL) - start < PATIENCE_SECONDS)
        for (int i = 1; i < STEPS_BETWEEN_LOOKS; i++)
            sum = sum + 1.0 / i;
    CHECK(words[STOP], "the origin waits for this rank to stop computing");
}

static void run_epoch(const struct window *window, long earlier_epochs)
{
    const long seven = 7;
    const long value = earlier_epochs + 1;
    long got = -1;
    long fetched = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window->win);
    put_word(window, TARGET, VALUE, &value);
    MPI_Win_flush(TARGET, window->win);
    get_word(window, TARGET, VALUE, &got);
    MPI_Fetch_and_op(&seven, &fetched, MPI_LONG, TARGET, at(window, TARGET, COUNTER * sizeof(long)),
                     MPI_SUM, window->win);
    MPI_Accumulate(&seven, 1, MPI_LONG, TARGET, at(window, TARGET, SUM * sizeof(long)), 1, MPI_LONG,
                   MPI_SUM, window->win);
    MPI_Win_unlock(TARGET, window->win);
    CHECK(got == value && fetched == 7 * earlier_epochs, "got %ld and %ld", got, fetched);
}

static void work_on_target(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->win);
    for (long computing = 0; !computing; MPI_Win_flush(TARGET, window->win))
        get_word(window, TARGET, COMPUTING, &computing);
    MPI_Win_unlock(TARGET, window->win);
    for (long epoch = 0; epoch < EPOCHS; epoch++)
        run_epoch(window, epoch);
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->win);
    add_to_word(window, TARGET, STOP, 1);
    MPI_Win_unlock(TARGET, window->win);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, WORDS * sizeof(long));
    CHECK(sum_over("/proc/self/task", bind_thread) == 0, "a thread cannot be bound");
    if (me == TARGET)
        compute(window.memory);
    else
        work_on_target(&window);
    MPI_Barrier(WORLD);
    CHECK(me == ORIGIN || own_word(&window, SUM) == 7 * EPOCHS, "an accumulate is lost");
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    choose_core();
    for_each_flavor(test);
    return end();
}
