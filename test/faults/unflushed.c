/* usage: unflushed COUNT
 *
 * Ten times COUNT operations in one epoch, with no flush, take no more memory than COUNT: neither
 * by the engine's own allocations and mappings, nor by the pages that the process touches.
 * ranks: 2 */
#include "faults.h"

#include <sys/resource.h>

/* How far a bounded queue fills depends on timing. One byte an operation would exceed this. */
enum { SLACK_BYTES = 512 << 10 };
enum { ORIGIN, TARGET };
enum { SUM, COUNTER, PUT, GOT, STRIDED, WORDS = STRIDED + 4 };
enum epoch { LOCKED, FENCED, POSTED_LATE, EPOCHS };

static const long one = 1;
static long count;
static MPI_Datatype every_other;

static void issue(const struct window *window, long rounds)
{
    static long results[2];
    static const long pair[] = {3, 4};
    for (long round = 0; round < rounds; round++) {
        put_word(window, TARGET, PUT, &one);
        get_word(window, TARGET, GOT, &results[0]);
        MPI_Accumulate(&one, 1, MPI_LONG, TARGET, at(window, TARGET, SUM * sizeof one), 1, MPI_LONG,
                       MPI_SUM, window->win);
        MPI_Fetch_and_op(&one, &results[1], MPI_LONG, TARGET,
                         at(window, TARGET, COUNTER * sizeof one), MPI_SUM, window->win);
        MPI_Put(pair, 2, MPI_LONG, TARGET, at(window, TARGET, STRIDED * sizeof one), 1, every_other,
                window->win);
    }
}

static void run_epoch(const struct window *window, enum epoch epoch, long rounds)
{
    MPI_Group other = group_of(1, &(int){1 - me});
    if (epoch == FENCED) {
        MPI_Win_fence(0, window->win);
        issue(window, me == ORIGIN ? rounds : 0);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else if (epoch == LOCKED && me == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window->win);
        issue(window, rounds);
        MPI_Win_unlock(TARGET, window->win);
    } else if (epoch == POSTED_LATE && me == ORIGIN) {
        MPI_Win_start(other, 0, window->win);
        issue(window, rounds);
        MPI_Win_complete(window->win);
    } else if (epoch == POSTED_LATE) {
        usleep((useconds_t)(100000 + rounds / 4));
        MPI_Win_post(other, 0, window->win);
        MPI_Win_wait(window->win);
    }
    MPI_Group_free(&other);
    MPI_Barrier(WORLD);
}

struct peaks {
    long held, resident;
};

static struct peaks run_epochs(const struct window *window, long operations)
{
    const long rounds = operations / 5;
    const long before = me == TARGET ? own_word(window, SUM) : 0;
    MPI_Barrier(WORLD);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++)
        run_epoch(window, epoch, rounds);
    if (me == TARGET)
        CHECK(own_word(window, SUM) == before + EPOCHS * rounds &&
                  own_word(window, COUNTER) == before + EPOCHS * rounds,
              "operations were lost");

    uint64_t (*peak_bytes)(void);
    struct rusage usage;
    *(void **)&peak_bytes = exported("faulty_peak_bytes");
    getrusage(RUSAGE_SELF, &usage);
    return (struct peaks){(long)peak_bytes(), usage.ru_maxrss * 1024};
}

static void compare(enum flavor flavor)
{
    struct window window = window_open(flavor, WORDS * sizeof(long));
    struct peaks few = run_epochs(&window, count);
    struct peaks many = run_epochs(&window, 10 * count);
    printf("rank %d, %s: %ld then %ld bytes held, %ld then %ld resident\n", me, stage, few.held,
           many.held, few.resident, many.resident);
    CHECK(many.held <= few.held + SLACK_BYTES, "the engine holds more");
    CHECK(many.resident <= few.resident + SLACK_BYTES, "more is resident");
    window_close(&window);
}

int main(int argc, char **argv)
{
    begin(2, MPI_THREAD_SINGLE);
    if (argc != 2)
        give_up("usage: unflushed COUNT");
    count = strtol(argv[1], NULL, 10);
    MPI_Type_vector(2, 1, 2, MPI_LONG, &every_other);
    MPI_Type_commit(&every_other);
    for_each_flavor(compare);
    MPI_Type_free(&every_other);
    return end();
}
