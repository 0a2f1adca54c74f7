/* What allocators do to memory works on shared pages, even before the window is freed.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

enum { PAGES = 8, BYTES = PAGES * PAGE };

static struct window shared_window(enum flavor flavor)
{
    struct window window = window_over(flavor, memset(new_pages(NULL, BYTES), 'x', BYTES), BYTES);
    get_shared(&window);
    MPI_Barrier(WORLD);
    return window;
}

static void discarded_pages_read_as_zeros(void)
{
    struct window window = shared_window(CREATE);
    char *memory = window.memory;
    CHECK(!madvise(memory + PAGE, PAGE, MADV_DONTNEED) && holds_only(memory + PAGE, 0, PAGE),
          "a discarded page has kept its bytes");
    CHECK(holds_only(memory, 'x', PAGE) && memory[BYTES - 1] == 'x',
          "other pages have lost theirs");
    check_put_lands(&window, PAGE / sizeof(long), 3);
    window_leave(&window);
    munmap(memory, BYTES);
}

static void new_pages_at_the_old_address_get_the_puts(void)
{
    struct window window = shared_window(DYNAMIC);
    MPI_Win_detach(window.win, window.memory);
    new_pages(window.memory, BYTES);
    MPI_Win_attach(window.win, window.memory, BYTES);
    CHECK(read_first_word(&window, 1) == 0, "a get has read the old pages");
    check_put_lands(&window, 1, 4);
    window_leave(&window);
    munmap(window.memory, BYTES);
}

static void a_mapping_grows_into_zeros(bool moves)
{
    struct window other = shared_window(CREATE);
    struct window window = shared_window(CREATE);
    char *memory = window.memory;
    if (moves) {
        memory = mremap(memory, BYTES, (size_t)3 * BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
                        new_pages(NULL, (size_t)3 * BYTES));
    } else {
        memory = mremap(memory, BYTES, (size_t)3 * BYTES, MREMAP_MAYMOVE);
    }
    if (memory == MAP_FAILED)
        give_up("mremap has failed");
    CHECK(holds_only(memory, 'x', BYTES) && holds_only(memory + BYTES, 0, (size_t)2 * BYTES),
          "the grown mapping has wrong bytes");
    memset(memory, 'y', (size_t)3 * BYTES);
    window_leave(&window);
    check_child_has_a_copy(memory, (size_t)3 * BYTES);
    CHECK(holds_only(other.memory, 'x', BYTES), "it has grown into other pages");
    window_leave(&other);
    munmap(memory, (size_t)3 * BYTES);
    munmap(other.memory, BYTES);
}

static void holes_and_protections_stay(void)
{
    struct window window = shared_window(CREATE);
    char *memory = window.memory;
    char *hole = memory + (size_t)4 * PAGE;
    CHECK(!mprotect(memory + PAGE, PAGE, PROT_READ) && !munmap(hole, PAGE), "cannot change pages");
    CHECK(!mapping_line(hole, "")[0], "an unmapped page is back");
    window_leave(&window);
    CHECK(strstr(mapping_line(memory + PAGE, ""), " r--p "), "a read-only page is no longer");
    CHECK(!is_shared(memory) && holds_only(memory, 'x', (size_t)4 * PAGE) &&
              memory[BYTES - 1] == 'x',
          "the other pages are not back");
    munmap(memory, (size_t)4 * PAGE);
    munmap(hole + PAGE, (size_t)3 * PAGE);
}

static void malloc_goes_on(size_t bytes)
{
    char *block = memset(zeroed(bytes), 'x', bytes);
    struct window window = window_over(CREATE, block, bytes);
    get_shared(&window);
    MPI_Barrier(WORLD);
    char *longer = realloc(block, 4 * bytes);
    CHECK(longer && holds_only(longer, 'x', bytes), "realloc has lost bytes");
    free(longer);
    block = zeroed(bytes);
    CHECK(holds_only(block, 0, bytes), "calloc has given old bytes");
    window_leave(&window);
    free(block);
}

int main(void)
{
    begin_sharing();
    discarded_pages_read_as_zeros();
    new_pages_at_the_old_address_get_the_puts();
    a_mapping_grows_into_zeros(false);
    a_mapping_grows_into_zeros(true);
    holes_and_protections_stay();
    for (size_t bytes = sizeof(long); bytes <= (size_t)64 * MIB; bytes *= 16)
        malloc_goes_on(bytes);
    return end();
}
