/* Peers that die or never answer: an error for those who use them, and no harm to the rest. */
#include "crew.h"

enum { VICTIM = 2, SHORT_TIMEOUT = 3, LONG_TIMEOUT = 3600 };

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
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK) {
        static char bytes[50000];
        status = rank == 0 ? ch3rma_net_write(lost, data_at(VICTIM, 0), bytes, sizeof bytes)
                           : ch3rma_net_probe(lost);
        crew_pause();
    }
    EXPECT(status == CH3RMA_ERR_OTHER && message_has("lost the peer at"));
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
        for (uint32_t i = 0; i < ch3rma_net_am_count() && i < 7; i++)
            (void)send_errand(connection, ECHO, i, 8, CH3RMA_NET_AM_BYTES);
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

const struct scenario failure_scenarios[] = {
    {"dead_target", .play = dead_target, .timeout_seconds = SHORT_TIMEOUT},
    {"dead_origin", .play = dead_origin, .timeout_seconds = LONG_TIMEOUT},
    {"nobody_answers", .play = nobody_answers, .timeout_seconds = SHORT_TIMEOUT},
    {0},
};
