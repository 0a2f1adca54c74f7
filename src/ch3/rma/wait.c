#include "ch3/rma/wait.h"

#include "ch3/rma/op_transport.h"
#include "config/settings.h"
#include "util/clock.h"

static const uint64_t FIRST_LIFE_CHECK = CH3RMA_SECOND;
static const uint64_t HOLDER_PATIENCE = CH3RMA_SECOND;
static const uint64_t LIFE_CHECK_EVERY = 500 * CH3RMA_MILLISECOND;

static bool fetch_remote_lock_state(const struct ch3rma_peer_wait *wait, uint64_t *state)
{
    const struct ch3rma_command command = {
        .kind = CH3RMA_COMMAND_LOCK_STATE, .flags = wait->lock_flags, .length = sizeof *state};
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
    *state = atomic_load(&control->lock.state);
    return true;
}

static void tell_of_stall(struct ch3rma_peer_wait *wait)
{
    const struct ch3rma_window *window = wait->window;
    const char *name = ch3rma_host_window_name(window->host);
    char holder[CH3RMA_MESSAGE_BYTES] = "";
    uint64_t state = 0;
    const bool known = fetch_lock_state(wait, &state) && state != 0;
    /* Between two requests for a lock its holder is not known, but soon will be. */
    wait->loop.stall_told =
        known || wait->kind != CH3RMA_SYNC_LOCK ||
        ch3rma_wait_elapsed(&wait->loop) > ch3rma_settings.stall_after + HOLDER_PATIENCE;
    if (!wait->loop.stall_told)
        return;
    if (known)
        ch3rma_lock_state_describe(state, holder, sizeof holder);
    ch3rma_say("rank %d has waited %.1f s on window \"%s\" for rank %d's %s%s%s",
               window->comm->rank, (double)ch3rma_wait_elapsed(&wait->loop) / (double)CH3RMA_SECOND,
               name[0] == '\0' ? "(unnamed)" : name, wait->rank, wait->what,
               holder[0] == '\0' ? "" : "; ", holder);
}

static ch3rma_status check_life(const struct ch3rma_peer_wait *wait, int rank)
{
    return rank == wait->window->comm->rank
               ? CH3RMA_OK
               : ch3rma_ep_check_life(ch3rma_ep_of(wait->window, rank), wait->loop.now);
}

/* Only a holder that stays is asked, since asking may open a connection. */
static ch3rma_status check_holder(struct ch3rma_peer_wait *wait)
{
    const uint64_t before = wait->lock_state;
    if (!fetch_lock_state(wait, &wait->lock_state) || wait->lock_state != before)
        return CH3RMA_OK;
    const int holder = ch3rma_lock_sole_holder(before);
    if (holder < 0)
        return CH3RMA_OK;
    const ch3rma_status status = ch3rma_target_prepare(wait->window, holder);
    return status != CH3RMA_OK ? status : check_life(wait, holder);
}

/* Any rank on the node may share a lock, or have left a claim on it. */
static ch3rma_status check_lives(struct ch3rma_peer_wait *wait)
{
    const struct ch3rma_comm *comm = wait->window->comm;
    ch3rma_status status = check_life(wait, wait->rank);
    if (wait->kind == CH3RMA_SYNC_LOCK && wait->window->targets[wait->rank].control != NULL)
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
