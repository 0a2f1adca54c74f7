/* What a long wait does: it keeps its time, tells of a stall, and looks for dead peers. */
#include "ch3/rma/wait.h"

#include "util/clock.h"
#include "util/pace.h"

static const uint64_t LIFE_CHECK_EVERY = 500 * CH3RMA_MILLISECOND;

/* False unless this is a wait for a lock, and its state can be had. */
static bool fetch_lock_state(const struct ch3rma_old_wait *wait, uint64_t *state)
{
    struct ch3rma_window *window = wait->window;
    const int rank = wait->rank;
    if (wait->kind != CH3RMA_SYNC_LOCK || wait->brief)
        return false;
    const struct ch3rma_control *control = window->targets[rank].control;
    if (control != NULL) {
        *state = atomic_load(&control->lock.state);
        return true;
    }
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    const struct ch3rma_request request = {
        .kind = CH3RMA_REQUEST_HOLDER, .flags = wait->lock_flags, .length = sizeof *state};
    if (ch3rma_link_send(link, &to, request, state) != CH3RMA_OK)
        return false;
    for (uint64_t round = 0; ch3rma_link_has_frames(link); round++) {
        ch3rma_wait_serve(true);
        ch3rma_pace(round);
    }
    return !link->broken;
}

static void tell_of_stall(const struct ch3rma_old_wait *wait, uint64_t waited)
{
    struct ch3rma_window *window = wait->window;
    const char *name = ch3rma_host_window_name(window->host);
    char holder[CH3RMA_MESSAGE_BYTES] = "";
    uint64_t state = 0;
    if (fetch_lock_state(wait, &state))
        ch3rma_lock_state_describe(state, holder, sizeof holder);
    ch3rma_say("rank %d has waited %.1f s on window \"%s\" for %srank %d's %s%s%s",
               window->team->rank, (double)waited / (double)CH3RMA_SECOND,
               name[0] == '\0' ? "(unnamed)" : name, wait->link == NULL ? "" : "MPI_COMM_WORLD ",
               wait->link == NULL ? wait->rank : wait->link->job_rank, wait->what,
               holder[0] == '\0' ? "" : "; ", holder);
}

/* Only a holder that stays is asked, since asking may open a connection. */
static ch3rma_status check_holder(struct ch3rma_old_wait *wait, uint64_t now)
{
    const uint64_t before = wait->lock_state;
    if (!fetch_lock_state(wait, &wait->lock_state) || wait->lock_state != before)
        return CH3RMA_OK;
    const int holder = ch3rma_lock_sole_holder(before);
    if (holder < 0 || holder == wait->window->team->rank)
        return CH3RMA_OK;
    const ch3rma_status status = ch3rma_target_prepare(wait->window, holder);
    return status != CH3RMA_OK ? status
                               : ch3rma_link_check_life(ch3rma_link_of(wait->window, holder), now);
}

/* Any rank on the node may share a lock, or have left a claim on it. */
static ch3rma_status check_lives(struct ch3rma_old_wait *wait, uint64_t now)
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
    return status != CH3RMA_OK ? status : check_holder(wait, now);
}

void ch3rma_wait_watch(struct ch3rma_old_wait *wait)
{
    const uint64_t now = ch3rma_now();
    if (wait->last_round == 0) {
        wait->last_round = now;
        wait->next_life_check = now + CH3RMA_SECOND;
    }
    if (wait->window->tally != NULL)
        wait->window->tally->waited[wait->kind] += now - wait->last_round;
    wait->last_round = now;
    if (ch3rma_stall_is_due_at(&wait->stall, now))
        tell_of_stall(wait, now - wait->stall.began);
    if (now >= wait->next_life_check) {
        wait->next_life_check = now + LIFE_CHECK_EVERY;
        wait->failure = check_lives(wait, now);
    }
}
