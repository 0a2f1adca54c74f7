/* Under CH3RMA_CHECKS=auto the origin's handler at the time of the call decides: while it is fatal
 * an unattached address is served, and under any other it is an error. Integers of one width, and
 * copies to or from MPI_BYTE, are accepted whatever the handler.
 * ranks: 2
 * tolerated: yes
 */
#include "mismatches.h"

static int handled;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI dictates the type */
static void count_error(MPI_Win *win, int *code, ...)
{
    (void)win, (void)code;
    handled++;
}

static void accept_or_refuse(const struct mismatch *row, const struct window *window)
{
    const struct transfer transfer = mismatched(row, window, 1 - me, GRAIN);
    if (row->any_handler)
        check_mismatch_works(row, window);
    else
        CHECK_REFUSED(attempt(GET_ACCUMULATE, &transfer), MPI_ERR_TYPE, "MPI_Get_accumulate");
}

static void test_types(enum flavor flavor)
{
    struct window window = forgiving_window(flavor, MISMATCH_BYTES);
    MPI_Win_lock_all(0, window.win);
    for_each_mismatch(accept_or_refuse, &window);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

/* The two ranks never have the same handler. */
static void test_changing_handler(void)
{
    static long unattached = 42;
    MPI_Aint addresses[MAX_RANKS];
    MPI_Errhandler own;
    MPI_Win_create_errhandler(count_error, &own);
    const MPI_Errhandler handlers[] = {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, own};
    struct window window = window_open(DYNAMIC, sizeof(long));
    share_address(&unattached, addresses);
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; round < 2 * LENGTH(handlers); round++) {
        const MPI_Errhandler handler = handlers[(round + me) % LENGTH(handlers)];
        MPI_Win_set_errhandler(window.win, handler);
        MPI_Barrier(WORLD);
        for (int rank = 0; rank < ranks; rank++) {
            long got = -1;
            handled = 0;
            const int code =
                MPI_Get(&got, 1, MPI_LONG, rank, addresses[rank], 1, MPI_LONG, window.win);
            const int later = MPI_Win_flush(rank, window.win);
            CHECK(got == (handler == MPI_ERRORS_ARE_FATAL ? unattached : -1), "round %d got %ld",
                  round, got);
            CHECK(handled == (handler == own), "the handler ran %d times", handled);
            if (handler == MPI_ERRORS_RETURN)
                CHECK_REFUSED(code ? code : later, MPI_ERR_RMA_RANGE, "target %d", rank);
        }
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    MPI_Errhandler_free(&own);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test_types);
    test_changing_handler();
    return end();
}
