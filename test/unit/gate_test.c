/* The gate's rules on one node, on a clock that the test sets. */
#include "run_cases.h"
#include "shm/control.h"
#include "util/clock.h"

enum { RANKS = 3 };
#define EXCLUSIVE CH3RMA_GATE_EXCLUSIVE
#define ALL CH3RMA_GATE_ALL

static struct ch3rma_control *controls[RANKS];
static const struct ch3rma_gate_node node = {controls, RANKS};
static uint64_t now;

static void make_node(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        controls[rank] = aligned_alloc(CH3RMA_CACHE_LINE, sizeof **controls);
        ck_assert_ptr_nonnull(controls[rank]);
        memset(controls[rank], 0, sizeof **controls);
        controls[rank]->member.rank = rank;
    }
    now = CH3RMA_SECOND;
}

static void free_node(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        free(controls[rank]);
}

static bool enters(int rank, enum ch3rma_gate_side side)
{
    if (ch3rma_gate_try(&controls[0]->gate, &controls[rank]->member, side))
        return true;
    ch3rma_gate_drive(node, now);
    return ch3rma_gate_try(&controls[0]->gate, &controls[rank]->member, side);
}

static void leave(int rank, enum ch3rma_gate_side side)
{
    ch3rma_gate_leave(&controls[rank]->member, side);
}

static bool takes_word(int rank, int target, bool exclusive)
{
    return ch3rma_lockword_try(&controls[target]->lock,
                               ch3rma_lock_share((uint32_t)rank, exclusive));
}

START_TEST(lock_all_waits_for_an_exclusive_lock_that_never_passed_the_gate)
{
    ck_assert(takes_word(1, 2, true));
    ck_assert(!enters(0, ALL));
    ck_assert_int_eq(controls[0]->gate.obstacle, 1);
    ck_assert(!takes_word(2, 1, true));
    ch3rma_lockword_release(&controls[2]->lock, ch3rma_lock_share(1, true));
    ck_assert(enters(0, ALL));
    ck_assert(!takes_word(1, 2, true) && takes_word(1, 2, false));
}
END_TEST

START_TEST(a_shared_lock_holds_nobody_at_the_gate)
{
    ck_assert(takes_word(1, 2, false));
    ck_assert(enters(0, ALL));
    ck_assert_int_eq(ch3rma_lock_sole_holder(controls[2]->lock.state), 1);
}
END_TEST

START_TEST(the_sides_take_turns)
{
    ck_assert(enters(0, ALL));
    ck_assert(!enters(1, EXCLUSIVE) && !enters(2, ALL));
    leave(0, ALL);
    /* Rank 2 opens the other side, and closes it again, before rank 1 looks. */
    for (int tries = 0; tries < 4; tries++)
        ck_assert(!enters(2, ALL));
    ck_assert(!enters(0, EXCLUSIVE));
    ck_assert(enters(1, EXCLUSIVE));
    leave(1, EXCLUSIVE);
    ck_assert(!enters(0, EXCLUSIVE));
    ck_assert(enters(2, ALL));
}
END_TEST

START_TEST(a_blocked_rank_gets_in_once_after_a_period_and_then_freely)
{
    ck_assert(enters(0, ALL));
    ck_assert(!enters(1, EXCLUSIVE));
    now += 3600 * CH3RMA_SECOND;
    ck_assert(!enters(1, EXCLUSIVE) && ch3rma_gate_is_closing(controls[0]->gate.phase));
    ck_assert(enters(2, ALL));
    leave(2, ALL);
    ck_assert(!enters(2, ALL));
    now += CH3RMA_SECOND;
    for (int epoch = 0; epoch < 3; epoch++) {
        ck_assert(!enters(1, EXCLUSIVE) && enters(2, ALL));
        leave(2, ALL);
    }
    leave(0, ALL);
    ck_assert(enters(1, EXCLUSIVE));
}
END_TEST

/* Otherwise overlapping epochs of that length would keep the other side out for ever. */
START_TEST(some_closing_phase_outlasts_an_epoch_of_an_hour)
{
    const struct ch3rma_gate_report held = {.wanted = true, .blocked = true};
    struct ch3rma_gate *gate = &controls[0]->gate;
    uint64_t longest = 0;
    for (int step = 0; step < 1 << 23 && longest <= 3600 * CH3RMA_SECOND; step++) {
        gate->phase = ch3rma_gate_decide(gate, held, now);
        if (ch3rma_gate_is_closing(gate->phase))
            longest = ch3rma_max(longest, gate->clock.until - now);
        now = gate->clock.until;
    }
    ck_assert_uint_gt(longest, 3600 * CH3RMA_SECOND);
}
END_TEST

START_TEST(a_waiter_that_gives_up_leaves_the_gate_as_it_was)
{
    ck_assert(takes_word(1, 2, true));
    ck_assert(!enters(0, ALL));
    ch3rma_gate_withdraw(&controls[0]->member, ALL);
    now += CH3RMA_SECOND;
    ck_assert(enters(2, EXCLUSIVE) && takes_word(0, 0, true));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("gate");
    tcase_add_checked_fixture(cases, make_node, free_node);
    tcase_add_test(cases, lock_all_waits_for_an_exclusive_lock_that_never_passed_the_gate);
    tcase_add_test(cases, a_shared_lock_holds_nobody_at_the_gate);
    tcase_add_test(cases, the_sides_take_turns);
    tcase_add_test(cases, a_blocked_rank_gets_in_once_after_a_period_and_then_freely);
    tcase_add_test(cases, some_closing_phase_outlasts_an_epoch_of_an_hour);
    tcase_add_test(cases, a_waiter_that_gives_up_leaves_the_gate_as_it_was);
    return run_cases("gate", cases);
}
