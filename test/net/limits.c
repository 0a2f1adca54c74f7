/* More peers than QPs, rings or AM buffers. The crew checks the limit of QPs after each scenario.
 */
#include "crew.h"

#include "config/settings.h"

enum { ONE_EACH_WAY = 2, ROUNDS = 20, MANY = 14, MOST_AMS = 64 };

/* Nothing is flushed, yet each word keeps its last value, and the AMs keep their numbers. */
static void connections_reopen_in_order(void)
{
    const int peers[] = {(rank + 1) % CREW_SIZE, (rank + 2) % CREW_SIZE};
    struct ch3rma_connection *connections[] = {crew_connect(peers[0]), crew_connect(peers[1])};
    uint64_t seen[2][ROUNDS];
    struct parcel earlier = {0};
    for (uint32_t turn = 0; turn < 2 * ROUNDS; turn++) {
        struct ch3rma_connection *connection = connections[turn % 2];
        const struct ch3rma_remote_address word = flag_at(peers[turn % 2], (size_t)rank);
        const uint64_t value = turn / 2 + 1;
        SUCCEED(ch3rma_net_read(connection, &seen[turn % 2][turn / 2], word, sizeof value));
        const struct parcel parcel = send_errand(connection, ECHO, turn / 2, 3000, 100);
        SUCCEED(ch3rma_net_write_flag(connection, word, value));
        if (earlier.am != NULL)
            collect_echo(connections[1 - turn % 2], earlier);
        earlier = parcel;
    }
    collect_echo(connections[1], earlier);
    for (size_t side = 0; side < 2; side++) {
        SUCCEED(crew_complete(connections[side], CH3RMA_COMPLETE_REMOTE));
        for (uint64_t round = 0; round < ROUNDS; round++)
            EXPECT(seen[side][round] == round);
    }
    crew_meet();
    EXPECT(window->flags[peers[0]] == ROUNDS && window->flags[peers[1]] == ROUNDS);
    /* Where only the device limits them, a rank that is first may get all its QPs for sending. */
    EXPECT(ch3rma_net_counts().connections_made > 2 || ch3rma_settings.queue_pairs > ONE_EACH_WAY);
}

/* Rank 1 has rank 0's only QP, and work that it has not even posted. It then calls nothing. */
static void absent_origin_gives_way(void)
{
    char bytes[100];
    fill(bytes, sizeof bytes, 1);
    struct ch3rma_connection *connection = rank == 1 ? crew_connect(0) : NULL;
    struct parcel parcel = {0};
    if (rank == 1) {
        parcel = send_errand(connection, ECHO, 0, 64, 64);
        SUCCEED(ch3rma_net_write(connection, data_at(0, 0), bytes, sizeof bytes));
    }
    crew_meet();
    if (rank == 2)
        exercise(crew_connect(0), 0, 0);
    crew_meet();
    EXPECT(rank != 0 || is_filled(window->data, sizeof bytes, 1));
    if (rank == 1) {
        collect_echo(connection, parcel);
        exercise(connection, 0, 1);
    }
}

/* A waiter must not keep the QP that the lock's holder needs for its release. */
static void notification_outlives_the_connection(void)
{
    struct ch3rma_connection *connection = rank != 0 ? crew_connect(0) : NULL;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct ch3rma_net_notification *notification = ch3rma_net_notification_get();
        if (rank == 1)
            queue_at(connection, round, ch3rma_net_notification_address(notification));
        crew_meet();
        if (rank == 2)
            collect_echo(connection, send_errand(connection, RELEASE, round, 8, 8));
        if (rank == 1)
            await_notification(connection, notification);
        ch3rma_net_notification_put(notification);
    }
}

/* Rank 0's only QP leads to rank 1, whose CPU then answers nothing, not even a close. */
static void stopped_target_gives_way(void)
{
    struct ch3rma_connection *connection = rank == 0 ? crew_connect(1) : NULL;
    crew_meet();
    if (rank == 1)
        crew_lock_agent();
    crew_meet();
    if (rank == 0) {
        SUCCEED(ch3rma_net_write_flag(connection, flag_at(1, 0), 1));
        exercise(crew_connect(2), 2, 0);
        EXPECT(!ch3rma_net_reopen(connection));
    }
    crew_meet();
    if (rank == 1) {
        EXPECT(window->flags[0] == 1);
        crew_unlock_agent();
    }
    if (rank == 0)
        exercise(connection, 1, 0);
}

/* Each connection to rank 1 stands for a stopped target, and takes all the AM buffers that it can.
 * Together they need more rings than rank 1 starts with. */
static void stopped_targets_spare_the_others(void)
{
    static struct parcel parcels[MANY][MOST_AMS];
    struct ch3rma_connection *stopped[MANY] = {0};
    const size_t count = ch3rma_settings.pin_limit == 0 ? MANY : 3;
    for (size_t i = 0; i < count && rank == 0; i++)
        stopped[i] = crew_connect(1);
    crew_meet();
    if (rank == 1)
        crew_lock_agent();
    crew_meet();
    for (size_t i = 0; i < count && rank == 0; i++) {
        parcels[i][0] = send_errand(stopped[i], ECHO, 0, 8, 8);
        for (uint32_t k = 1; (parcels[i][k] = try_errand(stopped[i], ECHO, k, 8, 8)).am != NULL;)
            EXPECT(++k < MOST_AMS);
    }
    if (rank == 0)
        exercise(crew_connect(2), 2, 0);
    crew_meet();
    if (rank == 1)
        crew_unlock_agent();
    for (size_t i = 0; i < count && rank == 0; i++)
        for (size_t k = 0; parcels[i][k].am != NULL; k++)
            collect_echo(stopped[i], parcels[i][k]);
}

const struct scenario limit_scenarios[] = {
    {"connections_reopen_in_order", .play = connections_reopen_in_order,
     .queue_pairs = ONE_EACH_WAY},
    {"connections_reopen_in_short_messages", .play = connections_reopen_in_order,
     .queue_pairs = ONE_EACH_WAY, .max_message = 200},
    {"absent_origin_gives_way", .play = absent_origin_gives_way, .queue_pairs = ONE_EACH_WAY},
    {"notification_outlives_the_connection", .play = notification_outlives_the_connection,
     .queue_pairs = ONE_EACH_WAY},
    {"stopped_target_gives_way", .play = stopped_target_gives_way, .queue_pairs = ONE_EACH_WAY},
    {"stopped_targets_spare_the_others", .play = stopped_targets_spare_the_others},
    {0},
};
