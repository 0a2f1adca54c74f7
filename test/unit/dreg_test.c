/* What dreg does with or without a watcher: ranges, mappings, exact pins, limits, single uses. */
#include "dreg/mappings.h"
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"
#include "seeded.h"
#include "util/clock.h"

#include <linux/capability.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { SEEDS = 20, MEMBERS = 40, USES = 100 };

static bool kernel_has_only_the_listing;

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (kernel_has_only_the_listing) {
        errno = ENOTTY;
        return -1;
    }
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

static struct ch3rma_span random_span(struct seeded *random, int64_t longest)
{
    const uintptr_t start = (uintptr_t)seeded_between(random, 0, 300);
    return (struct ch3rma_span){start, start + (uintptr_t)seeded_between(random, 1, longest)};
}

static bool overlap(struct ch3rma_span first, struct ch3rma_span second)
{
    return first.start < second.end && second.start < first.end;
}

static void compare_searches(const struct ch3rma_span_tree *tree, const struct ch3rma_span *members,
                             int count, struct ch3rma_span span)
{
    bool covered = false;
    bool contains = false;
    bool overlaps = false;
    for (int i = 0; i < count; i++) {
        covered |= ch3rma_span_covers(members[i], span);
        contains |= ch3rma_span_covers(span, members[i]);
        overlaps |= overlap(members[i], span);
    }
    const struct ch3rma_span *found = ch3rma_span_tree_covering(tree, span);
    EXPECT(found ? ch3rma_span_covers(*found, span) : !covered);
    found = ch3rma_span_tree_within(tree, span);
    EXPECT(found ? ch3rma_span_covers(span, *found) : !contains);
    found = ch3rma_span_tree_overlapping(tree, span);
    EXPECT(found ? overlap(*found, span) : !overlaps);
}

START_TEST(tree_searches_agree_with_a_scan)
{
    struct seeded random = {(uint64_t)_i};
    struct ch3rma_span members[MEMBERS];
    struct ch3rma_span_tree tree = {0};
    int count = 0;
    for (int i = 0; i < MEMBERS; i++) {
        members[count] = random_span(&random, 12);
        if (!ch3rma_span_tree_covering(&tree, members[count]) &&
            !ch3rma_span_tree_within(&tree, members[count]))
            ck_assert(ch3rma_span_tree_add(&tree, &members[count++]));
    }
    while (count > 0) {
        for (int i = 0; i < USES; i++)
            compare_searches(&tree, members, count, random_span(&random, 16));
        ch3rma_span_tree_remove(&tree, &members[--count]);
    }
    ck_assert_ptr_null(tree.root);
}
END_TEST

START_TEST(mappings_are_found_and_told_apart)
{
    kernel_has_only_the_listing = _i;
    char *start = map_anonymous(NULL, pages(6), 0);
    const int file = memfd_create("a name with spaces", 0);
    MUST(ftruncate(file, (off_t)pages(2)) == 0);
    MUST(mmap(start + pages(1), pages(1), PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) !=
         MAP_FAILED);
    MUST(mmap(start + pages(4), pages(1), PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) !=
         MAP_FAILED);

    struct ch3rma_recent_files recent = {0};
    struct ch3rma_mappings found;
    ck_assert(
        ch3rma_mappings_under(&recent, ch3rma_span_of_pages(start + pages(1), pages(4)), &found));
    ck_assert_uint_eq(found.count, 3);
    ck_assert(!found.each[0].anonymous && found.each[1].anonymous && !found.each[2].anonymous);
    ck_assert_uint_eq(found.each[1].span.start, (uintptr_t)start + pages(2));
    ck_assert_uint_eq(found.each[1].span.end, (uintptr_t)start + pages(4));

    const struct ch3rma_span second_page = ch3rma_span_of_pages(start + pages(1), 1);
    ck_assert(ch3rma_mappings_under(&recent, second_page, &found) && !found.each[0].anonymous);
    (void)map_anonymous(start + pages(1), pages(1), MAP_FIXED);
    ck_assert(ch3rma_mappings_under(&recent, second_page, &found) && found.each[0].anonymous);

    MUST(munmap(start + pages(2), pages(1)) == 0);
    ck_assert(!ch3rma_mappings_under(&recent, ch3rma_span_of_pages(start, pages(4)), &found));
}
END_TEST

START_TEST(an_exact_pin_covers_its_bytes_and_ends_on_release)
{
    char *start = map_anonymous(NULL, pages(2), 0);
    struct ch3rma_pin *pin = NULL;
    open_dreg(100);
    ck_assert_int_eq(ch3rma_dreg_pin_window(start + pages(1) - 3, 10, &pin), CH3RMA_OK);
    const struct record *record = &device.records[ch3rma_pin_remote_key(pin)];
    ck_assert(record->start == start + pages(1) - 3 && record->bytes == 10);
    ck_assert_int_eq(record->access, CH3RMA_ACCESS_REMOTE);
    ck_assert_uint_eq(ch3rma_dreg_counts().pinned_bytes, pages(2));
    ck_assert_uint_ne(use(record->start, 10, CH3RMA_ACCESS_SOURCE), ch3rma_pin_local_key(pin));
    ch3rma_dreg_release(pin);
    ck_assert(!record->live);
    ck_assert(!is_live(use(start, pages(1), CH3RMA_ACCESS_REMOTE)));
    close_dreg();
}
END_TEST

START_TEST(windows_and_transfers_leave_a_reserve)
{
    char *start = map_anonymous(NULL, pages(17), 0);
    struct ch3rma_pin *pin = NULL;
    open_dreg(16);
    ck_assert_int_eq(ch3rma_dreg_pin_window(start, pages(13), &pin), CH3RMA_ERR_NO_MEM);
    ck_assert_ptr_nonnull(strstr(ch3rma_explanation(), "no room to pin"));
    ck_assert_int_eq(ch3rma_dreg_pin_window(start, pages(12), &pin), CH3RMA_OK);
    ck_assert_uint_eq(use(start + pages(16), 1, CH3RMA_ACCESS_SOURCE), 0);
    ck_assert_int_eq(ch3rma_dreg_pin_exact(start, pages(4), CH3RMA_ACCESS_LOCAL, &pin), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_dreg_pin_exact(start, 1, CH3RMA_ACCESS_LOCAL, &pin), CH3RMA_ERR_NO_MEM);
    ck_assert_uint_eq(ch3rma_dreg_counts().refusals, 3);
    ck_assert_uint_eq(ch3rma_dreg_counts().peak_pinned_bytes, pages(16));
    close_dreg();
}
END_TEST

START_TEST(the_default_limit_leaves_some_of_memlock)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = {0};
    ck_assert_uint_lt(ch3rma_dreg_limit(), pages((size_t)sysconf(_SC_PHYS_PAGES)));
    MUST(syscall(SYS_capset, &header, no_capabilities) == 0);
    MUST(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){65536, 65536}) == 0);
    ck_assert_uint_eq(ch3rma_dreg_limit(), 49152);
    ch3rma_settings.pin_limit = 12345;
    ck_assert_uint_eq(ch3rma_dreg_limit(), 12345);
}
END_TEST

START_TEST(impossible_requests_are_refused)
{
    char byte = 0;
    struct ch3rma_pin *pin = NULL;
    ck_assert_uint_eq(use(&byte, 1, CH3RMA_ACCESS_SOURCE), 0);
    ck_assert_int_eq(ch3rma_dreg_pin_window(&byte, 1, &pin), CH3RMA_ERR_OTHER);
    ck_assert_uint_eq(ch3rma_dreg_counts().limit_bytes, 0);
    open_dreg(16);
    ck_assert_uint_eq(use(&byte, 0, CH3RMA_ACCESS_SOURCE), 0);
    ck_assert_uint_eq(use(&byte, SIZE_MAX, CH3RMA_ACCESS_SOURCE), 0);
    ck_assert_int_eq(ch3rma_dreg_pin_window(&byte, SIZE_MAX, &pin), CH3RMA_ERR_OTHER);
    ck_assert_uint_eq(device.made, 0);
    close_dreg();
}
END_TEST

START_TEST(a_failed_deregistration_is_tried_again)
{
    char byte = 0;
    struct ch3rma_pin *pin = NULL;
    open_dreg(16);
    ck_assert_int_eq(ch3rma_dreg_pin_window(&byte, 1, &pin), CH3RMA_OK);
    device.unpin_failures = 1;
    ch3rma_dreg_release(pin);
    ck_assert_uint_eq(device.live, 0);
    close_dreg();
}
END_TEST

static int take_a_millisecond(uint32_t key)
{
    (void)key;
    const struct timespec pause = ch3rma_timespec(CH3RMA_MILLISECOND);
    return nanosleep(&pause, NULL);
}

/* The costs differ a hundredfold and more, so the machine's load cannot turn the choice. */
START_TEST(without_a_watcher_the_cheaper_way_is_taken)
{
    const bool slow_device = _i;
    const size_t bytes = slow_device ? pages(1) : pages(1 << 16);
    char *start = map_anonymous(NULL, bytes, MAP_NORESERVE);
    ch3rma_settings.userfaultfd = false;
    device.veto = slow_device ? take_a_millisecond : NULL;
    open_dreg(1 << 17);
    ck_assert(!ch3rma_dreg_counts().watching);
    for (int i = 0; i < USES; i++) {
        (void)use(start, bytes, CH3RMA_ACCESS_LOCAL);
        EXPECT(device.live == 0);
    }
    ck_assert_uint_eq(device.made, slow_device ? 3 : USES);
    ck_assert_uint_eq(ch3rma_dreg_counts().hits, 0);
    close_dreg();
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("dreg");
    tcase_add_loop_test(cases, tree_searches_agree_with_a_scan, 0, SEEDS);
    tcase_add_loop_test(cases, mappings_are_found_and_told_apart, 0, 2);
    tcase_add_test(cases, an_exact_pin_covers_its_bytes_and_ends_on_release);
    tcase_add_test(cases, windows_and_transfers_leave_a_reserve);
    tcase_add_test(cases, the_default_limit_leaves_some_of_memlock);
    tcase_add_test(cases, impossible_requests_are_refused);
    tcase_add_test(cases, a_failed_deregistration_is_tried_again);
    tcase_add_loop_test(cases, without_a_watcher_the_cheaper_way_is_taken, 0, 2);
    return run_cases("dreg", cases);
}
