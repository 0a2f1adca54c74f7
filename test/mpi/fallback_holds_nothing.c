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
    warm_up(WORLD); /* between nodes, the host also makes its sockets at first use */
    const struct holdings before = holdings_now();
    for (int i = 0; i < TRIES; i++) {
        CHECK(use_any_window(100000), "the window did not fall back");
        check_nothing_more_is_held(&before);
    }
    return end();
}
