/* Where userfaultfd is for user mode only, a system call on a moving page would fail. So pages move
 * only while the program has one thread, and a later fork copies them instead.
 * ranks: 2
 * routes: shm
 */
#include "sharing.h"

#include <sys/prctl.h>

enum { BYTES = 2 * PAGE, NOBODY = 65534, AMPLE_EPOCHS = 20000 };

int main(void)
{
    if (geteuid() == 0 && (setresuid(NOBODY, NOBODY, NOBODY) || prctl(PR_SET_DUMPABLE, 1)))
        return 2;
    begin_sharing();
    if (has_userfaultfd(0) || !access("/dev/userfaultfd", R_OK | W_OK))
        skip("every user has the privilege here");
    char *memory[] = {memset(new_pages(NULL, BYTES), 'x', BYTES), new_pages(NULL, BYTES)};
    struct window early = window_over(CREATE, memory[0], BYTES);
    struct window late = window_over(CREATE, memory[1], BYTES);
#ifdef MVAPICH2_VERSION
    read_first_word(&early, AMPLE_EPOCHS);
    CHECK(!is_shared(memory[0]), "pages have moved under the host's CMA");
#else
    get_shared(&early);
#endif
    const bool was_shared = is_shared(memory[0]);
    const pthread_t thread = start_idle_thread();
    read_first_word(&late, AMPLE_EPOCHS);
    CHECK(!is_shared(memory[1]), "pages have moved in beside a thread");
    check_child_has_a_copy(memory[0], BYTES);
    check_put_lands(&early, 0, 1);
    window_leave(&early);
    CHECK(is_shared(memory[0]) == was_shared, "pages have moved out beside a thread");
    check_discards_are_timely(memory[0]);
    end_idle_thread(thread);
    window_leave(&late);
    return end();
}
