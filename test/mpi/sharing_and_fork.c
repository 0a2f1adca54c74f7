/* A forked child gets its own copy of shared pages, edges included. system() leaves them shared.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

enum { BYTES = 5 * PAGE, EDGE = 104 };

int main(void)
{
    begin_sharing();
    for (enum flavor flavor = CREATE; flavor <= DYNAMIC; flavor++) {
        char *memory = memset(new_pages(NULL, BYTES), 'x', BYTES);
        struct window window = window_over(flavor, memory + EDGE, BYTES - 2 * EDGE);
        get_shared(&window);
        /* NOLINTNEXTLINE(cert-env33-c): that call is what is tested */
        CHECK(system("true") == 0 && is_shared(memory), "system() has moved the pages");
        MPI_Barrier(WORLD);
        check_child_has_a_copy(memory, BYTES);
        check_put_lands(&window, 1, 5);
        get_shared(&window);
        check_put_lands(&window, 1, 6);
        window_leave(&window);
        munmap(memory, BYTES);
    }
    return end();
}
