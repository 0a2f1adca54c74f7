/* Peers that die or never answer: an error for those who use them, and no harm to the rest. */
#include "crew.h"

#include "config/settings.h"
#include "util/clock.h"

enum { VICTIM = 2, SHORTEST_TIMEOUT = 1, SHORT_TIMEOUT = 3, LONG_TIMEOUT = 3600 };

void exercise(struct ch3rma_connection *connection, int peer, uint32_t serial)
{
    static char out[CH3RMA_NET_AM_BYTES];
    static char in[CH3RMA_NET_AM_BYTES];
    const struct ch3rma_remote_address place = data_at(peer, (size_t)rank * sizeof out);
    fill(out, sizeof out, serial);
    SUCCEED(ch3rma_net_write(connection, place, out, sizeof out));
    SUCCEED(ch3rma_net_read(connection, in, place, sizeof in));
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
    EXPECT(is_filled(in, sizeof in, serial));
    collect_echo(connection, send_errand(connection, ECHO, serial, sizeof out, sizeof in));
}

/* Rank 0 finds out by writing, and rank 1 by probing. */
static void dead_target(void)
{
    struct ch3rma_connection *lost = rank == VICTIM ? NULL : crew_connect(VICTIM);
    crew_meet();
    if (rank == VICTIM)
        crew_die();
    crew_await_death(VICTIM);
    const uint64_t began = ch3rma_now();
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK) {
        static char bytes[50000];
        status = rank == 0 ? ch3rma_net_write(lost, data_at(VICTIM, 0), bytes, sizeof bytes)
                           : ch3rma_net_probe(lost);
        crew_pause();
    }
    EXPECT(status == CH3RMA_ERR_OTHER && message_has("lost the peer at"));
    EXPECT(message_has("no answer within 3 s") && ch3rma_now() - began >= ch3rma_settings.timeout);
    ch3rma_explain("none");
    EXPECT(ch3rma_net_write_flag(lost, flag_at(VICTIM, 0), 1) == status && message_has("lost"));
    EXPECT(crew_complete(lost, CH3RMA_COMPLETE_LOCAL) == status);
    exercise(crew_connect(1 - rank), 1 - rank, 0);
}

/* The replies to the victim take more than the target's pool holds, and the timeout is too long to
 * help. */
static void dead_origin(void)
{
    struct ch3rma_connection *connection = crew_connect(0);
    crew_meet();
    if (rank == 0)
        crew_lock_agent();
    crew_meet();
    if (rank == VICTIM) {
        for (uint32_t i = 0; try_errand(connection, ECHO, i, 8, CH3RMA_NET_AM_BYTES).am != NULL;)
            i++;
        SUCCEED(ch3rma_net_write_flag(connection, flag_at(0, 0), 1));
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
        crew_die();
    }
    crew_await_death(VICTIM);
    if (rank == 0)
        crew_unlock_agent();
    for (uint32_t serial = 0; serial < 20; serial++)
        exercise(connection, 0, serial);
    crew_meet();
    if (rank == 0)
        crew_die(); /* closing would wait for the victim's acknowledgements */
    crew_await_death(0);
    crew_die();
}

/* The address is that of an earlier process with the same QP number. */
static void nobody_answers(void)
{
    if (rank != 0)
        return;
    struct ch3rma_connection *connection = NULL;
    struct ch3rma_net_address stale = crew_address(1);
    stale.token++;
    EXPECT(ch3rma_net_connect(&stale, &connection) == CH3RMA_ERR_OTHER);
    EXPECT(connection == NULL && message_has("no answer within 3 s"));
    exercise(crew_connect(1), 1, 0);
}

static void tell_nic(const char *function)
{
    void (*call)(void) = NULL;
    *(void **)&call = crew_nic_function(function);
    call();
}

/* Rank 0's own side breaks. Its errors must say so, on an open connection and on a new one. */
static void breaks(const char *function, const char *words)
{
    if (rank != 0)
        return;
    struct ch3rma_connection *connection = crew_connect(1);
    tell_nic(function);
    SUCCEED(ch3rma_net_write_flag(connection, flag_at(1, 0), 1));
    EXPECT(crew_complete(connection, CH3RMA_COMPLETE_REMOTE) == CH3RMA_ERR_OTHER);
    EXPECT(message_has("through strict0:1") && message_has(words));
    const struct ch3rma_net_address address = crew_address(2);
    EXPECT(ch3rma_net_connect(&address, &connection) == CH3RMA_ERR_OTHER);
    EXPECT(message_has("through strict0:1") && message_has(words));
}

static void port_goes_down(void)
{
    breaks("strict_nic_cut_link", "that port is down");
}

static void device_hangs(void)
{
    breaks("strict_nic_hang", "that device has stopped completing");
}

/* The link is cut for over half of the timeout. */
static void outage_is_survived(void)
{
    if (rank != 0)
        return;
    struct ch3rma_connection *connection = crew_connect(1);
    tell_nic("strict_nic_cut_link");
    const uint64_t began = ch3rma_now();
    const struct parcel parcel = send_errand(connection, ECHO, 0, 64, 64);
    while (ch3rma_now() - began < ch3rma_settings.timeout * 3 / 5)
        crew_pause();
    tell_nic("strict_nic_restore_link");
    collect_echo(connection, parcel);
    exercise(connection, 1, 1);
}

const struct scenario failure_scenarios[] = {
    {"port_goes_down", .play = port_goes_down, .timeout_seconds = SHORTEST_TIMEOUT},
    {"device_hangs", .play = device_hangs, .timeout_seconds = SHORTEST_TIMEOUT},
    {"outage_is_survived", .play = outage_is_survived, .timeout_seconds = SHORT_TIMEOUT},
    {"dead_target", .play = dead_target, .timeout_seconds = SHORT_TIMEOUT},
    {"dead_origin", .play = dead_origin, .timeout_seconds = LONG_TIMEOUT},
    {"nobody_answers", .play = nobody_answers, .timeout_seconds = SHORT_TIMEOUT},
    {0},
};
