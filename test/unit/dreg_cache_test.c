/* The cache's policy: hits, merging, rights, reference counts and eviction. */
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"

enum { ARENA_PAGES = 1024, USES = 1000 };

static char *arena;

static void map_arena(void)
{
    arena = map_anonymous(NULL, pages(ARENA_PAGES), 0);
}

static uint32_t send_from(size_t first_page, size_t count)
{
    return use(arena + pages(first_page), pages(count), CH3RMA_ACCESS_SOURCE);
}

static uint32_t receive_into(size_t first_page, size_t count)
{
    return use(arena + pages(first_page), pages(count), CH3RMA_ACCESS_LOCAL);
}

START_TEST(one_buffer_is_registered_once)
{
    open_dreg(ARENA_PAGES);
    for (size_t i = 0; i < USES; i++)
        EXPECT(use(arena + i, pages(4) - i, CH3RMA_ACCESS_SOURCE) == 1);
    const struct ch3rma_dreg_counts counts = ch3rma_dreg_counts();
    ck_assert(counts.watching && counts.misses == 1 && counts.hits == USES - 1);
    ck_assert_uint_eq(counts.pinned_bytes, pages(4));
}
END_TEST

START_TEST(overlaps_are_merged)
{
    open_dreg(ARENA_PAGES);
    (void)send_from(0, 4);
    (void)send_from(5, 1);
    (void)send_from(7, 4);
    const uint32_t merged = send_from(3, 5);
    ck_assert_uint_eq(device.live, 1);
    ck_assert_uint_eq(send_from(0, 11), merged);
    ck_assert_uint_eq(device.live_bytes, pages(11));
}
END_TEST

START_TEST(a_pass_in_unaligned_pieces_registers_a_linear_amount_once)
{
    enum { PIECES = 200 };
    size_t registered = 0;
    open_dreg(4 * ARENA_PAGES);
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < PIECES; i++)
            EXPECT(use(arena + 8 + pages(4 * i), pages(4), CH3RMA_ACCESS_SOURCE) != 0);
    for (uint32_t key = 1; key <= device.made; key++)
        registered += device.records[key].bytes;
    ck_assert_uint_le(registered, 3 * pages(5) * PIECES);
    ck_assert_uint_eq(ch3rma_dreg_counts().hits, PIECES);
}
END_TEST

START_TEST(rights_are_part_of_the_match)
{
    open_dreg(ARENA_PAGES);
    const uint32_t source = send_from(0, 2);
    const uint32_t local = receive_into(0, 2);
    ck_assert(local != source && !is_live(source));
    ck_assert_uint_eq(send_from(0, 2), local);
    ck_assert_int_eq(device.records[local].access, CH3RMA_ACCESS_LOCAL);

    /* A source may lie in read-only pages, so it neither gains write access nor spreads it. */
    ck_assert_int_eq(device.records[send_from(1, 3)].access, CH3RMA_ACCESS_SOURCE);
    ck_assert_uint_eq(device.records[receive_into(3, 3)].bytes, pages(3));
}
END_TEST

static int refuse_more_than_four_pages(uint32_t key)
{
    return device.records[key].bytes > pages(4) ? EFAULT : 0;
}

START_TEST(a_refused_merge_falls_back_to_the_request)
{
    open_dreg(ARENA_PAGES);
    device.veto = refuse_more_than_four_pages;
    const uint32_t bystander = send_from(20, 1);
    (void)send_from(0, 4);
    const uint32_t key = send_from(2, 4);
    ck_assert(key != 0 && send_from(2, 4) == key);
    ck_assert_uint_eq(send_from(30, 5), 0);
    ck_assert(is_live(bystander));
}
END_TEST

START_TEST(a_pin_outlives_its_entry_until_its_last_release)
{
    open_dreg(ARENA_PAGES);
    struct ch3rma_pin *first = ch3rma_dreg_acquire(arena, pages(4), CH3RMA_ACCESS_LOCAL);
    struct ch3rma_pin *second = ch3rma_dreg_acquire(arena, pages(1), CH3RMA_ACCESS_LOCAL);
    ck_assert(first && first == second);
    if (_i)
        MUST(madvise(arena, pages(1), MADV_DONTNEED) == 0);
    else
        (void)receive_into(2, 4);
    ck_assert_uint_eq(receive_into(0, 1), 2);
    ch3rma_dreg_release(first);
    ck_assert(is_live(1));
    ch3rma_dreg_release(second);
    ck_assert(!is_live(1) && is_live(2));
}
END_TEST

/* Under our own limit, and under the kernel's. */
START_TEST(the_least_recently_used_idle_entry_goes_first)
{
    open_dreg(_i ? ARENA_PAGES : 16);
    device.capacity = _i ? pages(16) : 0;
    struct ch3rma_pin *busy = ch3rma_dreg_acquire(arena, pages(4), CH3RMA_ACCESS_SOURCE);
    const uint32_t reused = send_from(10, 4);
    const uint32_t oldest = send_from(20, 4);
    const uint32_t newer = send_from(30, 4);
    ck_assert_uint_eq(send_from(10, 4), reused);
    ck_assert_uint_ne(send_from(40, 4), 0);
    ck_assert(!is_live(oldest) && is_live(newer) && is_live(reused));
    ck_assert_uint_eq(ch3rma_dreg_counts().evictions, 1);

    struct ch3rma_pin *exact = NULL;
    ck_assert_int_eq(ch3rma_dreg_pin_exact(arena, pages(12), CH3RMA_ACCESS_LOCAL, &exact),
                     CH3RMA_OK);
    ck_assert(device.live == 2 && is_live(ch3rma_pin_local_key(busy)));
    ck_assert_uint_eq(send_from(50, 1), 0);
    ck_assert_uint_eq(ch3rma_dreg_counts().peak_pinned_bytes, pages(16));
}
END_TEST

START_TEST(a_request_beyond_the_limit_evicts_nothing)
{
    open_dreg(16);
    const uint32_t key = send_from(1, 4);
    ck_assert_uint_eq(send_from(0, 17), 0);
    ck_assert(is_live(key));
}
END_TEST

START_TEST(stack_static_and_read_only_memory_are_cached)
{
    static char zeroed_static[4 * MARGIN];
    char on_stack[MARGIN] = {0};
    MUST(mprotect(arena, MARGIN, PROT_READ) == 0);
    const char *const buffers[] = {on_stack, zeroed_static + 2 * MARGIN, arena,
                                   arena + MARGIN / 2 /* across two mappings */};
    open_dreg(ARENA_PAGES);
    const uint32_t key = use(buffers[_i], MARGIN, CH3RMA_ACCESS_SOURCE);
    ck_assert_uint_eq(use(buffers[_i], MARGIN, CH3RMA_ACCESS_SOURCE), key);
    ck_assert_uint_eq(ch3rma_dreg_counts().hits, 1);
}
END_TEST

START_TEST(shared_memory_is_cached_only_while_it_is_declared)
{
    struct buffer buffer;
    make_shared(&buffer);
    ch3rma_dreg_add_shared(buffer.start, 2 * MARGIN);
    open_dreg(ARENA_PAGES);
    ck_assert(!is_live(use(buffer.start + MARGIN, 2 * MARGIN, CH3RMA_ACCESS_SOURCE)));
    memset(buffer.start, 1, MARGIN);
    uint32_t key = use(buffer.start, MARGIN, CH3RMA_ACCESS_SOURCE);
    ck_assert_uint_eq(use(buffer.start, MARGIN, CH3RMA_ACCESS_SOURCE), key);

    remove_pages(&buffer);
    memset(buffer.start, 2, MARGIN);
    key = use(buffer.start, MARGIN, CH3RMA_ACCESS_SOURCE);
    ck_assert(is_live(key) && ch3rma_dreg_counts().hits == 1);

    ch3rma_dreg_remove_shared(buffer.start, 2 * MARGIN);
    ck_assert(!is_live(key));
    ck_assert(!is_live(use(buffer.start, MARGIN, CH3RMA_ACCESS_SOURCE)));
}
END_TEST

/* A sanitizer has its own malloc, which cannot be wrapped like this. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS
void *__libc_malloc(size_t bytes);
static atomic_uint allocations;

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

START_TEST(neither_a_hit_nor_the_watcher_allocates)
{
    open_dreg(ARENA_PAGES);
    const unsigned before_miss = allocations;
    (void)send_from(0, 4);
    const unsigned before_hits = allocations;
    for (int i = 0; i < USES; i++) {
        MUST(madvise(arena + pages(8), pages(1), MADV_DONTNEED) == 0);
        EXPECT(send_from(1, 2) == 1);
    }
    EXPECT(before_miss < before_hits && before_hits == allocations);
}
END_TEST
#endif

int main(void)
{
    skip_without_watcher();
    TCase *cases = tcase_create("cache");
    tcase_add_checked_fixture(cases, map_arena, close_dreg);
    tcase_add_test(cases, one_buffer_is_registered_once);
    tcase_add_test(cases, overlaps_are_merged);
    tcase_add_test(cases, a_pass_in_unaligned_pieces_registers_a_linear_amount_once);
    tcase_add_test(cases, rights_are_part_of_the_match);
    tcase_add_test(cases, a_refused_merge_falls_back_to_the_request);
    tcase_add_loop_test(cases, a_pin_outlives_its_entry_until_its_last_release, 0, 2);
    tcase_add_loop_test(cases, the_least_recently_used_idle_entry_goes_first, 0, 2);
    tcase_add_test(cases, a_request_beyond_the_limit_evicts_nothing);
    tcase_add_loop_test(cases, stack_static_and_read_only_memory_are_cached, 0, 4);
    tcase_add_test(cases, shared_memory_is_cached_only_while_it_is_declared);
#ifdef COUNTS_ALLOCATIONS
    tcase_add_test(cases, neither_a_hit_nor_the_watcher_allocates);
#endif
    return run_cases("dreg", cases);
}
