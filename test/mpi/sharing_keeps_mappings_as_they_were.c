/* Stacks and files are left alone. Shared pages keep their huge pages, their holes and their place
 * in core dumps, and windows that overlap get one view.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

#include <sys/resource.h>

static void stays_private(void *memory, const char *what)
{
    struct window window = window_over(CREATE, memory, sizeof(long));
    read_first_word(&window, 10 * EPOCHS_TO_SHARE);
    check_put_lands(&window, 0, 9);
    CHECK(!is_shared(memory), "%s has moved", what);
    window_leave(&window);
}

static long *_Atomic on_other_stack;

static void *lend_stack(void *unused)
{
    long word = 0;
    on_other_stack = &word;
    while (on_other_stack)
        usleep(1000);
    /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the other thread has cleared it */
    return unused;
}

static void some_memory_is_left_alone(void)
{
    long word = 0;
    stays_private(&word, "the stack");
    const pthread_t thread = start_thread(lend_stack, NULL);
    while (!on_other_stack)
        sched_yield();
    stays_private(on_other_stack, "a thread's stack");
    on_other_stack = NULL;
    join_thread(thread);

    const int file = memfd_create("file", 0);
    CHECK(file >= 0 && !ftruncate(file, PAGE), "cannot make a file");
    for (int flags = MAP_SHARED; flags <= MAP_PRIVATE; flags++)
        stays_private(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, file, 0), "a file's page");
    CHECK(pread(file, &word, sizeof word, 0) == sizeof word && word == 9, "the file lacks the put");
}

static void huge_pages_and_holes_stay(void)
{
    enum { BYTES = 16 * HUGE_PAGE, USED = 2 * HUGE_PAGE };
    char *mapping = new_pages(NULL, BYTES + HUGE_PAGE);
    char *memory = mapping + -(uintptr_t)mapping % HUGE_PAGE;
    madvise(memory, BYTES, MADV_HUGEPAGE);
    memset(memory, 'x', USED);
    const long huge_kib = mapping_kib(memory, "AnonHugePages:");
    struct window window = window_over(CREATE, memory, BYTES);
    get_shared(&window);
    CHECK(holds_only(memory, 'x', USED), "bytes have changed");
    CHECK(mapping_kib(memory, "ShmemPmdMapped:") >= huge_kib, "huge pages have become small");
    CHECK(mapping_kib(memory, "Rss:") <= USED / 1024, "untouched pages have got memory");
    CHECK(!strstr(mapping_line(memory, "VmFlags:"), " dd"), "a core dump would lack the pages");
    window_leave(&window);
    CHECK(mapping_kib(memory, "AnonHugePages:") >= huge_kib, "huge pages have come back small");
    CHECK(mapping_kib(memory, "Rss:") <= USED / 1024, "untouched pages have come back with memory");
    munmap(mapping, BYTES + HUGE_PAGE);
}

static void overlapping_windows_see_the_same_bytes(void)
{
    enum { BYTES = 3 * PAGE, PAGE_WORDS = PAGE / sizeof(long) };
    long *memory = new_pages(NULL, (size_t)2 * BYTES);
    struct window first = window_over(CREATE, memory, BYTES);
    struct window second = window_over(DYNAMIC, memory + (size_t)2 * PAGE_WORDS, BYTES);
    get_shared(&first);
    for (int all = 0; !all; MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, WORLD)) {
        check_put_lands(&second, 2 * PAGE_WORDS, 1);
        all = is_shared(memory + (size_t)4 * PAGE_WORDS);
    }
    check_put_lands(&first, 2 * PAGE_WORDS, 2);
    CHECK(read_first_word(&second, 1) == 2, "one window misses the other's put");
    window_leave(&second);
    check_put_lands(&first, 0, 3);
    window_leave(&first);
    CHECK(!is_shared(memory) && memory[(size_t)2 * PAGE_WORDS] == 2, "the pages are not back");
}

int main(void)
{
    begin_sharing();
    some_memory_is_left_alone();
    huge_pages_and_holes_stay();
    overlapping_windows_see_the_same_bytes();
    const rlim_t limit = (rlim_t)1 << 40;
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}), "cannot limit files");
    stays_private(new_pages(NULL, PAGE), "memory under a limit on files");
    return end();
}
