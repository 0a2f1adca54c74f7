/* By default pages are shared only once their traffic has paid for it, and only those that have the
 * traffic. Freeing the window leaves the memory as it would have been.
 * ranks: 2
 * routes: shm
 */
#include "sharing.h"

enum { LARGE = 1 << 30 };

static void brief_use_moves_nothing(enum flavor flavor)
{
    char *memory = new_pages(NULL, LARGE);
    struct window window = window_over(flavor, memory, LARGE);
    for (int k = 0; k < 2; k++) {
        check_put_lands(&window, 0, 1);
        check_put_lands(&window, LARGE / sizeof(long) - 1, 2);
    }
    CHECK(!is_shared(memory + LARGE / 2), "four puts have moved a gibibyte");
    window_leave(&window);
    munmap(memory, LARGE);
}

static void busy_part_moves_and_comes_back(enum flavor flavor)
{
    char *memory = new_pages(NULL, LARGE);
    memset(memory, 'x', MIB);
    struct window window = window_over(flavor, memory + PAGE + 8, LARGE - 2 * PAGE);
    get_shared(&window);
    CHECK(!is_shared(memory) && !is_shared(memory + LARGE / 2), "idle pages have moved");
    CHECK(holds_only(memory, 'x', MIB), "the move in has changed bytes");
    check_put_lands(&window, 0, 7);
    check_put_lands(&window, LARGE / 2 / sizeof(long), 8);
    window_leave(&window);
    CHECK(!is_shared(window.memory) && *(long *)window.memory == 7, "the pages are not back");
    CHECK(holds_only(memory, 'x', PAGE + 8), "the move out has changed bytes");
    /* It takes only a single mapping. */
    memory = mremap(memory, LARGE, LARGE + MIB, MREMAP_MAYMOVE);
    CHECK(memory != MAP_FAILED, "the mapping is left in pieces");
    munmap(memory, LARGE + MIB);
}

static void a_move_that_a_detach_undoes_gets_dearer(void)
{
    enum { CYCLES = 4 };
    const pthread_t thread = start_idle_thread();
    char *memory = new_pages(NULL, PAGE);
    struct window window = window_over(DYNAMIC, memory, PAGE);
    long rounds[CYCLES] = {0};
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        for (; !all_agree(is_shared(memory)); rounds[cycle]++)
            read_first_word(&window, 10 * EPOCHS_TO_SHARE);
        MPI_Win_detach(window.win, memory);
        MPI_Win_attach(window.win, memory, PAGE);
    }
    CHECK(rounds[CYCLES - 1] > 8 * rounds[0], "the last move took %ld rounds, and the first %ld",
          rounds[CYCLES - 1], rounds[0]);
    window_leave(&window);
    munmap(memory, PAGE);
    end_idle_thread(thread);
}

int main(void)
{
    begin_sharing();
#ifdef MVAPICH2_VERSION
    if (!has_userfaultfd(0))
        skip("this host's CMA needs a userfaultfd that holds up system calls");
#endif
    for (enum flavor flavor = CREATE; flavor <= DYNAMIC; flavor++) {
        brief_use_moves_nothing(flavor);
        busy_part_moves_and_comes_back(flavor);
    }
    const struct holdings before = holdings_now();
    busy_part_moves_and_comes_back(CREATE);
    MPI_Barrier(WORLD);
    check_nothing_more_is_held(&before);
    if (has_userfaultfd(0))
        a_move_that_a_detach_undoes_gets_dearer();
    return end();
}
