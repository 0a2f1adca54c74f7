/* Every rank works on every other, under every kind of epoch, with a device that has fewer queue
 * pairs than that takes. With 16 for a node of four, each rank's share is two.
 * ranks: 4
 * routes: nic
 * setting: STRICT_NIC_QUEUE_PAIRS=16
 * also with: STRICT_NIC_ORDER=relaxed
 */
#include "case.h"

#include "nic/strict_nic.h"

#include <dlfcn.h>

enum { ROUNDS = 6, SHARE = 2, COUNTER = MAX_RANKS, GUARDED };

static long nic_count(const char *name)
{
    __typeof__(strict_nic_count) *count = NULL;
    *(void **)&count = dlsym(RTLD_DEFAULT, "strict_nic_count");
    if (!count)
        give_up("the strict NIC is not loaded");
    return (long)count(name);
}

static void put_to_all(const struct window *window, long round)
{
    for (int rank = 0; rank < ranks; rank++)
        put_word(window, rank, me, &round);
    MPI_Win_fence(0, window->win);
    for (int rank = 0; rank < ranks; rank++)
        CHECK(((long *)window->memory)[rank] == round, "rank %d's put is missing", rank);
    MPI_Win_fence(0, window->win);
}

/* The holder of rank 0's lock loses its connection to those who wait for that lock. */
static void increment_under_lock(const struct window *window)
{
    long value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    get_word(window, 0, GUARDED, &value);
    MPI_Win_flush(0, window->win);
    value++;
    put_word(window, 0, GUARDED, &value);
    MPI_Win_unlock(0, window->win);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    struct window window = window_open(CREATE, (GUARDED + 1) * sizeof(long));
    MPI_Win_fence(0, window.win);
    for (long round = 1; round <= ROUNDS; round++)
        put_to_all(&window, round);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    for (int round = 0; round < ROUNDS; round++)
        increment_under_lock(&window);
    MPI_Win_lock_all(0, window.win);
    for (int turn = 0; turn < ROUNDS * ranks; turn++)
        add_to_word(&window, (me + turn) % ranks, COUNTER, 1);
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(WORLD);
    CHECK(own_word(&window, COUNTER) == (long)ROUNDS * ranks, "additions are lost");
    CHECK(me != 0 || own_word(&window, GUARDED) == (long)ROUNDS * ranks, "the lock let two in");
    CHECK(nic_count("peak_queue_pairs") <= SHARE + 1, "it had %ld queue pairs at once",
          nic_count("peak_queue_pairs"));
    CHECK(nic_count("receiver_not_ready") == 0, "a message came without a credit");
    window_close(&window);
    return end();
}
