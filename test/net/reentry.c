/* Calls that run inside a round of another call's wait, from progress and from other threads. */
#include "crew.h"

#include "gen2/origin.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum { VICTIM = 2, THREADS = 3, SHORT_TIMEOUT = 3, LONG_TIMEOUT = 3600 };

static struct ch3rma_connection *waiting, *other;
static uint32_t serial;

/* ---- Connects ---- */

static void connect_in_vain(void)
{
    struct ch3rma_connection *connection = NULL;
    struct ch3rma_net_address stale = crew_address(1);
    stale.token++;
    EXPECT(ch3rma_net_connect(&stale, &connection) == CH3RMA_ERR_OTHER);
    EXPECT(message_has("no answer within"));
}

static void connect_the_other(void)
{
    other = crew_connect(2);
}

/* The connect that fails is the outer one at rank 0. At rank 1 it is the inner one, and keeps the
 * outer one from running for its whole timeout. A later connection takes its place in the CQ. */
static void connects_nest(void)
{
    if (rank == 0) {
        crew_next_round = connect_the_other;
        connect_in_vain();
    } else if (rank == 1) {
        crew_next_round = connect_in_vain;
        connect_the_other();
    } else {
        return;
    }
    EXPECT(crew_next_round == NULL);
    exercise(crew_connect(2), 2, 0);
    exercise(other, 2, 0);
}

/* ---- Disconnecting under a wait ---- */

static size_t free_bounce_buffers(void)
{
    size_t count = 0;
    for (size_t size = 0; size < CH3RMA_BOUNCE_SIZES; size++)
        for (const struct ch3rma_bounce *each = ch3rma_gen2_origin.sender.pool.free[size];
             each != NULL; each = each->next)
            count++;
    return count;
}

static bool is_quiet(void)
{
    ch3rma_origin_lock();
    const bool quiet = ch3rma_gen2_origin.sender.busy_qps == 0;
    ch3rma_origin_unlock();
    return quiet;
}

static void use_the_other_and_disconnect(void)
{
    SUCCEED(ch3rma_net_probe(waiting));
    exercise(other, 1, serial++);
    ch3rma_net_disconnect(waiting);
}

/* It fills the send queue with flags first, since it would run out of AM buffers before slots. */
static ch3rma_status send_an_am(void)
{
    for (uint32_t i = 0; i < ch3rma_device.sq_depth; i++)
        (void)ch3rma_net_write_flag(waiting, flag_at(VICTIM, 0), 1); /* the AM fails too */
    struct ch3rma_net_am *am = ch3rma_net_am_get(waiting);
    EXPECT(am != NULL);
    const ch3rma_status status = ch3rma_net_am_send(waiting, am, 8, 0);
    ch3rma_net_am_put(am);
    return status;
}

/* The peer is dead and the timeout is long, so each kind of call ends up waiting for room. */
static void disconnect_ends_a_wait(void)
{
    static const size_t sizes[] = {8, 3000, 50000};
    enum { SIZES = sizeof sizes / sizeof *sizes, KINDS = 2 * SIZES + 1 };
    static char bytes[50000];
    struct ch3rma_connection *connections[KINDS] = {0};
    for (size_t kind = 0; kind < KINDS && rank == 0; kind++)
        connections[kind] = crew_connect(VICTIM);
    crew_meet();
    if (rank == VICTIM)
        crew_die();
    crew_await_death(VICTIM);
    if (rank != 0)
        return;
    other = crew_connect(1);
    const size_t all_free = free_bounce_buffers();
    for (size_t kind = 0; kind < KINDS; kind++) {
        waiting = connections[kind];
        crew_next_round = use_the_other_and_disconnect;
        ch3rma_status status = kind == KINDS - 1 ? send_an_am() : CH3RMA_OK;
        while (status == CH3RMA_OK)
            status = kind < SIZES
                         ? ch3rma_net_write(waiting, data_at(VICTIM, 0), bytes, sizes[kind])
                         : ch3rma_net_read(waiting, bytes, data_at(VICTIM, 0), sizes[kind % SIZES]);
        EXPECT(status == CH3RMA_ERR_OTHER && message_has("disconnected"));
        while (!is_quiet())
            crew_pause();
        EXPECT(free_bounce_buffers() == all_free);
    }
}

/* ---- Threads ---- */

static pthread_mutex_t host_lock = PTHREAD_MUTEX_INITIALIZER;

static void let_others_in(void)
{
    crew_next_round = let_others_in;
    EXPECT(pthread_mutex_unlock(&host_lock) == 0);
    sched_yield();
    EXPECT(pthread_mutex_lock(&host_lock) == 0);
}

enum { SHARE_BYTES = WINDOW_BYTES / THREADS };
static char shares[THREADS][SHARE_BYTES];

/* Pieces of every kind, and more than the pool or a send queue holds. */
static void move_share(struct ch3rma_connection *connection, char *share, bool is_write)
{
    static const size_t sizes[] = {8, 24, 100, 3000, 16384, 700, 20000, 9000};
    for (size_t at = 0, i = 0, bytes = 0; at < SHARE_BYTES; at += bytes, i++) {
        bytes = ch3rma_at_most((uint32_t)(SHARE_BYTES - at), sizes[i % 8]);
        const struct ch3rma_remote_address there =
            data_at((rank + 1) % CREW_SIZE, (size_t)(share - (char *)shares) + at);
        SUCCEED(is_write ? ch3rma_net_write(connection, there, share + at, bytes)
                         : ch3rma_net_read(connection, share + at, there, bytes));
    }
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
}

static void *connect_and_move(void *share)
{
    EXPECT(pthread_mutex_lock(&host_lock) == 0);
    struct ch3rma_connection *connection = crew_connect((rank + 1) % CREW_SIZE);
    for (int pass = 0; pass < 3; pass++) {
        const uint32_t salt = ++serial;
        fill(share, SHARE_BYTES, salt);
        move_share(connection, share, true);
        memset(share, 0, SHARE_BYTES);
        move_share(connection, share, false);
        EXPECT(is_filled(share, SHARE_BYTES, salt));
    }
    EXPECT(pthread_mutex_unlock(&host_lock) == 0);
    return NULL;
}

static void threads_take_turns(void)
{
    pthread_t threads[THREADS];
    crew_next_round = let_others_in;
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, connect_and_move, shares[i]) == 0);
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    crew_next_round = NULL;
}

const struct scenario reentry_scenarios[] = {
    {"connects_nest", .play = connects_nest, .timeout_seconds = SHORT_TIMEOUT},
    {"disconnect_ends_a_wait", .play = disconnect_ends_a_wait, .timeout_seconds = LONG_TIMEOUT},
    {"threads_take_turns", .play = threads_take_turns},
    {0},
};
