/* A dynamic window reaches memory that is mapped but not attached, by every call, at every size and
 * on its own rank too. Erroneous, but OpenCoarrays does it for valid Fortran.
 * ranks: 3
 * tolerated: yes
 * also with: CH3RMA_SHARE_PAGES=yes
 * also with: CH3RMA_CHECKS=loose
 * also with: CH3RMA_CMA=no
 * stock: passes
 */
#include "tolerated.h"

#include <sys/mman.h>

enum { WORDS = 40000, BYTES = WORDS * sizeof(long), HALF = BYTES / 2 };

static void reach(MPI_Win win, const char *where, const long *words, int most)
{
    static const int counts[] = {1, 3, 3000, WORDS};
    MPI_Aint addresses[MAX_RANKS];
    stage = where;
    share_address(words, addresses);
    for (int step = 0; step < 2; step++) {
        const int rank = (me + step) % ranks;
        for (int i = 0; i < LENGTH(counts) && counts[i] <= most; i++) {
            const struct transfer transfer = longs(win, rank, addresses[rank], counts[i]);
            check_every_call(&transfer);
        }
        check_every_call_strided(win, rank, addresses[rank], 3);
        check_every_call_strided(win, rank, addresses[rank], most / 2);
        settle(win);
    }
    CHECK(all_zero(words, (size_t)most * sizeof(long)), "a transfer strayed");
}

static void read_constants(MPI_Win win)
{
    static const long constants[] = {11, 12, 13};
    MPI_Aint addresses[MAX_RANKS];
    stage = "read-only memory";
    share_address(constants, addresses);
    for (int rank = 0; rank < ranks; rank++) {
        long got[LENGTH(constants)] = {0};
        MPI_Get(got, LENGTH(got), MPI_LONG, rank, addresses[rank], LENGTH(got), MPI_LONG, win);
        MPI_Win_flush(rank, win);
        CHECK(!memcmp(got, constants, sizeof got), "rank %d gave %ld", rank, got[0]);
    }
}

/* The target's own loads see the data, after each kind of active epoch. */
static void put_in_active_epochs(MPI_Win win, const long *words)
{
    const long mine = me + 1;
    const int next = (me + 1) % ranks;
    MPI_Aint addresses[MAX_RANKS];
    MPI_Group everyone;
    stage = "active epochs";
    share_address(words, addresses);
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_LONG, next, addresses[next], 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(words[0] == (me + ranks - 1) % ranks + 1, "the fence left %ld", words[0]);
    MPI_Win_get_group(win, &everyone);
    MPI_Win_post(everyone, 0, win);
    MPI_Win_start(everyone, 0, win);
    MPI_Accumulate(&mine, 1, MPI_LONG, next, addresses[next], 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    CHECK(words[0] == 2 * ((me + ranks - 1) % ranks + 1), "the wait left %ld", words[0]);
    MPI_Group_free(&everyone);
}

int main(void)
{
    static long fixed[100];
    long local[100] = {0};
    begin(3, MPI_THREAD_SINGLE);
    struct window window = tolerant_window(DYNAMIC, sizeof(long));
    long *heap = zeroed(BYTES);
    long *untouched = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (untouched == MAP_FAILED)
        give_up("out of memory");
    MPI_Win_lock_all(0, window.win);
    reach(window.win, "static", fixed, LENGTH(fixed));
    reach(window.win, "stack", local, LENGTH(local));
    reach(window.win, "pages never touched", untouched, WORDS);
    MPI_Win_attach(window.win, heap, HALF);
    reach(window.win, "half attached", heap, WORDS);
    MPI_Win_detach(window.win, heap);
    reach(window.win, "detached", heap, WORDS);
    read_constants(window.win);
    MPI_Win_unlock_all(window.win);
    put_in_active_epochs(window.win, heap);
    window_close(&window);
    free(heap);
    munmap(untouched, BYTES);
    return end();
}
