/* An endpoint to this same process, whose agent runs only when the test or a wait says so. */
#include "agent/apply.h"
#include "ep/endpoint.h"
#include "run_cases.h"
#include "seeded.h"
#include "util/wait.h"
#include "winlist/winlist.h"

#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 1024, STEPS = 20000, LONGEST = 100, PEER = 7 };

static struct ch3rma_segment segment;
static struct ch3rma_ep_table table;
static struct ch3rma_ep *ep;
static uint64_t memory[WORDS];
static struct ch3rma_exposure exposure;
static struct ch3rma_faults faults;

static void serve(void)
{
    struct ch3rma_am am;
    while (ch3rma_ring_has_am(ep->ring))
        ch3rma_ring_reply(ep->ring, ch3rma_ring_front(ep->ring, &am) ? ch3rma_apply(&am, false)
                                                                     : CH3RMA_AM_MALFORMED);
}

static void serve_in_wait(enum ch3rma_wait_scope scope, enum ch3rma_effort effort)
{
    (void)scope;
    (void)effort;
    serve();
}

static void connect_to_self(void)
{
    exposure =
        (struct ch3rma_exposure){.ranks = 1, .start = (uintptr_t)memory, .size = sizeof memory};
    ck_assert_int_eq(ch3rma_winlist_add(&exposure), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_segment_create(&segment, ch3rma_ring_position(1)), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_ep_to_neighbour(&table, PEER, &segment.name, &ep), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_ep_map_ring(ep), CH3RMA_OK);
    ch3rma_wait_configure(serve_in_wait, 0);
}

static void disconnect(void)
{
    ch3rma_ep_table_close(&table, false);
    ch3rma_segment_close(&segment, false);
    ch3rma_winlist_remove(&exposure, NULL);
}

static void issue(enum ch3rma_command_kind kind, uint64_t *local, int64_t index, int64_t words)
{
    const uint32_t bytes = (uint32_t)words * sizeof *local;
    const struct ch3rma_am_target to = {.header.window = exposure.number, .faults = &faults};
    const struct ch3rma_command command = {.kind = kind,
                                           .op = kind == CH3RMA_COMMAND_PUT ? CH3RMA_OP_REPLACE : 0,
                                           .length = bytes,
                                           .address = (uintptr_t)memory + (uint64_t)index * 8};
    struct ch3rma_channel *channel = &ep->channel;
    if (ch3rma_ep_lock(ep) != CH3RMA_OK ||
        (!ch3rma_am_has_room(channel, &faults, sizeof command + bytes, bytes) &&
         ch3rma_am_open(channel, &to) != CH3RMA_OK) ||
        (kind == CH3RMA_COMMAND_GET &&
         ch3rma_am_expect_block(channel, local, bytes, NULL) != CH3RMA_OK))
        ck_abort_msg("%s", ch3rma_explanation());
    char *operands = ch3rma_am_append(channel, command, NULL);
    if (kind == CH3RMA_COMMAND_PUT)
        memcpy(operands, local, bytes);
    ep->issued++;
    ch3rma_ep_unlock(ep);
}

static struct ch3rma_ticket mark(enum ch3rma_level level)
{
    struct ch3rma_ticket ticket = {0};
    if (ch3rma_ep_lock(ep) != CH3RMA_OK || ch3rma_ep_mark(ep, level, &ticket) != CH3RMA_OK)
        ck_abort_msg("%s", ch3rma_explanation());
    ch3rma_ep_unlock(ep);
    return ticket;
}

static bool flush(void)
{
    const struct ch3rma_ticket ticket = mark(CH3RMA_LEVEL_VISIBLE);
    serve();
    return ch3rma_ticket_test(&ticket);
}

/* Long runs without a flush fill the ring's slots or its data, and wrap both. */
START_TEST(puts_and_gets_keep_their_order)
{
    static uint64_t model[WORDS], expected[STEPS][LONGEST], fetched[STEPS][LONGEST];
    struct seeded random = {(uint64_t)_i};
    for (int step = 0; step < STEPS; step++) {
        const int64_t words = seeded_between(&random, 1, _i == 0 ? 1 : LONGEST);
        const int64_t index = seeded_between(&random, 0, WORDS - words);
        if (seeded_next(&random) % 2 == 0) {
            seeded_fill(&random, (char *)&model[index], (size_t)words * 8);
            issue(CH3RMA_COMMAND_PUT, &model[index], index, words);
        } else {
            memcpy(expected[step], &model[index], (size_t)words * 8);
            issue(CH3RMA_COMMAND_GET, fetched[step], index, words);
        }
        if (seeded_next(&random) % (UINT64_C(1) << 3 * _i) == 0)
            ch3rma_ep_table_progress(&table, false);
    }
    ck_assert(flush() && ep->flushed == STEPS && !ep->channel.failed);
    ck_assert(memcmp(memory, model, sizeof model) == 0);
    ck_assert(memcmp(fetched, expected, sizeof fetched) == 0);
}
END_TEST

START_TEST(a_put_is_locally_complete_at_once_and_a_get_only_with_its_reply)
{
    uint64_t word = 5;
    issue(CH3RMA_COMMAND_PUT, &word, 0, 1);
    struct ch3rma_ticket ticket = mark(CH3RMA_LEVEL_LOCAL);
    ck_assert(ch3rma_ticket_test(&ticket) && ep->flushed == 0 && memory[0] == 0);
    word = 0;
    issue(CH3RMA_COMMAND_GET, &word, 0, 1);
    ticket = mark(CH3RMA_LEVEL_LOCAL);
    ck_assert(!ch3rma_ticket_test(&ticket));
    serve();
    ck_assert(ch3rma_ticket_test(&ticket) && word == 5);
}
END_TEST

START_TEST(a_ticket_does_not_wait_for_later_work)
{
    uint64_t word = 5;
    issue(CH3RMA_COMMAND_PUT, &word, 0, 1);
    const struct ch3rma_ticket first = mark(CH3RMA_LEVEL_VISIBLE);
    serve();
    issue(CH3RMA_COMMAND_PUT, &word, 1, 1);
    const struct ch3rma_ticket second = mark(CH3RMA_LEVEL_VISIBLE);
    ck_assert(ch3rma_ticket_test(&first) && !ch3rma_ticket_test(&second));
    ck_assert_uint_eq(ep->flushed, 1);
}
END_TEST

START_TEST(a_refused_command_is_its_windows_fault_and_spares_the_rest)
{
    uint64_t words[] = {1, 1};
    memory[0] = 9;
    issue(CH3RMA_COMMAND_GET, &words[0], WORDS, 1);
    issue(CH3RMA_COMMAND_GET, &words[1], 0, 1);
    ck_assert(flush() && !ep->channel.failed && words[0] == 1 && words[1] == 9);
    ck_assert_int_eq(ch3rma_fault_status(&faults.operation), CH3RMA_ERR_RANGE);
}
END_TEST

START_TEST(progress_forgets_an_idle_endpoint)
{
    uint64_t word = 5;
    issue(CH3RMA_COMMAND_PUT, &word, 0, 1);
    ch3rma_ep_table_progress(&table, false);
    ck_assert_ptr_eq(table.active, ep);
    serve();
    ch3rma_ep_table_progress(&table, false);
    ck_assert(table.active == NULL && memory[0] == 5);
}
END_TEST

START_TEST(a_failed_endpoint_ends_its_waits_and_writes_no_more_results)
{
    uint64_t word = 1;
    issue(CH3RMA_COMMAND_GET, &word, 0, 1);
    const struct ch3rma_ticket ticket = mark(CH3RMA_LEVEL_VISIBLE);
    ch3rma_explain("as the test wishes");
    ck_assert_int_eq(ch3rma_channel_fail(&ep->channel), CH3RMA_ERR_OTHER);
    serve();
    ck_assert(ch3rma_ticket_test(&ticket) && ep->flushed == 0 && word == 1);
    ck_assert_int_eq(ch3rma_ep_lock(ep), CH3RMA_ERR_OTHER);
    ck_assert_str_eq(ch3rma_explanation(), "lost rank 7 of MPI_COMM_WORLD: as the test wishes");
    ck_assert(!ep->locked && ep->channel.first_destination == NULL);
}
END_TEST

START_TEST(a_peer_has_one_endpoint_until_its_last_reference_goes)
{
    struct ch3rma_ep *again = NULL;
    ck_assert_int_eq(ch3rma_ep_to_neighbour(&table, PEER, &segment.name, &again), CH3RMA_OK);
    ck_assert_ptr_eq(again, ep);
    ch3rma_ep_release(again);
    ck_assert_ptr_nonnull(table.by_rank);
    ch3rma_ep_release(ep);
    ck_assert_ptr_null(table.by_rank);
}
END_TEST

START_TEST(a_neighbour_that_has_exited_is_found_dead)
{
    ck_assert_int_eq(ch3rma_ep_check_life(ep, 1), CH3RMA_OK);
    const pid_t gone = fork();
    if (gone == 0)
        _exit(0);
    ck_assert_int_eq(waitpid(gone, NULL, 0), gone);
    ep->segment.name.process = gone;
    ck_assert_int_eq(ch3rma_ep_check_life(ep, ep->next_life_check), CH3RMA_ERR_OTHER);
    ck_assert(ep->channel.failed);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("endpoint");
    tcase_add_checked_fixture(cases, connect_to_self, disconnect);
    tcase_add_loop_test(cases, puts_and_gets_keep_their_order, 0, 4);
    tcase_add_test(cases, a_put_is_locally_complete_at_once_and_a_get_only_with_its_reply);
    tcase_add_test(cases, a_ticket_does_not_wait_for_later_work);
    tcase_add_test(cases, a_refused_command_is_its_windows_fault_and_spares_the_rest);
    tcase_add_test(cases, progress_forgets_an_idle_endpoint);
    tcase_add_test(cases, a_failed_endpoint_ends_its_waits_and_writes_no_more_results);
    tcase_add_test(cases, a_peer_has_one_endpoint_until_its_last_reference_goes);
    tcase_add_test(cases, a_neighbour_that_has_exited_is_found_dead);
    return run_cases("endpoint", cases);
}
