/* Displacements and datatype strides past 2 GiB and 4 GiB must not wrap. Only a few pages of the
 * 4 GiB window are touched.
 * ranks: 2
 */
#include "case.h"

#define STRIDE ((size_t)2 << 30)

enum { WORDS = 3, FIRST = 8, PAGE = 4096 };

static const int64_t value[WORDS] = {11, 22, 33};

static void add_three_times(const struct window *window, int64_t *fetched, int64_t *read_back)
{
    MPI_Datatype far_apart;
    MPI_Type_create_hvector(WORDS, 1, STRIDE, MPI_INT64_T, &far_apart);
    MPI_Type_commit(&far_apart);
    for (int i = 0; i < WORDS; i++)
        MPI_Put(&value[i], 1, MPI_INT64_T, 1, at(window, 1, STRIDE * i + FIRST), 1, MPI_INT64_T,
                window->win);
    MPI_Win_flush(1, window->win);
    MPI_Accumulate(value, WORDS, MPI_INT64_T, 1, at(window, 1, FIRST), 1, far_apart, MPI_SUM,
                   window->win);
    for (int i = 0; i < WORDS; i++)
        MPI_Fetch_and_op(&value[i], &fetched[i], MPI_INT64_T, 1, at(window, 1, STRIDE * i + FIRST),
                         MPI_SUM, window->win);
    MPI_Win_flush(1, window->win);
    MPI_Get(read_back, WORDS, MPI_INT64_T, 1, at(window, 1, FIRST), 1, far_apart, window->win);
    MPI_Type_free(&far_apart);
}

static void test(enum flavor flavor)
{
    struct window window =
        window_untouched(flavor, me == 1 ? 2 * STRIDE + PAGE : PAGE, MPI_INFO_NULL, WORLD);
    int64_t fetched[WORDS] = {0};
    int64_t read_back[WORDS] = {0};
    MPI_Win_lock_all(0, window.win);
    if (me == 0)
        add_three_times(&window, fetched, read_back);
    settle(window.win);
    for (int i = 0; i < WORDS; i++) {
        int64_t now = me ? ((int64_t *)window.memory)[(STRIDE * i + FIRST) / 8] : read_back[i];
        CHECK(now == 3 * value[i], "word at %d GiB is %ld", 2 * i, (long)now);
        CHECK(me || fetched[i] == 2 * value[i], "fetched %ld at %d GiB", (long)fetched[i], 2 * i);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
