/* Each window's registrations and memory go with that window and no other, and a dynamic window
 * exposes exactly what is attached. */
#include "registrar.h"
#include "run_cases.h"
#include "seeded.h"
#include "winlist/regions.h"

enum { LIMIT_PAGES = 4096, WINDOWS = 3, RANKS = 2, PART = 100, SLOTS = 40, STEPS = 3000 };

struct window {
    struct ch3rma_exposure exposure;
    char memory[2 * PART];
    uint32_t keys[2];
};

static struct ch3rma_heap heap;
static struct window *departing;
static int released_blocks;

static int live_keys(const struct window *window)
{
    return is_live(window->keys[0]) + is_live(window->keys[1]);
}

static void before_a_block_goes(const void *start, size_t bytes)
{
    EXPECT(start != NULL && bytes == PART && live_keys(departing) == 0);
    released_blocks++;
}

static void open_cache(void)
{
    open_dreg(LIMIT_PAGES);
    heap.invalidate = before_a_block_goes;
}

static void create(struct window *window, bool dynamic)
{
    const size_t bytes = ch3rma_control_bytes(RANKS, 1);
    struct ch3rma_control *control = aligned_alloc(CH3RMA_CACHE_LINE, bytes);
    EXPECT(control != NULL);
    *window = (struct window){.exposure = {.ranks = RANKS,
                                           .flag_count = ch3rma_flag_count(RANKS, 1),
                                           .next_pair = ch3rma_pscw_pair(RANKS, 1),
                                           .dynamic = dynamic,
                                           .control = memset(control, 0, bytes),
                                           .start = (uintptr_t)window->memory,
                                           .size = dynamic ? 0 : PART}};
    EXPECT(ch3rma_winlist_add(&window->exposure) == CH3RMA_OK);
    EXPECT(ch3rma_winlist_pin_memory(&window->exposure, &window->keys[0]) == CH3RMA_OK);
    EXPECT(ch3rma_winlist_pin_flags(&window->exposure, &window->keys[1]) == CH3RMA_OK);
}

static void destroy(struct window *window)
{
    departing = window;
    ch3rma_winlist_remove(&window->exposure, &heap);
    free(window->exposure.control);
}

static void attach(struct window *window, uint64_t start, uint64_t size)
{
    EXPECT(ch3rma_regions_attach(&window->exposure, start, size) == CH3RMA_OK);
}

static void detach(struct window *window, uint64_t start)
{
    EXPECT(ch3rma_regions_detach(&window->exposure, start, &(uint64_t){0}) == CH3RMA_OK);
}

static bool covers(const struct window *window, uint64_t address, uint64_t length)
{
    return ch3rma_exposure_covers(&window->exposure, address, length,
                                  (struct ch3rma_stride){.count = 1});
}

/* As an origin gets it. */
static uint32_t key_at(struct window *window, uint64_t address)
{
    if (ch3rma_regions_key(&window->exposure, address).ask_again)
        ch3rma_regions_pin_requested();
    return ch3rma_regions_key(&window->exposure, address).key;
}

START_TEST(removing_one_window_leaves_the_others)
{
    struct window windows[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        create(&windows[i], false);
    destroy(&windows[_i]);
    const struct ch3rma_exposure *listed = ch3rma_winlist_next(NULL);
    for (int i = 0; i < WINDOWS; i++) {
        const struct ch3rma_exposure *exposure = i == _i ? NULL : &windows[i].exposure;
        ck_assert_int_eq(live_keys(&windows[i]), i == _i ? 0 : 2);
        ck_assert_ptr_eq(ch3rma_winlist_find(windows[i].exposure.number), exposure);
        if (i == _i)
            continue;
        ck_assert_ptr_eq(listed, exposure);
        listed = ch3rma_winlist_next(listed);
        destroy(&windows[i]);
    }
    ck_assert_ptr_null(listed);
    ck_assert_uint_eq(device.live, 0);
}
END_TEST

START_TEST(keys_are_exact_and_go_before_the_memory)
{
    struct window window;
    struct ch3rma_block block;
    create(&window, false);
    const struct record *record = &device.records[window.keys[0]];
    ck_assert(record->start == window.memory && record->bytes == PART);
    ck_assert_int_eq(ch3rma_block_allocate(&heap, PART, 0, CH3RMA_SHARE_AS_FILE, &block),
                     CH3RMA_OK);
    ck_assert_int_eq(ch3rma_winlist_hold(&window.exposure, &heap, block), CH3RMA_OK);
    destroy(&window);
    ck_assert_int_eq(released_blocks, 1);
}
END_TEST

START_TEST(windows_over_the_same_bytes_have_their_own_keys)
{
    struct window windows[2];
    const uint64_t start = (uintptr_t)windows[0].memory;
    uint32_t keys[2];
    for (int i = 0; i < 2; i++) {
        create(&windows[i], true);
        attach(&windows[i], start, PART);
        keys[i] = key_at(&windows[i], start);
    }
    destroy(&windows[0]);
    ck_assert(!is_live(keys[0]) && is_live(keys[1]));
    destroy(&windows[1]);
}
END_TEST

START_TEST(a_region_has_one_key_until_it_is_attached_again_or_detached)
{
    struct window window;
    const uint64_t start = (uintptr_t)window.memory;
    create(&window, true);
    attach(&window, start, PART);
    const uint32_t first = key_at(&window, start);
    ck_assert(is_live(first) && device.records[first].bytes == PART);
    ck_assert_uint_eq(key_at(&window, start + PART - 1), first);
    ck_assert_uint_eq(key_at(&window, start + PART), 0);
    ck_assert_int_eq(ch3rma_regions_detach(&window.exposure, start + 1, &(uint64_t){0}),
                     CH3RMA_ERR_ATTACH);
    ck_assert_int_eq(ch3rma_regions_check_attach(&window.exposure, start, 1), CH3RMA_ERR_ATTACH);
    ck_assert(is_live(first));

    attach(&window, start, PART);
    const uint32_t second = key_at(&window, start);
    ck_assert(!is_live(first) && is_live(second));
    detach(&window, start);
    ck_assert(covers(&window, start, PART));
    detach(&window, start);
    ck_assert(!covers(&window, start, 1) && !is_live(second));
    ck_assert_uint_eq(window.exposure.control->flags[CH3RMA_DETACH_FLAG], 2);
    destroy(&window);
}
END_TEST

START_TEST(an_empty_region_exposes_nothing_and_takes_nothing_away)
{
    struct window window;
    const uint64_t start = (uintptr_t)window.memory;
    create(&window, true);
    attach(&window, start, 0);
    ck_assert(!covers(&window, start, 1));
    attach(&window, start, PART);
    attach(&window, start + 1, 0);
    detach(&window, start + 1);
    detach(&window, start);
    ck_assert(covers(&window, start, PART));
    detach(&window, start);
    ck_assert(!covers(&window, start, 1));
    destroy(&window);
}
END_TEST

START_TEST(a_refused_registration_leaves_the_region_exposed)
{
    struct window window;
    const uint64_t start = (uintptr_t)window.memory;
    create(&window, true);
    attach(&window, start, PART);
    device.capacity = device.live_bytes;
    ck_assert_uint_eq(key_at(&window, start), 0);
    ck_assert(covers(&window, start, PART) && is_live(window.keys[1]));
    destroy(&window);
}
END_TEST

static void expect_unlocked(void)
{
    EXPECT(ch3rma_winlist_trylock());
    ch3rma_winlist_unlock();
}

START_TEST(the_agent_can_serve_while_the_device_registers)
{
    struct window window;
    const uint64_t start = (uintptr_t)window.memory;
    device.on_entry = expect_unlocked;
    create(&window, true);
    attach(&window, start, PART);
    ck_assert(is_live(key_at(&window, start)));
    detach(&window, start);
    destroy(&window);
    ck_assert_uint_eq(device.made, 2);
}
END_TEST

/* Slot k holds k + 1 bytes, so its number is also its rank by size. */
START_TEST(neighbours_see_the_largest_regions)
{
    struct window window;
    struct seeded random = {(uint64_t)_i};
    bool attached[SLOTS] = {false};
    create(&window, true);
    for (int step = 0; step < STEPS; step++) {
        const uint64_t slot = seeded_next(&random) % SLOTS;
        attached[slot] = !attached[slot];
        if (attached[slot])
            attach(&window, (slot + 1) * PART, slot + 1);
        else
            detach(&window, (slot + 1) * PART);
        int larger = 0;
        for (uint64_t k = SLOTS; k-- > 0; larger += attached[k]) {
            const uint64_t start = (k + 1) * PART;
            EXPECT(covers(&window, start, k + 1) == attached[k] && !covers(&window, start, k + 2));
            EXPECT(ch3rma_region_list_covers(&window.exposure.control->regions, start, k + 1) ==
                   (attached[k] && larger < CH3RMA_LISTED_REGIONS));
        }
    }
    destroy(&window);
}
END_TEST

START_TEST(partners_get_pinned_flags_while_there_are_any_and_then_others)
{
    enum { PARTNERS = 5000, STRIDE = 128 };
    struct window window;
    int pinned = 0;
    create(&window, false);
    struct ch3rma_exposure *exposure = &window.exposure;
    for (int k = 0; k < PARTNERS; k++) {
        struct ch3rma_peer_flags *flags = ch3rma_winlist_peer_flags(exposure, k * STRIDE);
        EXPECT(flags != NULL && flags->here[0] == 0 && flags->here[1] == 0);
        flags->here[0] = flags->here[1] = (uint64_t)k + 1;
        pinned += flags->here != flags->spare;
    }
    for (int k = 0; k < PARTNERS; k++)
        EXPECT(ch3rma_winlist_peer_flags(exposure, k * STRIDE)->here[1] == (uint64_t)k + 1);
    ck_assert_int_eq(pinned, (exposure->flag_count - ch3rma_pscw_pair(RANKS, 1)) / 2);
    destroy(&window);
}
END_TEST

/* A second would cost a node half a mebibyte a window. */
START_TEST(a_control_block_takes_one_page_on_128_of_100000_ranks)
{
    ck_assert_uint_eq(ch3rma_control_bytes(100000, 128), CH3RMA_SMALLEST_PAGE);
}
END_TEST

START_TEST(a_page_is_touched_while_any_byte_of_it_is_surely_attached)
{
    struct window window;
    const uint64_t page = ch3rma_page_bytes();
    const struct ch3rma_span three_pages = {10 * page + 1, 12 * page + 1};
    create(&window, true);
    attach(&window, 11 * page - 1, 1);
    attach(&window, 13 * page - 1, 1);
    ck_assert(!ch3rma_regions_touch_every_page(&window.exposure, three_pages));
    attach(&window, 11 * page, page);
    ck_assert(ch3rma_regions_touch_every_page(&window.exposure, three_pages));
    attach(&window, 11 * page, 0);
    uint64_t size = 0;
    ck_assert_int_eq(ch3rma_regions_detach(&window.exposure, 11 * page, &size), CH3RMA_OK);
    ck_assert_uint_eq(size, page); /* it may have meant either attach */
    ck_assert(!ch3rma_regions_touch_every_page(&window.exposure, three_pages));
    destroy(&window);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("winlist");
    tcase_add_checked_fixture(cases, open_cache, close_dreg);
    tcase_add_loop_test(cases, removing_one_window_leaves_the_others, 0, WINDOWS);
    tcase_add_test(cases, keys_are_exact_and_go_before_the_memory);
    tcase_add_test(cases, an_empty_region_exposes_nothing_and_takes_nothing_away);
    tcase_add_test(cases, a_page_is_touched_while_any_byte_of_it_is_surely_attached);
    tcase_add_loop_test(cases, neighbours_see_the_largest_regions, 0, 3);
#ifndef __SANITIZE_ADDRESS__ /* under a memory checker, regions get no keys */
    tcase_add_test(cases, windows_over_the_same_bytes_have_their_own_keys);
    tcase_add_test(cases, a_region_has_one_key_until_it_is_attached_again_or_detached);
    tcase_add_test(cases, a_refused_registration_leaves_the_region_exposed);
    tcase_add_test(cases, the_agent_can_serve_while_the_device_registers);
#endif
    tcase_add_test(cases, partners_get_pinned_flags_while_there_are_any_and_then_others);
    tcase_add_test(cases, a_control_block_takes_one_page_on_128_of_100000_ranks);
    return run_cases("winlist", cases);
}
