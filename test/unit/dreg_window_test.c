/* A transfer borrows a window's registration, but never one whose pages may have been replaced. */
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"

enum { LIMIT_PAGES = 1 << 16, EDGE = 100 };

static struct ch3rma_pin *pin_window(char *start, size_t bytes)
{
    struct ch3rma_pin *pin = NULL;
    ck_assert_int_eq(ch3rma_dreg_pin_window(start, bytes, &pin), CH3RMA_OK);
    return pin;
}

START_TEST(a_buffer_inside_a_window_borrows_its_pin)
{
    open_dreg(LIMIT_PAGES);
    char *start = map_anonymous(NULL, BUFFER_BYTES, 0);
    struct ch3rma_pin *pin = pin_window(start + EDGE, BUFFER_BYTES - 2 * EDGE);
    const uint32_t key = ch3rma_pin_local_key(pin);
    ck_assert_uint_eq(use(start + EDGE, MARGIN, CH3RMA_ACCESS_SOURCE), key);
    ck_assert_uint_eq(use(start + EDGE, BUFFER_BYTES - 2 * EDGE, CH3RMA_ACCESS_LOCAL), key);
    ck_assert_uint_eq(device.made, 1);
    ck_assert_uint_ne(use(start + EDGE - 1, MARGIN, CH3RMA_ACCESS_SOURCE), key);
    ch3rma_dreg_unpin_window(pin);
    ck_assert(!is_live(key));
    ck_assert_uint_ne(use(start + EDGE, MARGIN, CH3RMA_ACCESS_SOURCE), key);
}
END_TEST

START_TEST(a_window_whose_pages_were_replaced_lends_nothing)
{
    const struct replacement *way = &replacements[_i];
    struct buffer buffer;
    open_dreg(LIMIT_PAGES);
    way->make(&buffer);
    struct ch3rma_pin *pin = pin_window(buffer.start, BUFFER_BYTES);
    const uint32_t key = ch3rma_pin_local_key(pin);
    const bool lent = use(buffer.start, BUFFER_BYTES, CH3RMA_ACCESS_LOCAL) == key;
    way->replace(&buffer);
    ck_assert_msg(lent == way->watchable, "%s: lent is %d", way->name, lent);
    for (int again = 0; again < 2; again++)
        ck_assert_msg(use(buffer.start, BUFFER_BYTES, CH3RMA_ACCESS_LOCAL) != key, "%s: stale",
                      way->name);
    ch3rma_dreg_unpin_window(pin);
    way->unmake(&buffer);
}
END_TEST

START_TEST(unwatched_memory_is_lent_only_while_it_is_trusted)
{
    ch3rma_settings.userfaultfd = false;
    open_dreg(LIMIT_PAGES);
    char *start = map_anonymous(NULL, BUFFER_BYTES, 0);
    struct ch3rma_pin *pin = pin_window(start, BUFFER_BYTES);
    const uint32_t key = ch3rma_pin_local_key(pin);
    ck_assert_uint_ne(use(start, MARGIN, CH3RMA_ACCESS_LOCAL), key);
    ch3rma_dreg_trust(pin);
    ch3rma_dreg_trust(pin);
    ch3rma_dreg_distrust(pin);
    ck_assert_uint_eq(use(start, MARGIN, CH3RMA_ACCESS_LOCAL), key);
    ch3rma_dreg_distrust(pin);
    ck_assert_uint_ne(use(start, MARGIN, CH3RMA_ACCESS_LOCAL), key);
    ch3rma_dreg_unpin_window(pin);
}
END_TEST

START_TEST(a_borrowed_pin_outlasts_its_window)
{
    open_dreg(LIMIT_PAGES);
    char *start = map_anonymous(NULL, BUFFER_BYTES, 0);
    struct ch3rma_pin *pin = pin_window(start, BUFFER_BYTES);
    struct ch3rma_pin *overlapping = pin_window(start, MARGIN);
    const uint32_t key = ch3rma_pin_local_key(pin);
    ch3rma_dreg_unpin_window(overlapping);
    ck_assert_ptr_eq(ch3rma_dreg_acquire(start, MARGIN, CH3RMA_ACCESS_SOURCE), pin);
    ch3rma_dreg_unpin_window(pin);
    ck_assert(is_live(key));
    ck_assert_uint_ne(use(start, MARGIN, CH3RMA_ACCESS_SOURCE), key);
    ch3rma_dreg_release(pin);
    ck_assert(!is_live(key));
}
END_TEST

int main(void)
{
    skip_without_watcher();
    TCase *cases = tcase_create("windows");
    tcase_add_checked_fixture(cases, NULL, close_dreg);
    tcase_add_test(cases, a_buffer_inside_a_window_borrows_its_pin);
    tcase_add_loop_test(cases, a_window_whose_pages_were_replaced_lends_nothing, 0, REPLACEMENTS);
    tcase_add_test(cases, unwatched_memory_is_lent_only_while_it_is_trusted);
    tcase_add_test(cases, a_borrowed_pin_outlasts_its_window);
    return run_cases("dreg", cases);
}
