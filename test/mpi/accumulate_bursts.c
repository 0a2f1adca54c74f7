/* Bursts of small accumulates at scattered places, which are batched on mapped memory: none is
 * lost, each call that completes operations completes them, they keep their order with every other
 * kind of accumulate, and they arrive even if the program forgets a flush.
 * ranks: 3
 * also with: CH3RMA_SHARE_PAGES=yes
 */
#include "case.h"

#include <dirent.h>

enum { WORDS = 4096, BURST = 300, STEP = 67, LONG_RUN = 8 };

static int rounds = 12;

static size_t place(int k)
{
    return (size_t)(k * STEP % (WORDS - LONG_RUN));
}

static void accumulate(const struct window *window, int rank, size_t word, long value, int count,
                       MPI_Op op)
{
    /* Each value has its own source, which must last until the flush. */
    static long sources[8 * BURST][LONG_RUN];
    static int used;
    long *source = sources[used++ % LENGTH(sources)];
    for (int k = 0; k < count; k++)
        source[k] = value;
    MPI_Accumulate(source, count, MPI_LONG, rank, at(window, rank, word * sizeof(long)), count,
                   MPI_LONG, op, window->win);
}

/* To one rank, or to all in turn. Adds 2 * BURST - 3 in all. */
static void burst(const struct window *window, int rank)
{
    for (int k = 0; k < BURST; k++)
        accumulate(window, rank < 0 ? k % ranks : rank, place(k), 1, 1 + k / ranks % 3, MPI_SUM);
}

static void check_total(const struct window *window, long bursts)
{
    long total = 0;
    for (int k = 0; k < WORDS; k++)
        total += ((long *)window->memory)[k];
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG, MPI_SUM, WORLD);
    const long expected = bursts * ranks * (2L * BURST - 3);
    CHECK(total == expected, "the sum after %ld bursts is %ld, not %ld", bursts, total, expected);
}

static void each_closing_call_completes_them(enum flavor flavor)
{
    struct window window = window_open(flavor, WORDS * sizeof(long));
    const int next = (me + 1) % ranks;
    long bursts = 0;
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; round < rounds; round++) {
        burst(&window, round % 2 ? next : -1);
        round % 2 ? MPI_Win_flush(next, window.win) : MPI_Win_flush_all(window.win);
        MPI_Barrier(WORLD);
        check_total(&window, ++bursts);
    }
    burst(&window, -1);
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(WORLD);
    check_total(&window, ++bursts);
    for (int round = 0; round < rounds; round++) {
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window.win);
        burst(&window, next);
        MPI_Win_unlock(next, window.win);
        MPI_Barrier(WORLD);
        check_total(&window, ++bursts);
    }
    MPI_Win_fence(0, window.win);
    for (int round = 0; round < rounds; round++) {
        burst(&window, -1);
        MPI_Win_fence(0, window.win);
        check_total(&window, ++bursts);
    }
    window_close(&window);
}

/* The last of a burst is overwritten, or read, by each kind of accumulate that is never batched. */
static void they_keep_their_order(enum flavor flavor)
{
    struct window window = window_open(flavor, WORDS * sizeof(long));
    const int next = (me + 1) % ranks;
    const MPI_Aint word = at(&window, next, 0);
    MPI_Win_lock_all(0, window.win);
    for (long round = 1; round <= 40L * rounds; round++) {
        const long kind = round / 2 % 16;
        long found = round;
        for (int k = 0; k < BURST / 4; k++)
            accumulate(&window, next, place(k), -k, 1, MPI_REPLACE);
        accumulate(&window, next, 0, kind == 1 ? 0 : round, 1, MPI_REPLACE);
        if (kind == 1)
            accumulate(&window, next, 0, round, LONG_RUN, MPI_REPLACE);
        else if (kind == 6)
            MPI_Fetch_and_op(NULL, &found, MPI_LONG, next, word, MPI_NO_OP, window.win);
        else if (kind == 11)
            MPI_Compare_and_swap(&round, &round, &found, MPI_LONG, next, word, window.win);
        MPI_Win_flush(next, window.win);
        const long left = add_to_word(&window, next, 0, 0);
        CHECK(found == round && left == round, "round %ld found %ld, left %ld", round, found, left);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

static bool has_thread(const char *name)
{
    bool found = false;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; tasks != NULL && (task = readdir(tasks)) != NULL;) {
        char text[512];
        (void)snprintf(text, sizeof text, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(text, "r");
        found |= file != NULL && fgets(text, sizeof text, file) != NULL && strstr(text, name);
        if (file != NULL && fclose(file) != 0)
            give_up("cannot close a file");
    }
    if (tasks == NULL || closedir(tasks) != 0)
        give_up("cannot list the threads");
    return found;
}

/* Erroneous, but it works on stock CH3's shared memory. */
static void they_arrive_without_a_flush(void)
{
    struct window window = window_open(ALLOCATE, WORDS * sizeof(long));
    const volatile long *flag = &((long *)window.memory)[WORDS - 1];
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; round < rounds; round++) {
        burst(&window, -1);
        MPI_Win_flush_all(window.win);
    }
    burst(&window, -1);
    accumulate(&window, (me + 1) % ranks, WORDS - 1, 1, 1, MPI_SUM);
    begin_patience("an accumulate was left behind");
    while (*flag == 0)
        usleep(1000);
    end_patience();
    CHECK(has_thread("ch3rma-batch"), "nothing was batched");
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    char transport[TRANSPORT_BYTES];
    begin(3, MPI_THREAD_SINGLE);
    struct window window = window_open(ALLOCATE, 0);
    read_hint(window.win, "ch3rma_transport", transport, sizeof transport);
    window_close(&window);
    if (!strcmp(transport, "verbs"))
        rounds = 1; /* only a rank's own memory is mapped */
    for_each_flavor(each_closing_call_completes_them);
    for_each_flavor(they_keep_their_order);
    if (!strcmp(transport, "shm"))
        they_arrive_without_a_flush();
    return end();
}
