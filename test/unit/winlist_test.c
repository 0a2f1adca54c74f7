/* Each window's registrations and memory go with that window and no other. */
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"
#include "winlist/winlist.h"

enum { LIMIT_PAGES = 4096, WINDOWS = 3, MANY = 1000, THREADS = 4, PART = 100 };

struct window {
    struct ch3rma_winlist_entry *entry;
    char base[PART], control[PART], regions[2][PART];
    uint32_t keys[4];
    int releases;
};

static void open_cache(void)
{
    open_dreg(LIMIT_PAGES);
}

static uint32_t pin(struct window *window, enum ch3rma_pin_role role, char *start)
{
    uint32_t key = 0;
    EXPECT(ch3rma_winlist_pin(window->entry, role, start, PART, &key) == CH3RMA_OK);
    const struct record *record = &device.records[key];
    EXPECT(record->start == start && record->bytes == PART);
    EXPECT(record->access == CH3RMA_ACCESS_REMOTE);
    return key;
}

static int live_keys(const struct window *window)
{
    int count = 0;
    for (int i = 0; i < 4; i++)
        count += is_live(window->keys[i]);
    return count;
}

static void release_first(void *memory)
{
    struct window *window = memory;
    EXPECT(live_keys(window) == 0 && window->releases++ == 0);
}

static void release_second(void *memory)
{
    struct window *window = memory;
    EXPECT(window->releases++ == 1);
}

static void create(struct window *window)
{
    *window = (struct window){0};
    EXPECT(ch3rma_winlist_add(window, &window->entry) == CH3RMA_OK);
    EXPECT(ch3rma_winlist_hold(window->entry, window, release_second) == CH3RMA_OK);
    window->keys[0] = pin(window, CH3RMA_PIN_BASE, window->base);
    window->keys[1] = pin(window, CH3RMA_PIN_CONTROL, window->control);
    window->keys[2] = pin(window, CH3RMA_PIN_REGION, window->regions[0]);
    window->keys[3] = pin(window, CH3RMA_PIN_REGION, window->regions[1]);
    EXPECT(ch3rma_winlist_hold(window->entry, window, release_first) == CH3RMA_OK);
}

static void destroy(struct window *window)
{
    EXPECT(window->releases == 0);
    ch3rma_winlist_remove(window->entry);
    EXPECT(window->releases == 2);
}

static void sweep(void)
{
    struct window *window = NULL;
    while ((window = ch3rma_winlist_next(NULL)))
        destroy(window);
    ck_assert_uint_eq(device.live, 0);
}

START_TEST(removing_one_window_leaves_the_others)
{
    struct window windows[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        create(&windows[i]);
    destroy(&windows[_i]);
    const struct window *listed = ch3rma_winlist_next(NULL);
    for (int i = 0; i < WINDOWS; i++) {
        ck_assert_int_eq(live_keys(&windows[i]), i == _i ? 0 : 4);
        if (i == _i)
            continue;
        ck_assert_ptr_eq(listed, &windows[i]);
        listed = ch3rma_winlist_next(windows[i].entry);
    }
    ck_assert_ptr_null(listed);
    sweep();
}
END_TEST

START_TEST(windows_over_the_same_bytes_have_their_own_keys)
{
    struct window windows[2];
    create(&windows[0]);
    create(&windows[1]);
    const uint32_t key = pin(&windows[1], CH3RMA_PIN_REGION, windows[0].regions[0]);
    destroy(&windows[0]);
    ck_assert(is_live(key));
    sweep();
}
END_TEST

START_TEST(a_region_has_one_key_until_it_is_unpinned)
{
    struct window window;
    uint32_t key = 1;
    create(&window);
    ck_assert_uint_eq(pin(&window, CH3RMA_PIN_REGION, window.regions[0]), window.keys[2]);
    ck_assert_int_eq(
        ch3rma_winlist_pin(window.entry, CH3RMA_PIN_REGION, window.regions[0], PART + 1, &key),
        CH3RMA_ERR_ATTACH);
    ch3rma_winlist_unpin_region(window.entry, window.base);
    ch3rma_winlist_unpin_region(window.entry, window.regions[0] + 1);
    ck_assert_int_eq(live_keys(&window), 4);
    ch3rma_winlist_unpin_region(window.entry, window.regions[0]);
    ck_assert(!is_live(window.keys[2]) && live_keys(&window) == 3);
    ck_assert(is_live(pin(&window, CH3RMA_PIN_REGION, window.regions[0])));

    ck_assert_int_eq(ch3rma_winlist_pin(window.entry, CH3RMA_PIN_REGION, NULL, 0, &key), CH3RMA_OK);
    ck_assert(key == 0 && device.live == 4);
    sweep();
}
END_TEST

START_TEST(a_refused_pin_leaves_the_window_whole)
{
    struct window window;
    uint32_t key = 0;
    create(&window);
    device.capacity = device.live_bytes;
    ck_assert_int_eq(ch3rma_winlist_pin(window.entry, CH3RMA_PIN_REGION, window.base, PART, &key),
                     CH3RMA_ERR_NO_MEM);
    ck_assert(device.live == 4 && live_keys(&window) == 4);
    device.capacity = 0;
    ck_assert(is_live(pin(&window, CH3RMA_PIN_REGION, window.base)));
    sweep();
}
END_TEST

static void *create_and_destroy_many(void *kept)
{
    for (int i = 0; i < MANY; i++) {
        struct window window;
        create(&window);
        if (i % 20 == 0)
            create((struct window *)kept + i / 20);
        EXPECT(live_keys(&window) == 4);
        destroy(&window);
    }
    return NULL;
}

START_TEST(threads_share_the_list)
{
    static struct window kept[THREADS][MANY / 20];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, create_and_destroy_many, kept[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        MUST(pthread_join(threads[i], NULL) == 0);
    ck_assert_uint_eq(device.live, 4 * sizeof kept / sizeof kept[0][0]);
    sweep();
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("winlist");
    tcase_add_checked_fixture(cases, open_cache, close_dreg);
    tcase_add_loop_test(cases, removing_one_window_leaves_the_others, 0, WINDOWS);
    tcase_add_test(cases, windows_over_the_same_bytes_have_their_own_keys);
    tcase_add_test(cases, a_region_has_one_key_until_it_is_unpinned);
    tcase_add_test(cases, a_refused_pin_leaves_the_window_whole);
    tcase_add_test(cases, threads_share_the_list);
    return run_cases("winlist", cases);
}
