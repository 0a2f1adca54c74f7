#include "ch3/rma/progress.h"

#include "agent/agent.h"
#include "ch3/rma/request.h"
#include "ch3/rma/sync_lock.h"
#include "util/clock.h"
#include "util/pace.h"

enum {
    POLL_CREDIT = 2048 * CH3RMA_FAST_POLL,
    CROWDED_POLL_CREDIT = 128 * CH3RMA_FAST_POLL,
    RING_POLL_CREDIT = 2 * CH3RMA_FAST_POLL,
    POLL_ROUNDS_PER_YIELD = 4,
    RING_POLLS_AFTER_TRAFFIC = 1024,
};

/* In turns of the host's progress loop. */
enum {
    TURNS_PER_CLOCK = 8,
    TURNS_PER_YIELD = 1024,
    CROWDED_TURNS_PER_YIELD = 32,
    /* After this many without one-sided traffic, only every few turns look for any, so that idle
     * windows cost two-sided messages next to nothing. */
    TURNS_UNTIL_IDLE = 4096,
    IDLE_TURNS_PER_POLL = 128,
    IDLE_TURNS_PER_YIELD = 16384,
};

void ch3rma_progress_in_wait(enum ch3rma_wait_scope scope, enum ch3rma_effort effort)
{
    struct ch3rma_context *context = &ch3rma_context;
    if (!ch3rma_wants_progress) {
        ch3rma_relax();
    } else {
        if (effort != CH3RMA_EFFORT_SPIN || context->network_established) {
            ch3rma_ep_table_progress(&context->endpoints, effort != CH3RMA_EFFORT_SPIN);
            (void)ch3rma_agent_poll_network();
        }
        (void)ch3rma_agent_poll_rings(false);
        if (scope == CH3RMA_WAIT_IN_SYNC)
            ch3rma_share_if_asked();
    }
    if (effort != CH3RMA_EFFORT_HOST)
        return;
    if (scope == CH3RMA_WAIT_IN_SYNC)
        ch3rma_pending_locks_advance();
    (void)ch3rma_requests_advance();
    ch3rma_host_poll();
}

void ch3rma_poll_round(void)
{
    ch3rma_progress_in_wait(CH3RMA_WAIT_IN_SYNC, CH3RMA_EFFORT_HOST);
    if (ch3rma_crowded() || ++ch3rma_context.poll_rounds % POLL_ROUNDS_PER_YIELD == 0)
        ch3rma_yield();
}

/* A program that polls its own memory is most often waiting for a neighbour's AM. So for a while
 * after any has come, nearly every poll looks at the rings. */
void ch3rma_renew_poll_credit(void)
{
    struct ch3rma_context *context = &ch3rma_context;
    const int per_round = ch3rma_crowded() ? CROWDED_POLL_CREDIT : POLL_CREDIT;
    const unsigned traffic = ch3rma_agent_ring_traffic();
    if (traffic != context->ring_traffic)
        context->ring_polls_left = RING_POLLS_AFTER_TRAFFIC;
    context->ring_traffic = traffic;
    const bool expects_ams = context->ring_polls_left > 0;
    context->ring_polls_left -= expects_ams;
    ch3rma_grant(&ch3rma_own_credits()->polls, expects_ams ? RING_POLL_CREDIT : per_round);
    if (expects_ams && ++context->ring_polls < (unsigned)per_round / RING_POLL_CREDIT) {
        (void)ch3rma_agent_poll_rings(false);
        ch3rma_share_if_asked();
        return;
    }
    context->ring_polls = 0;
    ch3rma_poll_round();
}

CH3RMA_OUT_OF_LINE bool take_turn(struct ch3rma_context *context, unsigned turn)
{
    const bool expects_replies = context->requests != NULL;
    ch3rma_ep_table_progress(&context->endpoints, turn % TURNS_PER_CLOCK == 0);
    ch3rma_pending_locks_advance();
    ch3rma_share_if_asked();
    if (ch3rma_requests_advance())
        return true;
    const bool served_rings = ch3rma_agent_poll_rings(!expects_replies);
    if (ch3rma_agent_poll_network() || served_rings)
        context->idle_turns = 0;
    else if (context->idle_turns < TURNS_UNTIL_IDLE)
        context->idle_turns++;
    /* The host yields only in its blocking loop, which it leaves out for our sake. */
    const unsigned per_yield =
        context->idle_turns == TURNS_UNTIL_IDLE ? IDLE_TURNS_PER_YIELD : TURNS_PER_YIELD;
    if (turn % CROWDED_TURNS_PER_YIELD == 0 && (turn % per_yield == 0 || ch3rma_crowded()))
        ch3rma_yield();
    return false;
}

bool ch3rma_progress_is_due(void)
{
    struct ch3rma_context *context = &ch3rma_context;
    if (context->idle_turns != TURNS_UNTIL_IDLE ||
        (context->host_turns + 1) % IDLE_TURNS_PER_POLL == 0 || context->endpoints.active != NULL ||
        context->requests != NULL)
        return true;
    context->host_turns++;
    return false;
}

bool ch3rma_progress(void)
{
    return ch3rma_progress_is_due() && take_turn(&ch3rma_context, ++ch3rma_context.host_turns);
}
