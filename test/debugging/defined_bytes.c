/* Under valgrind, bytes that another rank put into memory never written here are defined, and so
 * are the bytes that a get brought. Each is the subject of a branch.
 * ranks: 2
 */
#include "mpi/case.h"

#include <valgrind/valgrind.h>

enum { ORIGIN = 0, TARGET = 1, MOST = 40000, MARK = 77, TARGET_LEAVES_MICROSECONDS = 20000 };
enum epoch { FENCE, PSCW, LOCK, LOCK_WHILE_AWAY, SYNC, EPOCHS };

static void *undefined(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        give_up("out of memory");
    return memory;
}

static struct window undefined_window(enum flavor flavor, size_t bytes)
{
    if (flavor == ALLOCATE || flavor == CREATE_OVER_ALLOC_MEM)
        return window_untouched(flavor, bytes, MPI_INFO_NULL, WORLD);
    struct window window = {.flavor = flavor, .memory = undefined(bytes)};
    if (flavor == CREATE) {
        MPI_Win_create(window.memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &window.win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win);
        MPI_Win_attach(window.win, window.memory, (MPI_Aint)bytes);
        share_address(window.memory, window.first_byte);
    }
    check_transport(window.win);
    return window;
}

static void check_marks(const long *words, int count)
{
    for (int i = 0; i < count; i++)
        CHECK(words[i] == MARK, "word %d of %d is wrong", i, count);
}

static void put_marks(const struct window *window, int count)
{
    static long marks[MOST];
    for (int i = 0; i < count; i++)
        marks[i] = MARK;
    MPI_Put(marks, count, MPI_LONG, TARGET, at(window, TARGET, 0), count, MPI_LONG, window->win);
}

static void act_as_origin(const struct window *window, enum epoch epoch, int count, MPI_Group peer)
{
    if (epoch == FENCE) {
        MPI_Win_fence(0, window->win);
        put_marks(window, count);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else if (epoch == PSCW) {
        MPI_Win_start(peer, 0, window->win);
        put_marks(window, count);
        MPI_Win_complete(window->win);
    } else {
        long *got = undefined((size_t)count * sizeof(long));
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->win);
        if (epoch == SYNC)
            hear(TARGET);
        put_marks(window, count);
        MPI_Win_flush(TARGET, window->win);
        MPI_Get(got, count, MPI_LONG, TARGET, at(window, TARGET, 0), count, MPI_LONG, window->win);
        MPI_Win_unlock(TARGET, window->win);
        tell(TARGET);
        check_marks(got, count);
        free(got);
    }
}

static void act_as_target(const struct window *window, enum epoch epoch, int count, MPI_Group peer)
{
    if (epoch == FENCE) {
        MPI_Win_fence(0, window->win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else if (epoch == PSCW) {
        MPI_Win_post(peer, 0, window->win);
        MPI_Win_wait(window->win);
    } else if (epoch == SYNC) {
        MPI_Win_lock_all(0, window->win);
        tell(ORIGIN);
        hear(ORIGIN);
        MPI_Win_sync(window->win);
    } else {
        if (epoch == LOCK_WHILE_AWAY)
            usleep(TARGET_LEAVES_MICROSECONDS);
        hear(ORIGIN);
        MPI_Win_lock_all(0, window->win);
    }
    check_marks(window->memory, count);
    if (epoch > PSCW)
        MPI_Win_unlock_all(window->win);
}

static void test(enum flavor flavor)
{
    static const int counts[] = {1, 1000, MOST};
    MPI_Group peer = group_of(1, (int[]){1 - me});
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        for (int i = 0; i < LENGTH(counts); i++) {
            struct window window = undefined_window(flavor, (size_t)counts[i] * sizeof(long));
            const unsigned before = VALGRIND_COUNT_ERRORS;
            (me == ORIGIN ? act_as_origin : act_as_target)(&window, epoch, counts[i], peer);
            CHECK(VALGRIND_COUNT_ERRORS == before,
                  "valgrind objects: flavor %d, epoch %d, %d words", flavor, epoch, counts[i]);
            window_close(&window);
        }
    }
    MPI_Group_free(&peer);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    CHECK(RUNNING_ON_VALGRIND, "this test needs valgrind");
    for_each_flavor(test);
    return end();
}
