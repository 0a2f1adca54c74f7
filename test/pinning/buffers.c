/* Every kind of memory serves as an origin buffer and as a window. Needs reserved huge pages. */
#include "pinning/pinning.h"

enum { BYTES = 256 * 1024, HUGE_PAGE = 2 << 20, WORDS = BYTES / sizeof(uint64_t) };
enum { BEYOND_ONE_MESSAGE = (9 << 20) + 8 }; /* Soft-RoCE's limit is 8 MiB */

static const uint64_t constants[WORDS] = {1, 2, 3, [WORDS - 1] = 4};
static uint64_t initialised[WORDS] = {1};
static uint64_t zeroed_static[WORDS];

static struct window window;

static void check_read_only(const char *name, const void *start)
{
    stage = name;
    for (int use = 0; use < 2; use++) {
        check_put(&window, witness(), BYTES);
        put_at(&window, 0, start, BYTES);
        get_at(&window, 0, witness(), BYTES);
        CHECK(memcmp(witness(), start, BYTES) == 0, "a put sent other data");
    }
}

static void check_writable(const char *name, void *start)
{
    stage = name;
    for (int use = 0; use < 2; use++) {
        check_put(&window, start, BYTES);
        check_get(&window, start, BYTES);
    }
    struct window over = {.memory = start};
    MPI_Win_create(start, BYTES, 1, MPI_INFO_NULL, WORLD, &over.win);
    check_transport(over.win);
    check_window(&over, BYTES, new_pattern());
    MPI_Win_free(&over.win);
}

static void check_protected_pages(void)
{
    char *start = map_anonymous(NULL, BYTES, 0);
    MUST(mprotect(start, BYTES, PROT_READ) == 0);
    check_read_only("read-only pages that were never written", start);
    MUST(mprotect(start, BYTES, READ_WRITE) == 0);
    check_writable("the same pages made writable", start);
    MUST(mprotect(start, BYTES, PROT_READ) == 0);
    check_read_only("and read-only again", start);
    MUST(munmap(start, BYTES) == 0);
}

static void check_file(const char *name, int protection, int sharing)
{
    FILE *file = tmpfile();
    fill(witness(), BYTES, new_pattern());
    MUST(file && write(fileno(file), witness(), BYTES) == BYTES);
    char *start = mmap(NULL, BYTES, protection, sharing, fileno(file), 0);
    MUST(start != MAP_FAILED);
    check_read_only(name, start);
    if (protection & PROT_WRITE)
        check_writable(name, start);
    MUST(munmap(start, BYTES) == 0 && fclose(file) == 0);
}

static void check_huge_pages(const char *name, int flags)
{
    char *start = map_anonymous(NULL, 2 * HUGE_PAGE, flags);
    char *across = start + HUGE_PAGE - BYTES / 2 - sizeof(uint64_t);
    if (!(flags & MAP_HUGETLB))
        MUST(madvise(start, 2 * HUGE_PAGE, MADV_HUGEPAGE) == 0);
    check_writable(name, across);
    (void)spy_follow(across);
    check_put(&window, across, BYTES);
    CHECK(!watched || spy_follow(NULL) == 0, "the buffer was not cached");
    MUST(madvise(start, 2 * HUGE_PAGE, MADV_DONTNEED) == 0);
    check_writable(name, across);
    (void)map_anonymous(start, 2 * HUGE_PAGE, flags | MAP_FIXED);
    check_writable(name, across);
    MUST(munmap(start, 2 * HUGE_PAGE) == 0);
}

/* The child lives while the parent writes, which is when copy-on-write would part the parent from
 * its pinned pages. The child must go on seeing the old data. */
static void check_fork(void)
{
    char *start = map_anonymous(NULL, BYTES, 0);
    const int old = new_pattern();
    int parent_is_done[2];
    stage = "fork";
    check_get(&window, start, BYTES);
    MPI_Barrier(WORLD);
    check_window(&window, BYTES, old);
    fill(start, BYTES, old);
    MUST(pipe(parent_is_done) == 0);
    const pid_t child = fork();
    if (child == 0) {
        char byte = 0;
        const bool waited = close(parent_is_done[1]) == 0 && read(parent_is_done[0], &byte, 1) == 0;
        _exit(!waited || !holds(start, BYTES, old) || !holds(window.memory, BYTES, old) ||
              munmap(start, BYTES) != 0);
    }
    memset(window.memory, 0, BYTES);
    MPI_Barrier(WORLD);
    check_put(&window, start, BYTES);
    check_get(&window, start, BYTES);
    MPI_Barrier(WORLD);
    check_window(&window, BYTES, new_pattern());
    MUST(close(parent_is_done[0]) == 0 && close(parent_is_done[1]) == 0);
    await_child(child);
    check_put(&window, start, BYTES);
    MUST(munmap(start, BYTES) == 0);
}

static void check_beyond_one_message(void)
{
    struct window large = window_untouched(CREATE, me * BEYOND_ONE_MESSAGE, MPI_INFO_NULL, WORLD);
    stage = "beyond max_msg_sz";
    if (me == 0) {
        char *start = map_anonymous(NULL, BEYOND_ONE_MESSAGE, 0);
        check_put(&large, start, BEYOND_ONE_MESSAGE);
        MUST(munmap(start, BEYOND_ONE_MESSAGE) == 0);
    }
    window_close(&large);
}

int main(int argc, char **argv)
{
    uint64_t on_stack[WORDS];
    begin_pinning(argc, argv);
    window = window_open(CREATE, BYTES);
    check_read_only("constants", constants);
    check_protected_pages();
    check_writable("stack", on_stack);
    check_writable("initialised static", initialised);
    check_writable("zeroed static", zeroed_static);
    check_file("read-only shared file", PROT_READ, MAP_SHARED);
    check_file("read-only private file", PROT_READ, MAP_PRIVATE);
    check_file("shared file", READ_WRITE, MAP_SHARED);
    check_file("private file", READ_WRITE, MAP_PRIVATE);
    check_huge_pages("transparent huge pages", 0);
    check_huge_pages("reserved huge pages", MAP_HUGETLB);
    check_fork();
    window_close(&window);
    check_beyond_one_message();
    return end_pinning();
}
