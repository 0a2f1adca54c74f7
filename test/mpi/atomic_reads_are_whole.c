/* An atomic read of one word takes no lock. It must still see each word of a long accumulate either
 * before or after, and never go back in time.
 * ranks: 2
 * routes: shm
 * also with: CH3RMA_SHARE_PAGES=yes
 */
#include "case.h"

enum { WORDS = 2048, ROUNDS = 2000, WRITER = 0, READER = 1 };

static const long EACH_BYTE = 0x0101010101010101;

static long read_word(const struct window *window, int word)
{
    long found = -1;
    MPI_Fetch_and_op(NULL, &found, MPI_LONG, READER, at(window, READER, word * sizeof(long)),
                     MPI_NO_OP, window->win);
    MPI_Win_flush(READER, window->win);
    return found;
}

/* On mapped memory the accumulate is one chunk, so a later read of any word is at least as new. */
static void test(enum flavor flavor)
{
    static long terms[WORDS];
    struct window window = window_open(flavor, sizeof terms);
    for (int k = 0; k < WORDS; k++)
        terms[k] = EACH_BYTE >> 16;
    MPI_Win_lock_all(0, window.win);
    for (int round = 0; me == WRITER && round < ROUNDS; round++) {
        MPI_Accumulate(terms, WORDS, MPI_LONG, READER, at(&window, READER, 0), WORDS, MPI_LONG,
                       MPI_SUM, window.win);
        MPI_Win_flush(READER, window.win);
    }
    for (long first = 0; me == READER && first < ROUNDS * terms[0];) {
        first = read_word(&window, 0);
        const long last = read_word(&window, WORDS - 1);
        CHECK(first % terms[0] == 0 && last % terms[0] == 0, "%#lx or %#lx is torn", first, last);
        CHECK(last >= first || flavor != ALLOCATE, "read %#lx in the middle of an update", first);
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
