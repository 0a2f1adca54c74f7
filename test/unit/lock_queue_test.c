/* The agent's queue of remote origins that wait for a lock. */
#include "agent/lock_queue.h"
#include "gen2/net.h"
#include "run_cases.h"
#include "util/clock.h"

enum { ORIGINS = 4, MINUTE_IN_MICROSECONDS = 60000000 };
enum { SHARED = 0, EXCLUSIVE = CH3RMA_COMMAND_EXCLUSIVE };

static struct ch3rma_lockword word, other_word;
static const struct ch3rma_exposure window = {.own_lock = &word};
static const struct ch3rma_exposure other_window = {.own_lock = &other_word};

static enum ch3rma_am_status notified[ORIGINS];

/* Stands in for the network. An origin's return address is its rank. */
void ch3rma_net_notify(struct ch3rma_return_path path, enum ch3rma_am_status status)
{
    ck_assert_int_eq(notified[path.address], CH3RMA_AM_PENDING);
    notified[path.address] = status;
}

static enum ch3rma_am_status ask(const struct ch3rma_exposure *exposure, uint32_t origin,
                                 uint8_t flags, uint32_t patience)
{
    const struct ch3rma_command command = {.flags = flags, .length = patience};
    return ch3rma_lock_queue_lock(exposure, origin, &command,
                                  (struct ch3rma_return_path){notified, origin});
}

static enum ch3rma_am_status lock(uint32_t origin, uint8_t flags)
{
    return ask(&window, origin, flags, MINUTE_IN_MICROSECONDS);
}

static enum ch3rma_am_status unlock(uint32_t origin, uint8_t flags)
{
    return ch3rma_lock_queue_unlock(&window, origin, &(struct ch3rma_command){.flags = flags});
}

START_TEST(writers_are_granted_one_at_a_time_in_order_of_arrival)
{
    ck_assert_int_eq(lock(0, EXCLUSIVE), CH3RMA_AM_DONE);
    for (uint32_t origin = 1; origin < ORIGINS; origin++)
        ck_assert_int_eq(lock(origin, EXCLUSIVE), CH3RMA_AM_QUEUED);
    for (uint32_t holder = 0; holder < ORIGINS; holder++) {
        ck_assert_int_eq(ch3rma_lock_sole_holder(word.state), holder);
        for (uint32_t origin = 1; origin < ORIGINS; origin++)
            ck_assert_int_eq(notified[origin],
                             origin <= holder ? CH3RMA_AM_DONE : CH3RMA_AM_PENDING);
        ck_assert_int_eq(unlock(holder, EXCLUSIVE), CH3RMA_AM_DONE);
    }
    ck_assert(word.state == 0 && ch3rma_lock_queue_advance() == 0);
}
END_TEST

START_TEST(readers_are_granted_together)
{
    ck_assert_int_eq(lock(0, EXCLUSIVE), CH3RMA_AM_DONE);
    ck_assert(lock(1, SHARED) == CH3RMA_AM_QUEUED && lock(2, SHARED) == CH3RMA_AM_QUEUED);
    ck_assert_int_eq(unlock(0, EXCLUSIVE), CH3RMA_AM_DONE);
    ck_assert(notified[1] == CH3RMA_AM_DONE && notified[2] == CH3RMA_AM_DONE);
}
END_TEST

START_TEST(a_release_on_the_node_is_found_by_the_next_look)
{
    const uint64_t neighbour = ch3rma_lock_share(3, true);
    ck_assert(ch3rma_lockword_try(&word, neighbour));
    ck_assert_int_eq(lock(1, SHARED), CH3RMA_AM_QUEUED);
    ck_assert_uint_gt(ch3rma_lock_queue_advance(), 0);
    ch3rma_lockword_release(&word, neighbour);
    ck_assert(ch3rma_lock_queue_advance() == 0 && notified[1] == CH3RMA_AM_DONE);
    ck_assert_int_eq(ch3rma_lock_sole_holder(word.state), 1);
}
END_TEST

START_TEST(a_waiter_whose_time_is_up_is_refused)
{
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(3, true)));
    const enum ch3rma_am_status status = ask(&window, 1, SHARED, 1000);
    while (ch3rma_lock_queue_advance() != 0)
        continue;
    ck_assert(status == CH3RMA_AM_QUEUED && notified[1] == CH3RMA_AM_REFUSED);
    ck_assert(word.claim == 0);
}
END_TEST

START_TEST(closing_a_window_refuses_only_its_own_waiters)
{
    ck_assert_int_eq(lock(0, EXCLUSIVE), CH3RMA_AM_DONE);
    ck_assert_int_eq(ask(&other_window, 0, EXCLUSIVE, 0), CH3RMA_AM_DONE);
    ck_assert_int_eq(lock(1, SHARED), CH3RMA_AM_QUEUED);
    ck_assert_int_eq(ask(&other_window, 2, SHARED, MINUTE_IN_MICROSECONDS), CH3RMA_AM_QUEUED);
    ch3rma_lock_queue_cancel(&window);
    ck_assert(notified[1] == CH3RMA_AM_REFUSED && notified[2] == CH3RMA_AM_PENDING);
    ch3rma_lock_queue_cancel(&other_window);
    ck_assert(notified[2] == CH3RMA_AM_REFUSED && ch3rma_lock_queue_advance() == 0);
}
END_TEST

START_TEST(an_unlock_without_a_lock_changes_nothing)
{
    ck_assert_int_eq(lock(1, SHARED), CH3RMA_AM_DONE);
    ck_assert_int_eq(unlock(1, EXCLUSIVE), CH3RMA_AM_MALFORMED);
    ck_assert_uint_eq(word.state, ch3rma_lock_share(1, false));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("lock_queue");
    tcase_add_test(cases, writers_are_granted_one_at_a_time_in_order_of_arrival);
    tcase_add_test(cases, readers_are_granted_together);
    tcase_add_test(cases, a_release_on_the_node_is_found_by_the_next_look);
    tcase_add_test(cases, a_waiter_whose_time_is_up_is_refused);
    tcase_add_test(cases, closing_a_window_refuses_only_its_own_waiters);
    tcase_add_test(cases, an_unlock_without_a_lock_changes_nothing);
    return run_cases("lock_queue", cases);
}
