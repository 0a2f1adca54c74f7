/* The cache on kernels without UFFDIO_CONTINUE, or without write protection: it hits, it is never
 * stale, and the program's system calls work as before. */
#include "pinning/old_kernel.h"
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"

#include <malloc.h>

enum { LIMIT_PAGES = 1 << 16 };

/* As a device does, to whole pages, which may begin before a block of malloc's. */
__attribute__((no_sanitize("address"))) static int make_present(uint32_t key)
{
    const struct record *record = &device.records[key];
    for (size_t at = 0; at < record->bytes; at += pages(1))
        *(volatile char *)&record->start[at] += 0;
    return 0;
}

static void open_on(enum kernel which)
{
    kernel = which;
    open_dreg(LIMIT_PAGES);
    device.veto = make_present;
    ck_assert(ch3rma_dreg_counts().watching);
    ck_assert(!lacks_write_protection() || !ch3rma_uffd_write_protects());
}

static uint32_t use_until_cached(const char *start, size_t bytes)
{
    const uint32_t key = use(start, bytes, CH3RMA_ACCESS_LOCAL);
    EXPECT(key != 0 && use(start, bytes, CH3RMA_ACCESS_LOCAL) == key);
    return key;
}

static bool kernel_can_fill(char *start, size_t bytes)
{
    const int zeros = open("/dev/zero", O_RDONLY);
    const bool filled = read(zeros, start, bytes) == (ssize_t)bytes;
    MUST(close(zeros) == 0);
    return filled;
}

/* Without write protection, a cached buffer is two mappings, which mremap does not move. */
START_TEST(replaced_pages_are_never_served_from_the_cache)
{
    const struct replacement *way = &replacements[_i / OLD_KERNELS];
    struct buffer buffer;
    open_on(_i % OLD_KERNELS);
    way->make(&buffer);
    memset(buffer.start, 1, BUFFER_BYTES);
    const uint32_t old_key = use(buffer.start, BUFFER_BYTES, CH3RMA_ACCESS_LOCAL);
    const bool cached = use(buffer.start, BUFFER_BYTES, CH3RMA_ACCESS_LOCAL) == old_key;
    if (!ch3rma_uffd_write_protects() &&
        (way->replace == move_away || way->replace == move_the_pages_alone))
        discard(&buffer);
    way->replace(&buffer);
    ck_assert_msg(cached == way->watchable, "%s: cached is %d", way->name, cached);
    ck_assert_msg(kernel_can_fill(buffer.start, BUFFER_BYTES), "%s: read fails", way->name);
    ck_assert_msg(use(buffer.start, BUFFER_BYTES, CH3RMA_ACCESS_LOCAL) != old_key &&
                      !is_live(old_key),
                  "%s: stale", way->name);
    way->unmake(&buffer);
}
END_TEST

START_TEST(an_entry_does_not_pass_to_the_next_mapping)
{
    struct buffer buffer;
    open_on(_i);
    make_anonymous(&buffer);
    const uint32_t old_key = use_until_cached(buffer.start + MARGIN, MARGIN);
    attach_detach_and_map(&buffer);
    ck_assert_uint_ne(use(buffer.start, BUFFER_BYTES, CH3RMA_ACCESS_SOURCE), 0);
    ck_assert_uint_ne(use(buffer.start + MARGIN, MARGIN, CH3RMA_ACCESS_LOCAL), old_key);
}
END_TEST

START_TEST(the_kernel_reaches_untouched_pages_beside_a_cached_buffer)
{
    open_on(_i);
    char *start = map_anonymous(NULL, 3 * BUFFER_BYTES, 0);
    const uint32_t key = use_until_cached(start + BUFFER_BYTES, BUFFER_BYTES);
    ck_assert(kernel_can_fill(start, 3 * BUFFER_BYTES));
    ck_assert_uint_eq(use_until_cached(start + BUFFER_BYTES, BUFFER_BYTES), key);
}
END_TEST

/* The shrinking leaves room for the block to grow where it is. */
START_TEST(the_kernel_reaches_what_realloc_adds_to_a_cached_buffer)
{
    open_on(_i);
    (void)mallopt(M_MMAP_THRESHOLD, MARGIN); /* a sanitizer's malloc ignores it */
    char *start = realloc(malloc(4 * BUFFER_BYTES), BUFFER_BYTES + 100);
    MUST(start != NULL);
    (void)use_until_cached(start, BUFFER_BYTES + 100);
    start = realloc(start, 2 * BUFFER_BYTES);
    ck_assert(start != NULL && kernel_can_fill(start, 2 * BUFFER_BYTES));
    free(start);
}
END_TEST

START_TEST(ever_longer_parts_of_a_buffer_are_cached)
{
    open_on(_i);
    char *start = map_anonymous(NULL, pages(64), 0);
    for (size_t count = 1; count <= 64; count++)
        (void)use_until_cached(start, pages(count));
}
END_TEST

static int count_mappings(void)
{
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    MUST(maps != NULL);
    for (int letter; (letter = getc(maps)) != EOF;)
        lines += letter == '\n';
    MUST(fclose(maps) == 0);
    return lines;
}

START_TEST(the_mappings_that_it_splits_are_bounded_and_joined_again)
{
    enum { BUFFERS = 400, MOST_ADDED = 3 * 256, OTHERS = 32 };
    open_on(_i);
    char *start = memset(map_anonymous(NULL, pages(3 * BUFFERS), 0), 1, pages(3 * BUFFERS));
    const int before = count_mappings();
    for (size_t k = 0; k < BUFFERS; k++)
        (void)use_until_cached(start + pages(3 * k), pages(2));
    ck_assert_int_le(count_mappings(), before + MOST_ADDED);
    ch3rma_dreg_close();
    ck_assert_int_le(count_mappings(), before + OTHERS);
}
END_TEST

int main(void)
{
    skip_without_userfaultfd();
    TCase *cases = tcase_create("old kernels");
    tcase_add_checked_fixture(cases, NULL, close_dreg);
    tcase_add_loop_test(cases, replaced_pages_are_never_served_from_the_cache, 0,
                        REPLACEMENTS * OLD_KERNELS);
    tcase_add_loop_test(cases, an_entry_does_not_pass_to_the_next_mapping, 0, OLD_KERNELS);
    tcase_add_loop_test(cases, the_kernel_reaches_untouched_pages_beside_a_cached_buffer, 0,
                        OLD_KERNELS);
    tcase_add_loop_test(cases, the_kernel_reaches_what_realloc_adds_to_a_cached_buffer, 0,
                        OLD_KERNELS);
    tcase_add_loop_test(cases, ever_longer_parts_of_a_buffer_are_cached, 0, OLD_KERNELS);
    tcase_add_loop_test(cases, the_mappings_that_it_splits_are_bounded_and_joined_again, 0,
                        OLD_KERNELS);
    return run_cases("dreg", cases);
}
