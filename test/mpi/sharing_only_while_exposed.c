/* A move would overwrite what another thread maps at its addresses. So beside threads, no page
 * moves that the program may unmap: none in a gap, none detached and none of a freed window.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

enum { BYTES = 4 * PAGE, SMALL = 64 };

static char *page_of(char *memory, size_t index)
{
    return memory + index * PAGE;
}

static char *filled_pages(void)
{
    return memset(new_pages(NULL, BYTES), 'x', BYTES);
}

/* The first page, and `last_bytes` at the end. */
static struct window two_regions(char *memory, size_t last_bytes)
{
    struct window window = window_over(DYNAMIC, memory, PAGE);
    MPI_Win_attach(window.win, memory + BYTES - last_bytes, (MPI_Aint)last_bytes);
    get_shared(&window);
    MPI_Barrier(WORLD);
    return window;
}

static void leave(struct window *window)
{
    window_leave(window);
    munmap(window->memory, BYTES);
}

static void a_gap_is_left_alone(void)
{
    char *memory = filled_pages();
    struct window window = two_regions(memory, PAGE);
    CHECK(!is_shared(page_of(memory, 1)), "a page between two regions has moved in");
    leave(&window);
}

static void the_last_detach_on_a_page_moves_it_out(void)
{
    char *memory = filled_pages();
    char *const small[] = {page_of(memory, 3), page_of(memory, 3) + SMALL};
    struct window window = window_over(DYNAMIC, memory, BYTES - PAGE);
    for (int k = 0; k < 2; k++)
        MPI_Win_attach(window.win, small[k], SMALL);
    get_shared(&window);
    MPI_Barrier(WORLD);
    MPI_Win_detach(window.win, small[0]);
    CHECK(is_shared(small[0]), "a page that still has a region has moved out");
    MPI_Win_detach(window.win, small[1]);
    CHECK(!is_shared(small[1]), "a detached page is still shared");
    CHECK(holds_only(memory, 'x', BYTES), "the move out has changed bytes");
    check_put_lands(&window, 0, 1);
    leave(&window);
}

static void either_window_on_a_common_page_moves_both_out(int first_to_go)
{
    char *memory = filled_pages();
    char *middle = memory + BYTES / 2 + SMALL;
    struct window windows[] = {window_over(CREATE, memory, (size_t)(middle - memory)),
                               window_over(CREATE, middle, (size_t)(memory + BYTES - middle))};
    while (!all_agree(is_shared(memory) && is_shared(page_of(memory, 3))))
        for (int k = 0; k < 2; k++)
            check_put_lands(&windows[k], PAGE / sizeof(long), 1);
    window_leave(&windows[first_to_go]);
    CHECK(!is_shared(page_of(memory, first_to_go == 0 ? 0 : 3)),
          "the pages of freed window %d are still shared", first_to_go);
    window_leave(&windows[1 - first_to_go]);
    munmap(memory, BYTES);
}

/* They were shared while the program had one thread. They still behave like private pages. */
static void unexposed_pages_stay_where_they_are(struct window *window)
{
    char *memory = window->memory;
    check_child_has_a_copy(memory, BYTES);
    CHECK(is_shared(page_of(memory, 2)), "a fork has moved a page that is in no window");
    check_discards_are_timely(page_of(memory, 1));
    CHECK(holds_only(memory, 'x', PAGE), "a discard has reached other pages");
    check_put_lands(window, 0, 1);
    leave(window);
}

int main(void)
{
    begin_sharing();
    if (!has_userfaultfd(0))
        skip("without privilege, the pages of a process with threads do not move");
    struct window with_gap = two_regions(filled_pages(), PAGE);
    struct window with_detached = two_regions(filled_pages(), BYTES - PAGE);
    MPI_Win_detach(with_detached.win, page_of(with_detached.memory, 1));
    /* Some hosts have threads of their own. */
    const bool was_alone = all_agree(is_shared(page_of(with_gap.memory, 2)));
    CHECK(is_shared(with_detached.memory) == was_alone, "a lone thread's detach has moved pages");

    const pthread_t thread = start_idle_thread();
    if (was_alone) {
        unexposed_pages_stay_where_they_are(&with_gap);
        unexposed_pages_stay_where_they_are(&with_detached);
    } else {
        leave(&with_gap);
        leave(&with_detached);
    }
    a_gap_is_left_alone();
    the_last_detach_on_a_page_moves_it_out();
    either_window_on_a_common_page_moves_both_out(0);
    either_window_on_a_common_page_moves_both_out(1);
    end_idle_thread(thread);
    return end();
}
