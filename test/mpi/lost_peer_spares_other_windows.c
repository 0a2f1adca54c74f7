/* After a peer is lost, windows that do not include it go on working, and new ones can be made.
 * Rank 2 cuts its own link on the strict NIC; two-sided traffic still flows.
 * ranks: 3
 * routes: nic mixed
 * setting: CH3RMA_TIMEOUT=1s
 */
#include "pair.h"

#include <dlfcn.h>

static void cut_own_link(void)
{
    void *nic = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
    void (*cut)(void) = nic ? (void (*)(void))dlsym(nic, "strict_nic_cut_link") : NULL;
    if (!cut)
        give_up("the strict NIC is not loaded");
    cut();
}

/* The window is never freed, since that needs every rank. */
static void lose_outsider(void)
{
    static struct window all;
    const long one = 1;
    all = forgiving_window(CREATE, sizeof(long));
    MPI_Win_lock_all(MPI_MODE_NOCHECK, all.win);
    if (me != OUTSIDER)
        add_to_word(&all, OUTSIDER, 0, 1);
    MPI_Barrier(WORLD);
    if (me == OUTSIDER)
        cut_own_link();
    MPI_Barrier(WORLD);
    if (me == 0) {
        put_word(&all, OUTSIDER, 0, &one);
        CHECK(MPI_Win_flush(OUTSIDER, all.win) != MPI_SUCCESS, "rank 2 was not lost");
    } else if (me == 1) { /* leaves its operation unflushed */
        MPI_Accumulate(source_buffer, 1, MPI_LONG, OUTSIDER, 0, 1, MPI_LONG, MPI_SUM, all.win);
    }
}

int main(void)
{
    struct window windows[FLAVORS];
    begin(3, MPI_THREAD_SINGLE);
    MPI_Comm pair = pair_comm();
    for (enum flavor flavor = 0; me != OUTSIDER && flavor < FLAVORS; flavor++)
        windows[flavor] = pair_window(pair, flavor);
    lose_outsider();
    for (enum flavor flavor = 0; me != OUTSIDER && flavor < FLAVORS; flavor++) {
        use_and_free(&windows[flavor], pair);
        windows[flavor] = pair_window(pair, flavor);
        use_and_free(&windows[flavor], pair);
    }
    MPI_Comm_free(&pair);
    return end();
}
