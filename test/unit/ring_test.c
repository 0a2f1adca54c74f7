/* A ring carries AMs and their replies in order, in its slots or its data. */
#include "run_cases.h"
#include "seeded.h"
#include "shm/ring.h"

#include <pthread.h>

enum { AMS = 5000, MOST_BYTES = 128, ROOM = 2 * MOST_BYTES, RINGS = 3 };

static struct ch3rma_segment segment;
static struct ch3rma_ring *ring;

static void map_ring(void)
{
    ck_assert_int_eq(ch3rma_segment_create(&segment, ch3rma_ring_position(RINGS)), CH3RMA_OK);
    ck_assert_int_eq(ch3rma_ring_map(&segment, 1, 1, &ring), CH3RMA_OK);
}

static void unmap_ring(void)
{
    ch3rma_ring_unmap(ring, 1);
    ch3rma_segment_close(&segment, false);
}

static struct ch3rma_am post(uint64_t number, uint32_t command_bytes, uint32_t reply_bytes)
{
    struct ch3rma_am am = {.commands = ring->data + number % CH3RMA_RING_SLOTS * ROOM,
                           .command_bytes = command_bytes,
                           .reply_bytes = reply_bytes};
    memset(am.commands, (char)number, command_bytes);
    ch3rma_ring_post(ring, number, &am);
    return am;
}

/* Replies with the AM's last byte plus one. */
static void serve_one(void)
{
    struct ch3rma_am am;
    if (!ch3rma_ring_has_am(ring) || !ch3rma_ring_front(ring, &am))
        ck_abort_msg("an AM that was posted is not at the front");
    memset(am.reply, am.commands[am.command_bytes - 1] + 1, am.reply_bytes);
    ch3rma_ring_reply(ring, CH3RMA_AM_DONE);
}

/* The second and third runs cross the points where sequence words and counts wrap. */
static const uint64_t FIRST_NUMBERS[] = {0, (1U << (32 - CH3RMA_AM_STATUS_BITS)) - AMS / 2,
                                         UINT32_MAX - AMS / 2};

START_TEST(each_am_gets_its_own_reply)
{
    struct seeded random = {(uint64_t)_i};
    struct ch3rma_am ams[CH3RMA_RING_SLOTS];
    ring->served = (uint32_t)FIRST_NUMBERS[_i];
    for (uint64_t first = FIRST_NUMBERS[_i]; first < FIRST_NUMBERS[_i] + AMS;) {
        const uint64_t count = (uint64_t)seeded_between(&random, 1, CH3RMA_RING_SLOTS);
        bool sound = !ch3rma_ring_has_am(ring);
        for (uint64_t k = 0; k < count; k++)
            ams[k] = post(first + k, 8 * (uint32_t)seeded_between(&random, 1, MOST_BYTES / 8),
                          8 * (uint32_t)seeded_between(&random, 0, 4));
        for (uint64_t k = 0; k < count; k++, first++) {
            sound &= ch3rma_ring_status(ring, first) == CH3RMA_AM_PENDING;
            serve_one();
            sound &= ch3rma_ring_status(ring, first) == CH3RMA_AM_DONE &&
                     ams[k].commands[0] == (char)first;
            for (uint32_t byte = 0; byte < ams[k].reply_bytes; byte++)
                sound &= ams[k].reply[byte] == (char)(first + 1);
        }
        ck_assert(sound);
    }
}
END_TEST

START_TEST(an_am_that_lies_outside_the_ring_is_refused)
{
    struct ch3rma_am am = post(0, MOST_BYTES, 8);
    ring->slots[0].data_offset = CH3RMA_RING_DATA_BYTES - MOST_BYTES;
    ck_assert(ch3rma_ring_has_am(ring) && !ch3rma_ring_front(ring, &am));
}
END_TEST

START_TEST(only_one_serves_at_a_time)
{
    ck_assert(ch3rma_ring_begin_serving(ring));
    ck_assert(!ch3rma_ring_begin_serving(ring));
    ch3rma_ring_end_serving(ring);
    ck_assert(ch3rma_ring_begin_serving(ring));
}
END_TEST

START_TEST(the_target_finds_an_activated_ring_among_all_of_its_own)
{
    struct ch3rma_ring *all = NULL;
    ck_assert_int_eq(ch3rma_ring_map(&segment, 0, RINGS, &all), CH3RMA_OK);
    ch3rma_ring_activate(segment.header, ring, 1);
    (void)post(0, 8, 0);
    ck_assert_uint_eq(segment.header->active_count, 1);
    for (int k = 0; k < RINGS; k++)
        ck_assert(ch3rma_ring_has_am(&all[k]) == (k == segment.header->active_rings[0] - 1));
    ch3rma_ring_unmap(all, RINGS);
}
END_TEST

static void *sleep_until_rung(void *unused)
{
    while (segment.header->doorbell == 0)
        ch3rma_doorbell_wait(segment.header, 0);
    return unused;
}

START_TEST(the_doorbell_wakes_a_sleeper_and_is_not_missed)
{
    pthread_t sleeper;
    ck_assert_int_eq(pthread_create(&sleeper, NULL, sleep_until_rung, NULL), 0);
    ck_assert_int_eq(nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL), 0);
    ch3rma_doorbell_ring(segment.header);
    ck_assert_int_eq(pthread_join(sleeper, NULL), 0);
    ch3rma_doorbell_wait(segment.header, 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("ring");
    tcase_add_checked_fixture(cases, map_ring, unmap_ring);
    tcase_add_loop_test(cases, each_am_gets_its_own_reply, 0, 3);
    tcase_add_test(cases, an_am_that_lies_outside_the_ring_is_refused);
    tcase_add_test(cases, only_one_serves_at_a_time);
    tcase_add_test(cases, the_target_finds_an_activated_ring_among_all_of_its_own);
    tcase_add_test(cases, the_doorbell_wakes_a_sleeper_and_is_not_missed);
    return run_cases("ring", cases);
}
