#include "ch3/rma/wait.h"

#include "agent/agent.h"
#include "ch3/rma/process.h"
#include "ch3/rma/requests.h"
#include "util/clock.h"
#include "util/pace.h"

enum { ROUNDS_PER_HOST_POLL = 16, CREDIT = 2048, CROWDED_CREDIT = 128, BREATHS_PER_YIELD = 4 };

int ch3rma_polling_credit = CREDIT;

void ch3rma_wait_serve(bool timed)
{
    ch3rma_links_progress(timed);
    ch3rma_agent_poll(false);
}

static void let_host_run(void)
{
    (void)ch3rma_requests_advance();
    ch3rma_host_poll();
}

void ch3rma_breathe(void)
{
    static unsigned breaths;
    ch3rma_polling_credit = ch3rma_crowded() ? CROWDED_CREDIT : CREDIT;
    if (ch3rma_wants_progress)
        ch3rma_wait_serve(true);
    let_host_run();
    if (ch3rma_crowded() || ++breaths % BREATHS_PER_YIELD == 0)
        ch3rma_yield();
}

ch3rma_status ch3rma_old_wait_round(struct ch3rma_old_wait *wait)
{
    /* A round late, because a peer may do what we wait for and then exit. */
    if (wait->failure != CH3RMA_OK)
        return wait->failure;
    const uint64_t round = wait->round++;
    const bool eager = round < CH3RMA_EAGER_ROUNDS;
    const bool tallied = wait->window->tally != NULL;
    if (tallied && round == 0)
        ch3rma_wait_watch(wait);
    if (ch3rma_wants_progress)
        ch3rma_wait_serve(!eager);
    else if (eager)
        ch3rma_relax();
    const bool slow = !eager && (round % ROUNDS_PER_HOST_POLL == 0 || ch3rma_crowded());
    if (slow && !wait->brief)
        let_host_run();
    ch3rma_pace(round);
    if (slow || tallied)
        ch3rma_wait_watch(wait);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_wait_for(struct ch3rma_old_wait *wait, const struct ch3rma_ticket *ticket)
{
    while (!ch3rma_ticket_reached(ticket)) {
        ch3rma_status status = ch3rma_old_wait_round(wait);
        if (status == CH3RMA_OK && ticket->link->connection != NULL)
            status = ch3rma_link_checked(ticket->link, ch3rma_net_health(ticket->link->connection));
        if (status != CH3RMA_OK)
            return status;
    }
    return ticket->link->broken ? ch3rma_link_health(ticket->link) : CH3RMA_OK;
}
