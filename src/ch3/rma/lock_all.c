/* MPI_Win_lock_all holds every rank's lock on return. It takes this node's itself, and asks one
 * agent on each other node to take that node's.
 *
 * A rank may hold one exclusive lock while it waits for another, in any order. So an attempt that
 * runs out of patience gives everything back and starts again, as the youngest waiter. */
#include "ch3/rma/lock.h"

#include "ch3/rma/flush.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

enum { MOST_DOUBLINGS = 15 };

/* 1, 2, 1, 4, 1, 2, 1, 8... milliseconds. A deadlock wants a short wait and a long queue a long
 * one, and an attempt cannot tell which it is in, so each length gets an equal share of the time.
 */
static uint64_t patience_of(uint64_t attempt)
{
    return CH3RMA_MILLISECOND << __builtin_ctzll(attempt | 1U << MOST_DOUBLINGS);
}

static void release_node(const struct ch3rma_window *window)
{
    ch3rma_lockwords_release(window->exposure.node_locks, window->exposure.node_ranks,
                             ch3rma_own_share(window, false));
}

static ch3rma_status take_node(struct ch3rma_old_wait *wait, uint64_t since, uint64_t deadline,
                               bool *granted)
{
    const struct ch3rma_window *window = wait->window;
    struct ch3rma_lock_attempt attempt = {.locks = window->exposure.node_locks,
                                          .count = window->exposure.node_ranks,
                                          .share = ch3rma_own_share(window, false),
                                          .since = since,
                                          .deadline = deadline,
                                          .piecemeal = true};
    enum ch3rma_lock_outcome outcome = ch3rma_lock_step(&attempt, since);
    for (; outcome == CH3RMA_LOCK_WAITING; outcome = ch3rma_lock_step(&attempt, ch3rma_now())) {
        wait->rank = window->team->neighbours[attempt.taken];
        const ch3rma_status status = ch3rma_old_wait_round(wait);
        if (status != CH3RMA_OK) {
            ch3rma_lock_abandon(&attempt);
            return status;
        }
    }
    *granted = outcome == CH3RMA_LOCK_GRANTED;
    return CH3RMA_OK;
}

static ch3rma_status take_all(struct ch3rma_window *window)
{
    const struct ch3rma_team *team = window->team;
    struct ch3rma_old_wait wait = {.window = window, .kind = CH3RMA_SYNC_LOCK, .rank = team->rank};
    ch3rma_status status = CH3RMA_OK;
    bool granted = false;
    for (uint64_t attempt = 1; status == CH3RMA_OK && !granted; attempt++) {
        const uint64_t since = ch3rma_now();
        const uint64_t deadline = since + patience_of(attempt);
        wait.what = "lock";
        status = take_node(&wait, since, deadline, &granted);
        if (attempt == 1 && wait.round != 0)
            ch3rma_count_contention(window);
        if (status != CH3RMA_OK || !granted)
            continue;
        wait.what = "lock, or another on its node";
        status = ch3rma_remote_locks(&wait, team->other_leaders, team->other_nodes,
                                     CH3RMA_REQUEST_WHOLE_NODE, since, deadline, &granted);
        if (!granted)
            release_node(window);
    }
    return status;
}

ch3rma_status ch3rma_lock_all(struct ch3rma_window *window, unsigned assertions)
{
    ch3rma_status status = ch3rma_require_no_access(window);
    if (status != CH3RMA_OK)
        return status;
    if (window->tally != NULL)
        window->tally->locks++;
    window->all_unchecked = (assertions & CH3RMA_MODE_NOCHECK) != 0;
    if (!window->all_unchecked)
        status = ch3rma_lock_obtain_earlier();
    if (!window->all_unchecked && status == CH3RMA_OK)
        status = take_all(window);
    if (status == CH3RMA_OK)
        ch3rma_set_access(window, CH3RMA_EPOCH_LOCK_ALL);
    return status;
}

/* The epoch ends even if a target is lost. */
ch3rma_status ch3rma_unlock_all(struct ch3rma_window *window)
{
    const struct ch3rma_team *team = window->team;
    if (window->access != CH3RMA_EPOCH_LOCK_ALL)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no epoch of MPI_Win_lock_all is open");
    ch3rma_status status = ch3rma_settle_all(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    if (status == CH3RMA_ERR_NO_MEM)
        return status;
    if (!window->all_unchecked) {
        release_node(window);
        const ch3rma_status released = ch3rma_remote_unlocks(
            window, team->other_leaders, team->other_nodes, CH3RMA_REQUEST_WHOLE_NODE);
        status = released != CH3RMA_OK ? released : status;
    }
    ch3rma_set_access(window, CH3RMA_EPOCH_NONE);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}
