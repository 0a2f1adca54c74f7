/* Where hints allow it, 64-bit integers get their accumulates from the NIC, whoever the origin is:
 * no update is lost, and the target need not run at all. Other elements, windows and devices do
 * without. A call that breaks the hints gets an error.
 * ranks: 3
 * routes: nic mixed rxe
 * setting: STRICT_NIC_ATOMICS=hca
 * also with: STRICT_NIC_ATOMICS=big-endian
 * also with: STRICT_NIC_ATOMICS=none STRICT_NIC_RANK=2
 */
#include "process.h"

#include <dlfcn.h>

enum { ROUNDS = 100, TICKETS = 0, TOTAL, SWAPPED, HIGHEST, REAL, HALVES, ODD, WORDS = ODD + 2 };

static bool devices_serve(void)
{
    return !dlsym(RTLD_DEFAULT, "strict_nic_count") || variable_is("STRICT_NIC_ATOMICS", "hca");
}

static struct window open_with(enum flavor flavor, const char *key, const char *value,
                               const char *operations, bool expected)
{
    char found[TRANSPORT_BYTES];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    if (operations)
        MPI_Info_set(info, "which_accumulate_ops", operations);
    struct window window = window_untouched(flavor, WORDS * sizeof(long), info, WORLD);
    MPI_Info_free(&info);
    memset(window.memory, 0, WORDS * sizeof(long));
    read_hint(window.win, "acc_single_intrinsic", found, sizeof found);
    CHECK(!strcmp(found, expected && devices_serve() ? "true" : "none"), "with %s=%s it says %s",
          key, value, found);
    MPI_Barrier(WORLD);
    return window;
}

static void update(const struct window *window, const void *value, MPI_Datatype type, size_t offset,
                   MPI_Op op)
{
    MPI_Accumulate(value, 1, type, 0, at(window, 0, offset), 1, type, op, window->win);
}

static void increment_by_swaps(const struct window *window)
{
    long expected = -1;
    for (long found = 0; found != expected;) {
        expected = found;
        MPI_Compare_and_swap(&(long){expected + 1}, &expected, &found, MPI_LONG, 0,
                             at(window, 0, SWAPPED * sizeof(long)), window->win);
        MPI_Win_flush(0, window->win);
    }
}

/* Rank 0 is the target, and on `mixed` rank 1 is its neighbour. */
static void all_update_one_rank(enum flavor flavor)
{
    static const long one = 1;
    static const int small_one = 1;
    static const double real_one = 1;
    const long all = (long)ROUNDS * ranks;
    struct window window =
        open_with(flavor, "acc_single_intrinsic", "true", NULL, flavor != DYNAMIC);
    long tickets = 0;
    MPI_Win_lock_all(0, window.win);
    for (long round = 0; round < ROUNDS; round++) {
        const long mine = round * ranks + me;
        update(&window, &one, MPI_LONG, TOTAL * sizeof(long), MPI_SUM);
        update(&window, &mine, MPI_LONG, HIGHEST * sizeof(long), MPI_MAX);
        update(&window, &real_one, MPI_DOUBLE, REAL * sizeof(long), MPI_SUM);
        update(&window, &small_one, MPI_INT, HALVES * sizeof(long), MPI_SUM);
        update(&window, &one, MPI_LONG, ODD * sizeof(long) + sizeof(int), MPI_SUM);
        tickets += add_to_word(&window, 0, TICKETS, 1);
        increment_by_swaps(&window);
    }
    settle(window.win);
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(tickets == all * (all - 1) / 2, "some ticket was drawn twice");
    if (me == 0) {
        const long *words = window.memory;
        long odd;
        memcpy(&odd, (const char *)&words[ODD] + sizeof(int), sizeof odd);
        CHECK(words[TOTAL] == all && words[SWAPPED] == all && words[HIGHEST] == all - 1 &&
                  odd == all,
              "an update was lost: %ld, %ld, %ld, %ld", words[TOTAL], words[SWAPPED],
              words[HIGHEST], odd);
        CHECK(*(const double *)&words[REAL] == (double)all && *(const int *)&words[HALVES] == all,
              "an update of another type was lost");
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

static void target_is_stopped(void)
{
    struct window window = open_with(ALLOCATE, "accumulate_max_bytes", "8", "sum,no_op", true);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
    add_to_word(&window, 0, TICKETS, 1);
    const pid_t stopped = stop_rank(0);
    if (me != 0) {
        begin_patience("an atomic waits for its target's CPU");
        add_to_word(&window, 0, TICKETS, 1);
        end_patience();
        (me == 1 ? hear : tell)(3 - me);
    }
    if (me == 1)
        resume(stopped);
    settle(window.win);
    CHECK(add_to_word(&window, 0, TICKETS, 0) == 5, "an addition was lost");
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

static void broken_promise_is_an_error(void)
{
    static const long ones[] = {1, 1};
    int class = MPI_SUCCESS;
    struct window window = open_with(CREATE, "accumulate_max_bytes", "8", "cswap, sum", true);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
    MPI_Error_class(MPI_Accumulate(ones, 2, MPI_LONG, 0, 0, 2, MPI_LONG, MPI_SUM, window.win),
                    &class);
    CHECK(class == MPI_ERR_COUNT, "two elements give class %d", class);
    MPI_Error_class(MPI_Accumulate(ones, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_BOR, window.win),
                    &class);
    CHECK(class == MPI_ERR_OP, "an operation that is not listed gives class %d", class);
    CHECK(add_to_word(&window, 0, 0, 0) == 0, "a refused call has changed the window");
    MPI_Win_unlock(0, window.win);
    window_close(&window);
}

static void hints_that_do_not_suffice(void)
{
    struct window windows[] = {
        open_with(ALLOCATE, "accumulate_max_bytes", "16", "sum", false),
        open_with(ALLOCATE, "acc_single_intrinsic", "true", "sum,max", false),
        open_with(ALLOCATE, "acc_single_intrinsic", me == 1 ? "false" : "true", NULL, false)};
    for (int i = 0; i < LENGTH(windows); i++)
        window_close(&windows[i]);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(all_update_one_rank);
    hints_that_do_not_suffice();
    if (devices_serve()) {
        target_is_stopped();
        broken_promise_is_an_error();
    }
    return end();
}
