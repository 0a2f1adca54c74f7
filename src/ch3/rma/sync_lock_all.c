/* MPI_Win_lock_all holds every rank's lock on return. It takes this node's itself, and asks one
 * agent on each other node to take that node's.
 *
 * A rank may hold one exclusive lock while it waits for another, in any order. So an attempt that
 * runs out of patience gives everything back and starts again, as the youngest waiter. */
#include "ch3/rma/sync_lock.h"

#include "ch3/rma/progress.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

enum { MOST_DOUBLINGS = 15, NODES_AT_ONCE = 32 };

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

static ch3rma_status take_node(struct ch3rma_peer_wait *wait, uint64_t since, uint64_t deadline,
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
        wait->rank = window->comm->neighbours[attempt.taken];
        const ch3rma_status status = ch3rma_peer_wait_round(wait);
        if (status != CH3RMA_OK) {
            ch3rma_lock_abandon(&attempt);
            return status;
        }
    }
    *granted = outcome == CH3RMA_LOCK_GRANTED;
    return CH3RMA_OK;
}

/* Asks the first few of `ranks` at once, and waits for all of those. */
static ch3rma_status ask_nodes(struct ch3rma_peer_wait *wait, const int *ranks, int count,
                               uint64_t since, uint64_t deadline, bool *granted)
{
    struct ch3rma_lock_request requests[NODES_AT_ONCE];
    struct ch3rma_fault failure = {0};
    int asked = 0;
    for (; asked < count && failure.status == CH3RMA_OK; asked++) {
        requests[asked] =
            (struct ch3rma_lock_request){.window = wait->window, .rank = ranks[asked]};
        ch3rma_fault_record(&failure, ch3rma_lock_request_send(&requests[asked], wait->lock_flags,
                                                               since, deadline, NULL, NULL));
    }
    /* Even after a failure, each request must run out: its grant would otherwise be held for ever.
     */
    for (int k = 0; k < asked; k++) {
        enum ch3rma_am_status outcome = CH3RMA_AM_PENDING;
        wait->rank = ranks[k];
        while ((outcome = ch3rma_lock_request_test(&requests[k])) == CH3RMA_AM_PENDING) {
            ch3rma_fault_record(&failure, ch3rma_peer_wait_round(wait));
            wait->failure = CH3RMA_OK;
        }
        granted[k] = outcome == CH3RMA_AM_DONE;
        if (outcome == CH3RMA_AM_MALFORMED && requests[k].ep != NULL)
            ch3rma_fault_record(&failure, ch3rma_channel_health(&requests[k].ep->channel));
    }
    return ch3rma_fault_status(&failure);
}

/* Ends with the locks of all other nodes, or of none. */
static ch3rma_status take_other_nodes(struct ch3rma_peer_wait *wait, uint64_t since,
                                      uint64_t deadline, bool *all_granted)
{
    struct ch3rma_window *window = wait->window;
    const int *leaders = window->comm->other_leaders;
    struct ch3rma_fault failure = {0};
    wait->lock_flags = CH3RMA_COMMAND_WHOLE_NODE;
    for (int held = 0; held < window->comm->other_nodes && *all_granted; held += NODES_AT_ONCE) {
        const int count =
            (int)ch3rma_min(NODES_AT_ONCE, (uint64_t)(window->comm->other_nodes - held));
        bool granted[NODES_AT_ONCE] = {false};
        ch3rma_fault_record(&failure,
                            ask_nodes(wait, leaders + held, count, since, deadline, granted));
        *all_granted = failure.status == CH3RMA_OK && memchr(granted, false, (size_t)count) == NULL;
        if (*all_granted)
            continue;
        /* An endpoint that fails here fails the next attempt. */
        (void)ch3rma_remote_unlocks(window, leaders, held, wait->lock_flags);
        for (int k = 0; k < count; k++)
            if (granted[k])
                (void)ch3rma_remote_unlocks(window, &leaders[held + k], 1, wait->lock_flags);
    }
    return ch3rma_fault_status(&failure);
}

static ch3rma_status take_all(struct ch3rma_window *window)
{
    const struct ch3rma_comm *comm = window->comm;
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_LOCK, "lock", comm->rank);
    ch3rma_status status = CH3RMA_OK;
    bool granted = false;
    for (uint64_t attempt = 1; status == CH3RMA_OK && !granted; attempt++) {
        const uint64_t since = ch3rma_now();
        const uint64_t deadline = since + patience_of(attempt);
        wait.what = "lock";
        status = take_node(&wait, since, deadline, &granted);
        if (attempt == 1 && wait.loop.round != 0)
            ch3rma_count_contention(window);
        if (status != CH3RMA_OK || !granted)
            continue;
        wait.what = "lock, or another on its node";
        status = take_other_nodes(&wait, since, deadline, &granted);
        if (granted)
            continue;
        release_node(window);
        /* An attempt may end without any wait, if other threads have all the notifications. */
        if (status == CH3RMA_OK)
            status = ch3rma_peer_wait_round(&wait);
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
    const struct ch3rma_comm *comm = window->comm;
    if (window->access != CH3RMA_EPOCH_LOCK_ALL)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no epoch of MPI_Win_lock_all is open");
    ch3rma_status status = ch3rma_flush_targets(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    if (!window->all_unchecked) {
        release_node(window);
        const ch3rma_status released = ch3rma_remote_unlocks(
            window, comm->other_leaders, comm->other_nodes, CH3RMA_COMMAND_WHOLE_NODE);
        status = released != CH3RMA_OK ? released : status;
    }
    ch3rma_set_access(window, CH3RMA_EPOCH_NONE);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}
