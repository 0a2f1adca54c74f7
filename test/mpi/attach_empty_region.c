/* A region of no bytes, such as an empty slice of a pool, can be attached and detached wherever it
 * lies, before or after the pool and more than once. The pool stays attached.
 * ranks: 2
 * setting: CH3RMA_CHECKS=strict
 * also with: CH3RMA_CHECKS=auto
 * stock: passes
 */
#include "wrong.h"

enum { POOL = 8 };

static long words[2 * POOL];
static MPI_Aint pools[MAX_RANKS];

static void test(long *empty, int times, bool pool_first)
{
    static long value;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    check_transport(win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (pool_first)
        CHECK_ACCEPTED(MPI_Win_attach(win, words, POOL * sizeof(long)));
    for (int i = 0; i < times; i++)
        CHECK_ACCEPTED(MPI_Win_attach(win, empty, 0));
    if (!pool_first)
        CHECK_ACCEPTED(MPI_Win_attach(win, words, POOL * sizeof(long)));
    for (int i = 0; i < times; i++)
        CHECK_ACCEPTED(MPI_Win_detach(win, empty));
    value++;
    MPI_Win_fence(0, win);
    CHECK_ACCEPTED(MPI_Put(&value, 1, MPI_LONG, 1 - me, pools[1 - me], 1, MPI_LONG, win));
    CHECK_ACCEPTED(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    CHECK(words[0] == value, "the pool is no longer attached");
    CHECK_ACCEPTED(MPI_Win_detach(win, words));
    CHECK_ACCEPTED(MPI_Win_attach(win, words, sizeof words)); /* nothing is left to overlap */
    CHECK_ACCEPTED(MPI_Win_detach(win, words));
    MPI_Win_free(&win);
}

int main(void)
{
    const struct {
        const char *name;
        long *address;
    } places[] = {{"alone", &words[POOL + 4]},
                  {"at the pool's end", &words[POOL]},
                  {"inside the pool", &words[4]},
                  {"at the pool's start", words}};
    begin(2, MPI_THREAD_SINGLE);
    share_address(words, pools);
    for (int i = 0; i < LENGTH(places); i++) {
        stage = places[i].name;
        test(places[i].address, 1, false);
        test(places[i].address, 2, true);
    }
    return end();
}
