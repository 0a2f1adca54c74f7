/* Fetch-and-op, get-accumulate and a long accumulate that all add to one counter must be atomic
 * with each other: no lost update, no ticket twice.
 * ranks: 4
 */
#include "case.h"

enum { WORDS = 600, COUNTER = 301, BATCH = 50, EACH = 6 * BATCH, TOTAL = 4 * EACH };

static long ones[WORDS];

static void add_one(const struct window *window, long *ticket)
{
    MPI_Aint counter = at(window, 0, COUNTER * sizeof(long));
    *ticket = -1;
    if (me == 3)
        MPI_Accumulate(ones, WORDS, MPI_LONG, 0, at(window, 0, 0), WORDS, MPI_LONG, MPI_SUM,
                       window->win);
    else if (me == 2)
        MPI_Get_accumulate(ones, 1, MPI_LONG, ticket, 1, MPI_LONG, 0, counter, 1, MPI_LONG, MPI_SUM,
                           window->win);
    else
        MPI_Fetch_and_op(ones, ticket, MPI_LONG, 0, counter, MPI_SUM, window->win);
}

static void check_totals(const long *words, const long *tickets)
{
    char seen[TOTAL] = {0};
    for (int i = 0; i < 3 * EACH; i++)
        CHECK(tickets[i] >= 0 && tickets[i] < TOTAL && !seen[tickets[i]]++,
              "bad or repeated ticket %ld", tickets[i]);
    for (int i = 0; i < WORDS; i++)
        CHECK(words[i] == (i == COUNTER ? TOTAL : EACH), "element %d is %ld", i, words[i]);
}

static void test(enum flavor flavor)
{
    static long tickets[EACH];
    static long all_tickets[TOTAL];
    struct window window = window_open(flavor, sizeof ones);
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < EACH; i++) {
        add_one(&window, &tickets[i]);
        if (i % BATCH == BATCH - 1)
            MPI_Win_flush(0, window.win);
    }
    settle(window.win);
    MPI_Gather(tickets, EACH, MPI_LONG, all_tickets, EACH, MPI_LONG, 0, WORLD);
    if (me == 0)
        check_totals(window.memory, all_tickets);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    for_each_flavor(test);
    return end();
}
