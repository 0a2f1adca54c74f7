/* Writes, reads and flags: their bytes, their order and what they cost. */
#include "crew.h"

#include "dreg/dreg.h"
#include "gen2/device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 100, BURST = 64 };

static char *allocate(size_t bytes)
{
    char *buffer = calloc(1, bytes);
    EXPECT(buffer != NULL);
    return buffer;
}

/* Each rank writes to the next, which looks at once, and then reads the bytes back. */
static void every_size(void)
{
    static const size_t sizes[] = {0,    1,    8,     33,    128,   129,   220,    221,
                                   2048, 2049, 16384, 16385, 32769, 99999, 1000000};
    const int next = (rank + 1) % CREW_SIZE;
    struct ch3rma_connection *connection = crew_connect(next);
    char *buffer = allocate(WINDOW_BYTES);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        const size_t bytes = sizes[i];
        fill(buffer, bytes, i);
        SUCCEED(ch3rma_net_write(connection, data_at(next, 3), buffer, bytes));
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_LOCAL));
        memset(buffer, 0, bytes);
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
        crew_meet();
        EXPECT(is_filled(window->data + 3, bytes, i));
        EXPECT(window->data[2] == 0 && window->data[3 + bytes] == 0);
        SUCCEED(ch3rma_net_read(connection, buffer + 1, data_at(next, 3), bytes));
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_LOCAL));
        EXPECT(is_filled(buffer + 1, bytes, i) && buffer[1 + bytes] == 0);
        crew_meet();
    }
    free(buffer);
}

/* Only the completion tells the target that it may look. */
static void remote_means_visible(void)
{
    struct ch3rma_connection *connection = rank == 0 ? crew_connect(1) : NULL;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        char bytes[100];
        fill(bytes, sizeof bytes, round);
        if (rank == 0) {
            SUCCEED(ch3rma_net_write(connection, data_at(1, 0), bytes, sizeof bytes));
            SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
        }
        crew_meet();
        EXPECT(rank != 1 || is_filled(window->data, sizeof bytes, round));
        crew_meet();
    }
}

/* The flag tells the target that one area is written and the other has been read. */
static void flag_follows_writes_and_reads(void)
{
    enum { BYTES = 3000 };
    char out[BYTES];
    char in[BYTES];
    fill(window->data + BYTES, BYTES, 1);
    crew_meet();
    struct ch3rma_connection *connection = rank < 2 ? crew_connect(1 - rank) : NULL;
    for (uint64_t round = 1; round <= ROUNDS && rank == 0; round++) {
        fill(out, BYTES, round);
        SUCCEED(ch3rma_net_write(connection, data_at(1, 0), out, BYTES));
        if (round % 2 == 0)
            SUCCEED(ch3rma_net_read(connection, in, data_at(1, BYTES), BYTES));
        if (!ch3rma_net_flag_follows_writes(connection))
            SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
        EXPECT(ch3rma_net_flag_follows_writes(connection));
        SUCCEED(ch3rma_net_write_flag(connection, flag_at(1, 0), round));
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_LOCAL));
        EXPECT(round % 2 != 0 || is_filled(in, BYTES, round));
        crew_await_flag(0, round);
    }
    for (uint64_t round = 1; round <= ROUNDS && rank == 1; round++) {
        crew_await_flag(0, round);
        fill(window->data + BYTES, BYTES, round + 1);
        EXPECT(is_filled(window->data, BYTES, round));
        SUCCEED(ch3rma_net_write_flag(connection, flag_at(0, 0), round));
    }
    if (connection != NULL)
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
}

/* Far more than there are send slots or bounce buffers, over connections that take turns. */
static void many_small_transfers(void)
{
    enum { CONNECTIONS = 9, WORDS = 3000, RUN = 200 };
    static uint64_t words[WORDS];
    struct ch3rma_connection *connections[CONNECTIONS];
    const int next = (rank + 1) % CREW_SIZE;
    for (size_t i = 0; i < CONNECTIONS; i++)
        connections[i] = crew_connect(next);
    for (uint64_t i = 0; i < WORDS; i++) {
        struct ch3rma_connection *connection = connections[i / RUN % CONNECTIONS];
        const uint64_t word = i * i + 1;
        const size_t offset = (i + i / 7) * sizeof word; /* runs of seven, with gaps */
        SUCCEED(ch3rma_net_write(connection, data_at(next, offset), &word, sizeof word));
    }
    for (size_t i = 0; i < CONNECTIONS; i++)
        SUCCEED(crew_complete(connections[i], CH3RMA_COMPLETE_REMOTE));
    for (uint64_t i = 0; i < WORDS; i++)
        SUCCEED(ch3rma_net_read(connections[i < WORDS / 2 ? i % CONNECTIONS : 0], &words[i],
                                data_at(next, (i + i / 7) * sizeof *words), sizeof *words));
    for (size_t i = 0; i < CONNECTIONS; i++)
        SUCCEED(crew_complete(connections[i], CH3RMA_COMPLETE_LOCAL));
    for (uint64_t i = 0; i < WORDS; i++)
        EXPECT(words[i] == i * i + 1);
    crew_meet();
    const struct ch3rma_net_counts counts = ch3rma_net_counts();
    EXPECT(counts.connections_made == CONNECTIONS && counts.connections_accepted == CONNECTIONS);
}

/* All three add to one word of rank 0's, that rank through its own device. Each also takes a word
 * of its own through additions and swaps that only work in order. */
static void atomics_are_exact_and_ordered(void)
{
    uint64_t before[ROUNDS];
    if (!ch3rma_net_has_atomics())
        crew_skip("the device has no atomics");
    struct ch3rma_connection *connection = crew_connect(0);
    const struct ch3rma_remote_address own = flag_at(0, 1 + (size_t)rank);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        const struct ch3rma_net_atomic atomics[] = {
            {flag_at(0, 0), .operand = 1},
            {own, .operand = 1},
            {own, true, .operand = 3 * round + 3, .expected = 3 * round + 1, &before[round]}};
        for (size_t i = 0; i < sizeof atomics / sizeof *atomics; i++)
            SUCCEED(ch3rma_net_atomic(connection, &atomics[i]));
    }
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_LOCAL));
    for (uint64_t round = 0; round < ROUNDS; round++)
        EXPECT(before[round] == 3 * round + 1);
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
    crew_meet();
    EXPECT(rank != 0 || window->flags[0] == (uint64_t)CREW_SIZE * ROUNDS);
}

static uint64_t requests_to_complete(struct ch3rma_connection *connection,
                                     enum ch3rma_completion level)
{
    const uint64_t before = ch3rma_net_counts().work_requests;
    SUCCEED(crew_complete(connection, level));
    return ch3rma_net_counts().work_requests - before;
}

static void posts_only_what_is_needed(void)
{
    if (rank != 0)
        return;
    struct ch3rma_connection *connection = crew_connect(1);
    uint64_t word = 1;
    EXPECT(requests_to_complete(connection, CH3RMA_COMPLETE_REMOTE) == 0);
    SUCCEED(ch3rma_net_write(connection, data_at(1, 0), &word, sizeof word));
    EXPECT(requests_to_complete(connection, CH3RMA_COMPLETE_LOCAL) == 1);
    EXPECT(requests_to_complete(connection, CH3RMA_COMPLETE_REMOTE) == 1);
    EXPECT(requests_to_complete(connection, CH3RMA_COMPLETE_REMOTE) == 0);
    SUCCEED(ch3rma_net_write(connection, data_at(1, 0), &word, sizeof word));
    SUCCEED(ch3rma_net_read(connection, &word, data_at(1, 0), sizeof word));
    EXPECT(requests_to_complete(connection, CH3RMA_COMPLETE_REMOTE) == 2);

    const struct ch3rma_net_counts before = ch3rma_net_counts();
    for (size_t i = 0; i < BURST; i++)
        SUCCEED(ch3rma_net_write(connection, data_at(1, 2 * i * sizeof word), &word, sizeof word));
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
    const struct ch3rma_net_counts after = ch3rma_net_counts();
    EXPECT(after.work_requests - before.work_requests == BURST + 1);
    EXPECT(ch3rma_device.sq_depth <= BURST || after.doorbells - before.doorbells == 3);
}

/* Without a cache a pin is a registration, which polling alone must end. */
static void pins_end_unasked(void)
{
    if (rank != 0)
        return;
    struct ch3rma_connection *connection = crew_connect(1);
    const uint64_t before = ch3rma_dreg_counts().registrations;
    char *buffer = allocate(WINDOW_BYTES);
    SUCCEED(ch3rma_net_write(connection, data_at(1, 0), buffer, WINDOW_BYTES));
    const bool was_copied = ch3rma_net_counts().bounced_bytes == WINDOW_BYTES;
    EXPECT(was_copied || ch3rma_net_counts().zero_copy_bytes == WINDOW_BYTES);
    while (!ch3rma_dreg_counts().watching && ch3rma_dreg_counts().registrations > before)
        crew_pause();
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
    free(buffer);
}

/* After a fork, the parent's stores must still reach the pages that the device uses. */
static void survives_a_fork(void)
{
    enum { BYTES = 5000 };
    char buffer[BYTES];
    const int next = (rank + 1) % CREW_SIZE;
    struct ch3rma_connection *connection = crew_connect(next);
    const pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        usleep(200000);
        _exit(EXIT_SUCCESS);
    }
    fill(window->data, BYTES, 5);
    crew_meet();
    SUCCEED(ch3rma_net_read(connection, buffer, data_at(next, 0), BYTES));
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_LOCAL));
    EXPECT(is_filled(buffer, BYTES, 5));
    collect_echo(connection, send_errand(connection, ECHO, 0, BYTES, BYTES));
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

const struct scenario data_scenarios[] = {
    {"every_size", .play = every_size},
    {"every_size_in_short_messages", .play = every_size, .max_message = 5000},
    {"remote_means_visible", .play = remote_means_visible},
    {"flag_follows_writes_and_reads", .play = flag_follows_writes_and_reads},
    {"many_small_transfers", .play = many_small_transfers},
    {"atomics_are_exact_and_ordered", .play = atomics_are_exact_and_ordered},
    {"posts_only_what_is_needed", .play = posts_only_what_is_needed},
    {"pins_end_unasked", .play = pins_end_unasked},
    {"survives_a_fork", .play = survives_a_fork},
    {0},
};
