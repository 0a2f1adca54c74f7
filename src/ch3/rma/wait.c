#include "ch3/rma/wait.h"

#include "agent/agent.h"
#include "ch3/rma/process.h"
#include "ch3/rma/requests.h"
#include "util/clock.h"
#include "util/pace.h"
#include "util/settings.h"

#include <stdio.h>

enum { ROUNDS_PER_HOST_POLL = 16, CREDIT = 512, CROWDED_CREDIT = 128, BREATHS_PER_YIELD = 16 };

int ch3rma_polling_credit = CREDIT;

static void serve(bool timed)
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
        serve(true);
    let_host_run();
    if (ch3rma_crowded() || ++breaths % BREATHS_PER_YIELD == 0)
        ch3rma_yield();
}

static bool fetch_lock_state(struct ch3rma_window *window, int rank, uint64_t *state)
{
    const struct ch3rma_control *control = window->targets[rank].control;
    if (control != NULL) {
        *state = atomic_load(&control->lock.state);
        return true;
    }
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    const struct ch3rma_request request = {.kind = CH3RMA_REQUEST_HOLDER, .length = sizeof *state};
    if (ch3rma_link_send(link, &to, request, state) != CH3RMA_OK)
        return false;
    for (uint64_t round = 0; ch3rma_link_has_frames(link); round++) {
        serve(true);
        ch3rma_pace(round);
    }
    return !link->broken;
}

static void tell_of_stall(const struct ch3rma_wait *wait, uint64_t waited)
{
    struct ch3rma_window *window = wait->window;
    const char *name = ch3rma_host_window_name(window->host);
    char holder[CH3RMA_MESSAGE_BYTES] = "";
    uint64_t state = 0;
    if (wait->kind == CH3RMA_SYNC_LOCK && !wait->brief &&
        fetch_lock_state(window, wait->rank, &state))
        ch3rma_lock_state_describe(state, holder, sizeof holder);
    ch3rma_say("rank %d has waited %.1f s on window \"%s\" for %srank %d's %s%s%s",
               window->team->rank, (double)waited / (double)CH3RMA_SECOND,
               name[0] == '\0' ? "(unnamed)" : name, wait->link == NULL ? "" : "MPI_COMM_WORLD ",
               wait->link == NULL ? wait->rank : wait->link->job_rank, wait->what,
               holder[0] == '\0' ? "" : "; ", holder);
}

/* Any rank on the node may be the one that holds a lock. */
static ch3rma_status check_lives(const struct ch3rma_wait *wait, uint64_t now)
{
    const struct ch3rma_team *team = wait->window->team;
    if (wait->link != NULL)
        return ch3rma_link_check_life(wait->link, now);
    ch3rma_status status = CH3RMA_OK;
    if (wait->rank != team->rank)
        status = ch3rma_link_check_life(team->links[wait->rank], now);
    for (int k = 0; wait->kind == CH3RMA_SYNC_LOCK && k < team->neighbour_count; k++)
        if (status == CH3RMA_OK && team->neighbours[k] != team->rank &&
            wait->window->targets[wait->rank].control != NULL)
            status = ch3rma_link_check_life(team->links[team->neighbours[k]], now);
    return status;
}

static void watch_clock(struct ch3rma_wait *wait)
{
    const uint64_t now = ch3rma_now();
    if (wait->began == 0) {
        wait->began = wait->last_round = now;
        wait->next_life_check = now + CH3RMA_SECOND;
    }
    if (wait->window->tally != NULL)
        wait->window->tally->waited[wait->kind] += now - wait->last_round;
    wait->last_round = now;
    const uint64_t stall_after = ch3rma_settings.stall_after;
    if (stall_after != 0 && !wait->told && now - wait->began >= stall_after) {
        wait->told = true;
        tell_of_stall(wait, now - wait->began);
    }
    if (now >= wait->next_life_check) {
        wait->next_life_check = now + 100 * CH3RMA_MILLISECOND;
        wait->failure = check_lives(wait, now);
    }
}

ch3rma_status ch3rma_wait_round(struct ch3rma_wait *wait)
{
    /* A round late, because a peer may do what we wait for and then exit. */
    if (wait->failure != CH3RMA_OK)
        return wait->failure;
    const uint64_t round = wait->round++;
    const bool eager = round < CH3RMA_EAGER_ROUNDS;
    const bool tallied = wait->window->tally != NULL;
    if (tallied && round == 0)
        watch_clock(wait);
    if (ch3rma_wants_progress)
        serve(!eager);
    else if (eager)
        ch3rma_relax();
    const bool slow = !eager && (round % ROUNDS_PER_HOST_POLL == 0 || ch3rma_crowded());
    if (slow && !wait->brief)
        let_host_run();
    ch3rma_pace(round);
    if (slow || tallied)
        watch_clock(wait);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_wait_for(struct ch3rma_wait *wait, const struct ch3rma_ticket *ticket)
{
    while (!ch3rma_ticket_reached(ticket)) {
        ch3rma_status status = ch3rma_wait_round(wait);
        if (status == CH3RMA_OK && ticket->link->connection != NULL)
            status = ch3rma_link_checked(ticket->link, ch3rma_net_health(ticket->link->connection));
        if (status != CH3RMA_OK)
            return status;
    }
    return ticket->link->broken ? ch3rma_link_health(ticket->link) : CH3RMA_OK;
}
