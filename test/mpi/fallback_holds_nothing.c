/* When a window falls back for want of a usable device, the engine keeps no descriptor, thread or
 * mapping from its attempt, however often it tries.
 * ranks: 4
 * routes: nic mixed
 * fallback: allowed
 * setting: STRICT_NIC_DEVICE=absent
 * stock: passes
 */
#include "process.h"

enum { TRIES = 3 };

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    skip_under_sanitizers();
    /* Between nodes the host makes its sockets at first use. */
    int sent[MAX_RANKS] = {0};
    int received[MAX_RANKS];
    for (int i = 0; i < TRIES; i++)
        MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, WORLD);
    const struct holdings before = holdings_now();
    for (int i = 0; i < TRIES; i++) {
        CHECK(use_any_window(100000), "the window did not fall back");
        check_nothing_more_is_held(&before);
    }
    return end();
}
