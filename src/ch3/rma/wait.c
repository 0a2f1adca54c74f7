#include "ch3/rma/wait.h"

#include "ch3/rma/op_transport.h"
#include "config/settings.h"
#include "util/clock.h"

static const uint64_t FIRST_LIFE_CHECK = CH3RMA_SECOND;
static const uint64_t HOLDER_PATIENCE = CH3RMA_SECOND;
static const uint64_t LIFE_CHECK_EVERY = 500 * CH3RMA_MILLISECOND;

static bool fetch_remote_lock_state(const struct ch3rma_peer_wait *wait, uint64_t *state)
{
    const struct ch3rma_command command = {.kind = CH3RMA_COMMAND_LOCK_STATE,
                                           .length = sizeof *state};
    struct ch3rma_ep *ep = ch3rma_ep_of(wait->window, wait->rank);
    struct ch3rma_ticket ticket;
    /* An agent that owes us replies would not answer this either. */
    if (ch3rma_channel_is_busy(&ep->channel) || ch3rma_ep_lock(ep) != CH3RMA_OK)
        return false;
    const bool sent = ch3rma_send_command(wait->window, wait->rank, command, state) == CH3RMA_OK &&
                      ch3rma_ep_mark(ep, CH3RMA_LEVEL_APPLIED, &ticket) == CH3RMA_OK;
    ch3rma_ep_unlock(ep);
    struct ch3rma_wait reply = {.scope = CH3RMA_WAIT_IN_OPERATION};
    while (sent && !ch3rma_ticket_test(&ticket))
        ch3rma_wait_round(&reply);
    return sent && !ep->channel.failed;
}

/* False unless this is a wait for a lock, and its state can be had. */
static bool fetch_lock_state(const struct ch3rma_peer_wait *wait, uint64_t *state)
{
    const struct ch3rma_control *control = wait->window->targets[wait->rank].control;
    if (wait->kind != CH3RMA_SYNC_LOCK)
        return false;
    if (control == NULL)
        return fetch_remote_lock_state(wait, state);
    *state = ch3rma_lockword_holders(&control->lock);
    return true;
}

/* Negative if it is not known. */
static int rank_at_gate(const struct ch3rma_window *window, const char **what)
{
    const struct ch3rma_gate *gate = ch3rma_gate_of(window);
    const int32_t obstacle = gate->obstacle;
    const int32_t rank = obstacle < 0 ? ~obstacle : obstacle;
    *what = ch3rma_gate_side_of(gate->phase) == CH3RMA_GATE_ALL ? "MPI_Win_unlock_all"
                                                                : "exclusive lock to end";
    if (obstacle < 0)
        *what = "agent or network card";
    return rank < window->comm->size && rank != window->comm->rank ? rank : -1;
}

static void tell_of_stall(struct ch3rma_peer_wait *wait)
{
    const struct ch3rma_window *window = wait->window;
    const char *name = ch3rma_host_window_name(window->host);
    const char *what = wait->what;
    const int rank = wait->at_gate ? rank_at_gate(window, &what) : wait->rank;
    char holder[CH3RMA_MESSAGE_BYTES] = "";
    uint64_t state = 0;
    const bool known = wait->at_gate ? rank >= 0 : fetch_lock_state(wait, &state) && state != 0;
    /* Between two requests for a lock its holder is not known, but soon will be. */
    wait->loop.stall_told =
        known || wait->kind != CH3RMA_SYNC_LOCK ||
        ch3rma_wait_elapsed(&wait->loop) > ch3rma_settings.stall_after + HOLDER_PATIENCE;
    if (!wait->loop.stall_told)
        return;
    if (state != 0)
        ch3rma_lock_state_describe(state, holder, sizeof holder);
    ch3rma_say("rank %d has waited %.1f s on window \"%s\" for rank %d's %s%s%s",
               window->comm->rank, (double)ch3rma_wait_elapsed(&wait->loop) / (double)CH3RMA_SECOND,
               name[0] == '\0' ? "(unnamed)" : name, rank < 0 ? window->comm->neighbours[0] : rank,
               rank < 0 ? "agent" : what, holder[0] == '\0' ? "" : "; ", holder);
}

static ch3rma_status check_life(const struct ch3rma_peer_wait *wait, int rank)
{
    return rank == wait->window->comm->rank
               ? CH3RMA_OK
               : ch3rma_ep_check_life(ch3rma_ep_of(wait->window, rank), wait->loop.now);
}

/* Negative unless it is the same as at the last check. */
static int lasting_holder(struct ch3rma_peer_wait *wait)
{
    const uint64_t before = wait->lock_state;
    const char *what = NULL;
    if (wait->at_gate) {
        const int rank = rank_at_gate(wait->window, &what);
        wait->lock_state = rank < 0 ? 0 : ch3rma_lock_share((uint32_t)rank, false);
    } else if (!fetch_lock_state(wait, &wait->lock_state)) {
        return -1;
    }
    return wait->lock_state == before ? ch3rma_lock_sole_holder(before) : -1;
}

/* Only a holder that stays is asked, since asking may open a connection. */
static ch3rma_status check_holder(struct ch3rma_peer_wait *wait)
{
    const int holder = lasting_holder(wait);
    if (holder < 0)
        return CH3RMA_OK;
    const ch3rma_status status = holder == wait->window->comm->rank
                                     ? CH3RMA_OK
                                     : ch3rma_comm_find_endpoint(wait->window->comm, holder);
    return status != CH3RMA_OK ? status : check_life(wait, holder);
}

/* Any rank on the node may share a lock, have left a claim on it, or be driving the gate. */
static ch3rma_status check_lives(struct ch3rma_peer_wait *wait)
{
    const struct ch3rma_comm *comm = wait->window->comm;
    ch3rma_status status = wait->at_gate ? CH3RMA_OK : check_life(wait, wait->rank);
    if (wait->at_gate ||
        (wait->kind == CH3RMA_SYNC_LOCK && wait->window->targets[wait->rank].control != NULL))
        for (int k = 0; k < comm->neighbour_count && status == CH3RMA_OK; k++)
            status = check_life(wait, comm->neighbours[k]);
    return status != CH3RMA_OK ? status : check_holder(wait);
}

CH3RMA_OUT_OF_LINE void watch(struct ch3rma_peer_wait *wait)
{
    const uint64_t now = wait->loop.now;
    if (wait->watched_at == 0) {
        wait->watched_at = now;
        wait->next_life_check = now + FIRST_LIFE_CHECK;
    }
    if (wait->window->tally != NULL)
        wait->window->tally->waited[wait->kind] += now - wait->watched_at;
    wait->watched_at = now;
    if (ch3rma_wait_has_stalled(&wait->loop))
        tell_of_stall(wait);
    if (now >= wait->next_life_check) {
        wait->next_life_check = now + LIFE_CHECK_EVERY;
        wait->failure = check_lives(wait);
    }
}

ch3rma_status ch3rma_peer_wait_round(struct ch3rma_peer_wait *wait)
{
    /* A round late, because a peer may do what we wait for and then exit. */
    if (wait->failure != CH3RMA_OK)
        return wait->failure;
    ch3rma_wait_round(&wait->loop);
    if (wait->loop.now != wait->watched_at)
        watch(wait);
    return CH3RMA_OK;
}
