/* Regions may be attached twice or overlap, and each stays reachable until it is itself detached. A
 * detach of something else, and either call on another flavor of window, do nothing. Erroneous but
 * common.
 * ranks: 2
 * tolerated: yes
 * also with: CH3RMA_CHECKS=loose
 * stock: passes
 */
#include "tolerated.h"

enum { WORDS = 30000 };

static const struct {
    int first, count;
} records[] = {{100, 20000}, {100, 20000}, {100, 1}, {500, 50}, {15000, 15000}, {0, WORDS}};

static long *words;
static MPI_Aint addresses[MAX_RANKS];

static void reach_record(MPI_Win win, int record)
{
    const MPI_Aint offset = records[record].first * (MPI_Aint)sizeof(long);
    const struct transfer transfer =
        longs(win, 1 - me, MPI_Aint_add(addresses[1 - me], offset), records[record].count);
    settle(win);
    check_every_call(&transfer);
    settle(win);
}

static void test_overlaps(bool oldest_first)
{
    struct window window = tolerant_window(DYNAMIC, sizeof(long));
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < LENGTH(records); i++)
        CHECK_ACCEPTED(MPI_Win_attach(window.win, words + records[i].first,
                                      records[i].count * (MPI_Aint)sizeof(long)));
    CHECK_ACCEPTED(MPI_Win_detach(window.win, words + 7));
    for (int i = 0; i < LENGTH(records); i++) {
        const int record = oldest_first ? i : LENGTH(records) - 1 - i;
        reach_record(window.win, record);
        CHECK_ACCEPTED(MPI_Win_detach(window.win, words + records[record].first));
    }
    CHECK_ACCEPTED(MPI_Win_detach(window.win, words));
    MPI_Win_unlock_all(window.win);
    check_untouched_and_usable(&window, sizeof(long));
}

static void test_other_flavor(enum flavor flavor)
{
    if (flavor == DYNAMIC)
        return;
    struct window window = tolerant_window(flavor, sizeof(long));
    CHECK_ACCEPTED(MPI_Win_attach(window.win, words, sizeof(long)));
    CHECK_ACCEPTED(MPI_Win_detach(window.win, words));
    CHECK_ACCEPTED(MPI_Win_detach(window.win, window.memory));
    check_untouched_and_usable(&window, sizeof(long));
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    words = zeroed(WORDS * sizeof(long));
    share_address(words, addresses);
    test_overlaps(true);
    test_overlaps(false);
    for_each_flavor(test_other_flavor);
    free(words);
    return end();
}
