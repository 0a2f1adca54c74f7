/* For the tests of page sharing, on two ranks of a node: both do the same to their own memory. */
#ifndef CH3RMA_TEST_SHARING_H
#define CH3RMA_TEST_SHARING_H

#include "process.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { PAGE = 4096, HUGE_PAGE = 2 * MIB, EPOCHS_TO_SHARE = 20 };

static inline bool has_userfaultfd(int flags)
{
    const uint64_t can_move = UINT64_C(1) << 16;
    const int uffd = (int)syscall(SYS_userfaultfd, flags);
    struct uffdio_api handshake = {.api = UFFD_API, .features = can_move};
    const bool works = uffd >= 0 && ioctl(uffd, UFFDIO_API, &handshake) == 0;
    if (uffd >= 0)
        close(uffd);
    return works;
}

static inline void begin_sharing(void)
{
    begin(2, MPI_THREAD_FUNNELED);
    skip_under_sanitizers();
    if (getpagesize() != PAGE || !has_userfaultfd(UFFD_USER_MODE_ONLY))
        skip("it needs 4 KiB pages, and the userfaultfd of Linux 6.8");
    begin_patience("a move never ended");
}

/* Copies the line of /proc/self/smaps that starts with `key`, for the mapping that has the address.
 * The key "" gives the mapping's own line. */
static inline const char *mapping_line(const void *address, const char *key)
{
    static char line[LINE_BYTES];
    bool inside = false;
    bool found = false;
    FILE *file = fopen("/proc/self/smaps", "r");
    while (file && !found && fgets(line, sizeof line, file)) {
        char *rest;
        const uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            inside =
                start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16);
        found = inside && !strncmp(line, key, strlen(key));
    }
    if (!file || fclose(file))
        give_up("cannot read /proc/self/smaps");
    return found ? line : "";
}

static inline long mapping_kib(const void *address, const char *key)
{
    const char *line = mapping_line(address, key);
    return line[0] ? strtol(line + strlen(key), NULL, 10) : -1;
}

static inline bool is_shared(const void *address)
{
    return strstr(mapping_line(address, ""), "ch3rma-pages") != NULL;
}

static inline void *new_pages(void *where, size_t bytes)
{
    void *memory = mmap(where, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED)
        give_up("cannot map pages");
    return memory;
}

/* Collective, for CREATE or DYNAMIC. Close it with window_leave. */
static inline struct window window_over(enum flavor flavor, void *memory, size_t bytes)
{
    struct window window = {.memory = memory, .flavor = flavor};
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win);
        MPI_Win_attach(window.win, memory, (MPI_Aint)bytes);
        share_address(memory, window.first_byte);
    } else {
        MPI_Win_create(memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &window.win);
    }
    check_transport(window.win);
    return window;
}

static inline void window_leave(struct window *window)
{
    MPI_Win_free(&window->win);
}

/* Collective: reads the other's first word in some epochs. Under CH3RMA_SHARE_PAGES=yes that is
 * enough for its pages to move, and for this rank to use a view. */
static inline long read_first_word(const struct window *window, int epochs)
{
    long word = 0;
    for (int k = 0; k < epochs; k++) {
        MPI_Win_fence(0, window->win);
        get_word(window, 1 - me, 0, &word);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    }
    return word;
}

static inline bool all_agree(int holds)
{
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_LAND, WORLD);
    return holds;
}

/* Collective: goes on until both ranks' pages are shared, or the test's patience ends. */
static inline void get_shared(const struct window *window)
{
    do
        read_first_word(window, EPOCHS_TO_SHARE);
    while (!all_agree(is_shared(window->memory)));
    read_first_word(window, 1);
}

/* Collective. */
static inline void check_put_lands(const struct window *window, int index, long value)
{
    MPI_Win_fence(0, window->win);
    put_word(window, 1 - me, index, &value);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(((long *)window->memory)[index] == value, "the put of %ld is lost", value);
}

static inline void *sleep_for_ever(void *unused)
{
    while (pause() != 0)
        continue;
    return unused;
}

/* Makes this a program with threads, until end_idle_thread. */
static inline pthread_t start_idle_thread(void)
{
    return start_thread(sleep_for_ever, NULL);
}

static inline void end_idle_thread(pthread_t thread)
{
    CHECK(!pthread_cancel(thread), "cannot cancel a thread");
    join_thread(thread);
}

static inline bool holds_only(const void *memory, int byte, size_t bytes)
{
    const char *start = memory;
    return start[0] == (char)byte && !memcmp(start, start + 1, bytes - 1);
}

struct discarder {
    char *page;
    int late;
};

static inline void *discard_often(void *context)
{
    struct discarder *discarder = context;
    volatile char *byte = discarder->page;
    for (int k = 0; k < 1000; k++) {
        const bool zeroed = !madvise(discarder->page, PAGE, MADV_DONTNEED) && *byte == 0;
        *byte = 'y';
        usleep(100);
        discarder->late += !zeroed || *byte != 'y';
    }
    return NULL;
}

/* Two threads discard a page each. It must be zeros when madvise returns, and keep what is stored
 * right then. */
static inline void check_discards_are_timely(char *two_pages)
{
    struct discarder discarders[] = {{.page = two_pages}, {.page = two_pages + PAGE}};
    const pthread_t thread = start_thread(discard_often, &discarders[0]);
    discard_often(&discarders[1]);
    join_thread(thread);
    const int late = discarders[0].late + discarders[1].late;
    CHECK(late == 0, "%d discards have come after their calls returned", late);
}

/* The child must have the bytes as they were, whatever the parent does next, and keep its own
 * stores to itself. They are left as they were. */
static inline void check_child_has_a_copy(char *memory, size_t bytes)
{
    int go[2];
    int status = -1;
    const char before = memory[0];
    if (pipe(go))
        give_up("cannot make a pipe");
    const pid_t child = fork();
    if (child == 0) {
        char sign;
        const bool same = read(go[0], &sign, 1) == 1 && holds_only(memory, before, bytes);
        memset(memory, 'c', bytes);
        _exit(!same);
    }
    memset(memory, 'p', bytes);
    CHECK(write(go[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0,
          "the child saw the parent's stores");
    CHECK(holds_only(memory, 'p', bytes), "the parent saw the child's stores");
    memset(memory, before, bytes);
    close(go[0]);
    close(go[1]);
}

#endif
