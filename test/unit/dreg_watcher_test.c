/* No stale entry, however the pages go; and a watcher that the program does not notice. */
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"
#include "util/clock.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

enum { LIMIT_PAGES = 1 << 16, MORE_THAN_THE_RING = 1100 };

/* The watcher's thread calls these two, so a test can hold it before or after it reads. */
static atomic_bool hold_before_reading, linger_after_reading, watcher_takes_signals;

static void pause_for(uint64_t nanoseconds)
{
    const struct timespec pause = ch3rma_timespec(nanoseconds);
    (void)nanosleep(&pause, NULL);
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    sigset_t blocked;
    MUST(timeout == -1 && pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
    if (!sigismember(&blocked, SIGINT) || !sigismember(&blocked, SIGRTMAX))
        watcher_takes_signals = true;
    const int ready = ppoll(fds, nfds, NULL, NULL);
    while (hold_before_reading)
        pause_for(CH3RMA_MILLISECOND);
    return ready;
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
    const ssize_t bytes = syscall(SYS_read, fd, buf, nbytes);
    if (bytes > 0 && linger_after_reading)
        pause_for(50 * CH3RMA_MILLISECOND);
    return bytes;
}

static void open_cache(void)
{
    open_dreg(LIMIT_PAGES);
    ck_assert(ch3rma_dreg_counts().watching);
}

static uint32_t use_all(const char *start)
{
    return use(start, BUFFER_BYTES, CH3RMA_ACCESS_LOCAL);
}

static uint32_t use_until_cached(const char *start)
{
    const uint32_t key = use_all(start);
    EXPECT(key != 0 && use_all(start) == key);
    return key;
}

START_TEST(replaced_pages_are_never_served_from_the_cache)
{
    const struct replacement *way = &replacements[_i];
    struct buffer buffer;
    way->make(&buffer);
    memset(buffer.start, 1, BUFFER_BYTES);
    const uint32_t old_key = use_all(buffer.start);
    const bool cached = use_all(buffer.start) == old_key;
    way->replace(&buffer);
    ck_assert_msg(cached == way->watchable, "%s: cached is %d", way->name, cached);
    ck_assert_msg(use_all(buffer.start) != old_key && !is_live(old_key), "%s: stale", way->name);
    way->unmake(&buffer);
}
END_TEST

/* Another request has the new mapping watched before the old entry is looked at. */
START_TEST(an_entry_does_not_pass_to_the_next_mapping)
{
    struct buffer buffer;
    make_anonymous(&buffer);
    const uint32_t old_key = use(buffer.start, MARGIN, CH3RMA_ACCESS_LOCAL);
    attach_detach_and_map(&buffer);
    ck_assert_uint_ne(use(buffer.start + 2 * MARGIN, MARGIN, CH3RMA_ACCESS_LOCAL), 0);
    ck_assert_uint_ne(use(buffer.start, MARGIN, CH3RMA_ACCESS_LOCAL), old_key);
}
END_TEST

static void *unmap_as_a_thread(void *buffer)
{
    unmap(buffer);
    return NULL;
}

/* Growing the mapping below gives new pages that are watched already, and raises no event. */
static bool reuse_address(char *below, bool by_growing)
{
    if (by_growing)
        return mremap(below, BUFFER_BYTES, 2 * BUFFER_BYTES, 0) == below;
    return mmap(below + BUFFER_BYTES, BUFFER_BYTES, READ_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED;
}

START_TEST(an_address_reused_before_its_event_is_read_does_not_hit)
{
    char *below = map_anonymous(NULL, 2 * BUFFER_BYTES, 0);
    struct buffer buffer = {.start = below + BUFFER_BYTES};
    const uint32_t old_key = use_until_cached(buffer.start);
    pthread_t unmapper;
    hold_before_reading = true;
    MUST(pthread_create(&unmapper, NULL, unmap_as_a_thread, &buffer) == 0);
    while (!reuse_address(below, _i))
        pause_for(CH3RMA_MILLISECOND);
    const uint32_t key_in_the_race = use_all(buffer.start);
    hold_before_reading = false;
    MUST(pthread_join(unmapper, NULL) == 0);
    ck_assert_uint_ne(key_in_the_race, old_key);
    ck_assert_uint_ne(use_until_cached(buffer.start), old_key);
}
END_TEST

START_TEST(an_event_that_is_read_but_not_yet_recorded_is_awaited)
{
    struct buffer buffer;
    make_anonymous(&buffer);
    const uint32_t old_key = use_until_cached(buffer.start);
    linger_after_reading = true;
    discard(&buffer);
    const uint32_t new_key = use_all(buffer.start);
    linger_after_reading = false;
    ck_assert_uint_ne(new_key, old_key);
    ck_assert(!watcher_takes_signals);
}
END_TEST

START_TEST(an_event_that_overflows_the_ring_still_counts)
{
    struct buffer buffer = {.start = map_anonymous(NULL, BUFFER_BYTES + MARGIN, 0)};
    const uint32_t old_key = use_until_cached(buffer.start);
    for (int i = 0; i < MORE_THAN_THE_RING; i++)
        MUST(madvise(buffer.start + BUFFER_BYTES, MARGIN, MADV_DONTNEED) == 0);
    discard(&buffer);
    ck_assert_uint_ne(use_until_cached(buffer.start), old_key);
}
END_TEST

static struct buffer unmapped_by_the_device;

static int unmap_while_registering(uint32_t key)
{
    (void)key;
    unmap_and_map(&unmapped_by_the_device);
    return 0;
}

/* The verbs library allocates and frees in the middle of a miss. */
START_TEST(unmapping_inside_the_registrar_does_not_deadlock)
{
    make_anonymous(&unmapped_by_the_device);
    const uint32_t key = use_until_cached(unmapped_by_the_device.start);
    device.veto = unmap_while_registering;
    (void)use_until_cached(map_anonymous(NULL, BUFFER_BYTES, 0));
    ck_assert(!is_live(key));
}
END_TEST

START_TEST(a_watched_mapping_can_still_be_moved_whole)
{
    char *start = map_anonymous(NULL, 3 * BUFFER_BYTES, 0);
    (void)use_until_cached(start + BUFFER_BYTES);
    start = mremap(start, 3 * BUFFER_BYTES, 64 * BUFFER_BYTES, MREMAP_MAYMOVE);
    ck_assert_ptr_ne(start, MAP_FAILED);
    memset(start, 1, 4 * BUFFER_BYTES);
}
END_TEST

/* With the child's copy of the descriptor open, the last munmap would never return. */
START_TEST(a_child_neither_invalidates_nor_keeps_the_watch_alive)
{
    struct buffer buffer;
    int parent_is_done[2];
    make_anonymous(&buffer);
    const uint32_t key = use_until_cached(buffer.start);
    MUST(pipe(parent_is_done) == 0);
    const pid_t child = fork();
    if (child == 0) {
        char byte = 0;
        unmap(&buffer);
        _exit(close(parent_is_done[1]) != 0 || read(parent_is_done[0], &byte, 1) != 0);
    }
    ck_assert_uint_eq(use_all(buffer.start), key);
    ch3rma_dreg_close();
    unmap(&buffer);
    MUST(close(parent_is_done[1]) == 0);
    await_child(child);
}
END_TEST

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    MUST(folder);
    while (readdir(folder))
        count++;
    MUST(closedir(folder) == 0);
    return count;
}

START_TEST(the_cache_reopens_and_leaves_no_descriptor)
{
    struct buffer buffer;
    make_anonymous(&buffer);
    const int descriptors = count_descriptors();
    for (int i = 0; i < 3; i++) {
        (void)use_until_cached(buffer.start);
        close_dreg();
        discard(&buffer);
        open_cache();
    }
    ck_assert_int_eq(count_descriptors(), descriptors);
}
END_TEST

int main(void)
{
    skip_without_watcher();
    TCase *cases = tcase_create("watcher");
    tcase_add_checked_fixture(cases, open_cache, close_dreg);
    tcase_add_loop_test(cases, replaced_pages_are_never_served_from_the_cache, 0, REPLACEMENTS);
    tcase_add_test(cases, an_entry_does_not_pass_to_the_next_mapping);
    tcase_add_loop_test(cases, an_address_reused_before_its_event_is_read_does_not_hit, 0, 2);
    tcase_add_test(cases, an_event_that_is_read_but_not_yet_recorded_is_awaited);
    tcase_add_test(cases, an_event_that_overflows_the_ring_still_counts);
    tcase_add_test(cases, unmapping_inside_the_registrar_does_not_deadlock);
    tcase_add_test(cases, a_watched_mapping_can_still_be_moved_whole);
    tcase_add_test(cases, a_child_neither_invalidates_nor_keeps_the_watch_alive);
    tcase_add_test(cases, the_cache_reopens_and_leaves_no_descriptor);
    return run_cases("dreg", cases);
}
