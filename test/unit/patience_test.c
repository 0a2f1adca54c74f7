/* When a flush waits for a computing neighbour, on a clock that the test sets. */
#include "ep/patience.h"
#include "run_cases.h"
#include "util/bytes.h"
#include "util/clock.h"

enum { BURSTS = 20000, CMA = 2000, ROUND_TRIP = 200, TASK = 20000 };

struct run {
    struct ch3rma_patience patience;
    uint64_t now, waited, copied, longest_wait;
    uint32_t ams;
};

/* The neighbour is back after `away`. Returns whether it answered, and sent an AM of its own. */
static bool flush(struct run *run, uint64_t away)
{
    const bool tried = ch3rma_patience_is_tried(&run->patience);
    if (tried)
        ch3rma_patience_begin(&run->patience, run->now, run->ams);
    const uint64_t wait = ch3rma_min(away, run->patience.limit);
    const bool answered = wait == away;
    run->waited += wait;
    run->longest_wait = ch3rma_max(run->longest_wait, wait);
    run->now += wait + (answered ? ROUND_TRIP : CMA);
    run->ams += answered ? 2 : 1;
    if (!answered) {
        run->copied += CMA;
        ch3rma_patience_note_cma(&run->patience, CMA);
    }
    if (tried)
        ch3rma_patience_end(&run->patience, run->now, run->ams);
    return answered;
}

static void run_bursts(struct run *run, int flushes, uint64_t away)
{
    run->waited = run->copied = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        bool met = false;
        run->now += TASK;
        for (int k = 0; k < flushes; k++)
            met = flush(run, met ? 0 : away);
    }
}

START_TEST(it_waits_where_a_meeting_saves_more_than_the_wait)
{
    struct run run = {0};
    run_bursts(&run, 4, 10 * CH3RMA_MICROSECOND);
    ck_assert_uint_lt(run.copied, (uint64_t)BURSTS * 4 * CMA / 100);
}
END_TEST

START_TEST(it_loses_little_where_waiting_does_not_pay)
{
    static const struct {
        int flushes;
        uint64_t away;
    } cases[] = {{1, 10 * CH3RMA_MICROSECOND}, {4, 40 * CH3RMA_MICROSECOND}, {4, CH3RMA_SECOND}};
    struct run run = {0};
    run_bursts(&run, 4, 10 * CH3RMA_MICROSECOND); /* past gains buy no more than a few waits */
    run_bursts(&run, cases[_i].flushes, cases[_i].away);
    ck_assert_uint_lt(run.waited, run.copied / 15);
    ck_assert_uint_le(run.longest_wait, 100 * CH3RMA_MICROSECOND);
    run_bursts(&run, 4, 10 * CH3RMA_MICROSECOND);
    ck_assert_uint_lt(run.copied, (uint64_t)BURSTS * 4 * CMA / 20);
}
END_TEST

START_TEST(a_few_copies_never_wait)
{
    struct run run = {0};
    for (int k = 0; k < 20; k++, run.now += TASK)
        flush(&run, CH3RMA_SECOND);
    ck_assert_uint_eq(run.waited, 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("patience");
    tcase_add_test(cases, it_waits_where_a_meeting_saves_more_than_the_wait);
    tcase_add_loop_test(cases, it_loses_little_where_waiting_does_not_pay, 0, 3);
    tcase_add_test(cases, a_few_copies_never_wait);
    return run_cases("patience", cases);
}
