/* The lock's rules, on a clock that the test sets. */
#include "run_cases.h"
#include "shm/lockword.h"
#include "util/clock.h"

static struct ch3rma_lockword word;

static uint64_t at(uint64_t milliseconds)
{
    return CH3RMA_SECOND + milliseconds * CH3RMA_MILLISECOND;
}

static struct ch3rma_lock_attempt attempt(uint32_t rank, bool exclusive, uint64_t since)
{
    return (struct ch3rma_lock_attempt){.lock = &word,
                                        .share = ch3rma_lock_share(rank, exclusive),
                                        .since = since,
                                        .deadline = UINT64_MAX};
}

static bool granted(struct ch3rma_lock_attempt *waiter, uint64_t now)
{
    return ch3rma_lock_step(waiter, now) == CH3RMA_LOCK_GRANTED;
}

static void assert_described(const char *expected)
{
    char text[64];
    ch3rma_lock_state_describe(word.state, text, sizeof text);
    ck_assert_str_eq(text, expected);
}

START_TEST(readers_share_and_a_writer_excludes)
{
    const uint32_t last = CH3RMA_MAX_RANKS - 1;
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(0, false)));
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(last, false)));
    assert_described("2 ranks hold it shared");
    ch3rma_lockword_release(&word, ch3rma_lock_share(last, false));
    assert_described("rank 0 holds it shared");
    ck_assert(!ch3rma_lockword_try(&word, ch3rma_lock_share(7, true)));
    ch3rma_lockword_release(&word, ch3rma_lock_share(0, false));
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(7, true)));
    assert_described("rank 7 holds it exclusively");
    ck_assert(!ch3rma_lockword_try(&word, ch3rma_lock_share(1, false)));
    ck_assert(!ch3rma_lockword_try(&word, ch3rma_lock_share(1, true)));
}
END_TEST

START_TEST(the_oldest_claim_gets_a_free_lock)
{
    struct ch3rma_lock_attempt older = attempt(1, _i == 0, at(0));
    struct ch3rma_lock_attempt younger = attempt(2, true, at(1));
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(0, true)));
    ck_assert(!granted(&younger, at(2)));
    ck_assert(!granted(&older, at(2)));
    ch3rma_lockword_release(&word, ch3rma_lock_share(0, true));
    ck_assert(!ch3rma_lockword_try(&word, ch3rma_lock_share(0, true)));
    ck_assert(!granted(&younger, at(3)));
    ck_assert(granted(&older, at(3)));
    ck_assert_uint_eq(word.claim, 0);
}
END_TEST

START_TEST(readers_pass_a_waiting_writer_in_alternate_periods)
{
    static const struct {
        uint64_t age;
        bool passes;
    } moments[] = {{1, false},  {2, true},     {3, true},    {4, false},    {8, true},
                   {600, true}, {1500, false}, {2500, true}, {3500, false}, {3600000, false}};
    struct ch3rma_lock_attempt writer = attempt(1, true, at(0));
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(0, false)));
    ck_assert(!granted(&writer, at(1)));
    for (size_t k = 0; k < sizeof moments / sizeof *moments; k++) {
        struct ch3rma_lock_attempt reader = attempt(2, false, at(moments[k].age));
        ck_assert_int_eq(granted(&reader, reader.since), moments[k].passes);
        ch3rma_lock_abandon(&reader);
        ck_assert_uint_eq(word.claim, writer.since);
    }
}
END_TEST

START_TEST(readers_that_always_overlap_leave_a_writer_room_however_long_they_hold)
{
    static const uint64_t holds[] = {3, 700, 3000, 60000, 3600000};
    const uint64_t hold = holds[_i];
    struct ch3rma_lock_attempt writer = attempt(1, true, at(0));
    uint64_t held_until = hold;
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(0, false)));
    ck_assert(!granted(&writer, at(1)));
    for (uint64_t now = 1; now < held_until; now += 1 + hold / 1000) {
        struct ch3rma_lock_attempt reader = attempt(2, false, at(now));
        if (granted(&reader, reader.since)) {
            ch3rma_lockword_release(&word, reader.share);
            held_until = now + hold;
        }
        ck_assert_uint_lt(now, 20 * hold);
    }
}
END_TEST

START_TEST(an_expired_attempt_leaves_nothing_behind)
{
    struct ch3rma_lock_attempt reader = attempt(1, false, at(0));
    reader.deadline = at(5);
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(0, true)));
    ck_assert_int_eq(ch3rma_lock_step(&reader, at(1)), CH3RMA_LOCK_WAITING);
    ck_assert_uint_eq(word.claim, reader.since);
    ck_assert_int_eq(ch3rma_lock_step(&reader, at(5)), CH3RMA_LOCK_EXPIRED);
    ck_assert_uint_eq(word.claim, 0);
}
END_TEST

START_TEST(the_gate_stops_only_an_exclusive_try)
{
    struct ch3rma_lock_attempt writer = attempt(1, true, at(0));
    word.state = CH3RMA_LOCK_GATED;
    ck_assert(!ch3rma_lockword_try(&word, ch3rma_lock_share(0, true)));
    ck_assert(ch3rma_lockword_try(&word, ch3rma_lock_share(2, false)));
    assert_described("rank 2 holds it shared");
    ck_assert(!granted(&writer, at(0)));
    ch3rma_lockword_release(&word, ch3rma_lock_share(2, false));
    ck_assert(granted(&writer, at(0)));
    assert_described("rank 1 holds it exclusively");
}
END_TEST

static void clear_locks(void)
{
    word.state = word.claim = 0;
}

int main(void)
{
    TCase *cases = tcase_create("lockword");
    tcase_add_checked_fixture(cases, clear_locks, NULL);
    tcase_add_test(cases, readers_share_and_a_writer_excludes);
    tcase_add_loop_test(cases, the_oldest_claim_gets_a_free_lock, 0, 2);
    tcase_add_test(cases, readers_pass_a_waiting_writer_in_alternate_periods);
    tcase_add_loop_test(
        cases, readers_that_always_overlap_leave_a_writer_room_however_long_they_hold, 0, 5);
    tcase_add_test(cases, an_expired_attempt_leaves_nothing_behind);
    tcase_add_test(cases, the_gate_stops_only_an_exclusive_try);
    return run_cases("lockword", cases);
}
