/* Under CH3RMA_CHECKS=strict no mismatch of types is accepted, however plain its meaning.
 * ranks: 2
 * setting: CH3RMA_CHECKS=strict
 */
#include "mismatches.h"

static void refuse(const struct mismatch *row, const struct window *window)
{
    for (int rank = 0; rank < ranks; rank++) {
        const struct transfer transfer = mismatched(row, window, rank, GRAIN);
        for (enum call call = ACCUMULATE; call < FETCH_AND_OP; call++)
            if (row->op != MPI_NO_OP || call == GET_ACCUMULATE || call == RGET_ACCUMULATE)
                CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_TYPE, "%s", call_name(call));
    }
}

static void test(enum flavor flavor)
{
    struct window window = forgiving_window(flavor, GRAIN);
    MPI_Win_lock_all(0, window.win);
    for_each_mismatch(refuse, &window);
    MPI_Win_unlock_all(window.win);
    check_untouched_and_usable(&window, GRAIN);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
