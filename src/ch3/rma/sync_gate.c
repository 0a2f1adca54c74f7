/* A rank at its window's gate (shm/gate.h), which keeps MPI_Win_lock_all and exclusive locks apart.
 */
#include "ch3/rma/sync_lock.h"

#include "agent/gate_tree.h"
#include "ch3/rma/wait.h"
#include "config/settings.h"
#include "util/clock.h"

static const uint64_t WAKE_EVERY = 2 * CH3RMA_MILLISECOND;

/* For a lock_all that was starved the last time: long enough to find that the cause has gone. */
static const uint64_t SECOND_PATIENCE = 5 * CH3RMA_MILLISECOND;

/* The exclusive locks that this thread has taken and not released, in any window that other threads
 * lock too. It may be wrong, at no cost but a wait. */
static _Thread_local int exclusive_locks;

static struct ch3rma_gate_member *member_of(const struct ch3rma_window *window)
{
    return &window->exposure.control->member;
}

static bool has_other_lockers(const struct ch3rma_window *window)
{
    return ch3rma_context.job.threaded && !ch3rma_bias_is_own(&window->locker);
}

void ch3rma_count_exclusive_lock(const struct ch3rma_window *window, int change)
{
    if (has_other_lockers(window) && exclusive_locks + change >= 0)
        exclusive_locks += change;
}

static bool holds_exclusive_lock(const struct ch3rma_window *window)
{
    const struct ch3rma_comm *comm = window->comm;
    if (ch3rma_gate_is_inside(member_of(window), CH3RMA_GATE_EXCLUSIVE))
        return true;
    for (int k = 0; k < comm->neighbour_count; k++) {
        const struct ch3rma_target *target = &window->targets[comm->neighbours[k]];
        if (target->lock == CH3RMA_LOCK_HELD && target->exclusive)
            return true;
    }
    return false;
}

/* Another thread's lock gives no right to pass: threads that overlap would never let the gate
 * close. The lock that is being asked for is among those counted. */
static bool is_nested(const struct ch3rma_window *window)
{
    return window->locks > 1 && (!has_other_lockers(window) || exclusive_locks > 1) &&
           holds_exclusive_lock(window);
}

static struct ch3rma_gate_peer peer_of(const struct ch3rma_window *window, int rank)
{
    if (rank < 0)
        return (struct ch3rma_gate_peer){.rank = rank};
    return (struct ch3rma_gate_peer){*ch3rma_comm_address_of(window->comm, rank), rank,
                                     window->table[rank].number};
}

static void wake_agent(struct ch3rma_window *window, uint64_t now)
{
    if (atomic_load(&ch3rma_gate_of(window)->driven) || now < window->next_gate_wake)
        return;
    const struct ch3rma_gate_peer first_rank = peer_of(window, window->comm->neighbours[0]);
    window->next_gate_wake = now + WAKE_EVERY;
    ch3rma_winlist_lock();
    ch3rma_gate_tree_wake(&window->exposure, &first_rank);
    ch3rma_winlist_unlock();
}

static void pass_nested(struct ch3rma_window *window)
{
    ch3rma_gate_enter_again(member_of(window));
    ch3rma_gate_withdraw(member_of(window), CH3RMA_GATE_EXCLUSIVE);
    if (++window->nested_passes > window->comm->size) {
        atomic_store(&member_of(window)->hand_over_hand, true);
        window->nested_passes = 0;
    }
}

bool ch3rma_gate_pass(struct ch3rma_window *window, enum ch3rma_gate_side side)
{
    if (ch3rma_gate_try(ch3rma_gate_of(window), member_of(window), side)) {
        window->next_gate_wake = 0;
        return true;
    }
    if (side == CH3RMA_GATE_EXCLUSIVE && is_nested(window)) {
        pass_nested(window);
        return true;
    }
    if (side == CH3RMA_GATE_EXCLUSIVE && !holds_exclusive_lock(window)) {
        window->nested_passes = 0;
        atomic_store(&member_of(window)->hand_over_hand, false);
    }
    if (ch3rma_comm_spans_nodes(window->comm)) {
        wake_agent(window, ch3rma_now());
        return false;
    }
    ch3rma_gate_drive(window->exposure.node, ch3rma_now());
    return ch3rma_gate_try(ch3rma_gate_of(window), member_of(window), side);
}

/* Where the program has addresses in its neighbours' memory, no call announces a target's use. */
static bool is_starved(const struct ch3rma_window *window, uint64_t since)
{
    const uint64_t patience = ch3rma_settings.lock_all_wait;
    return patience != 0 && !window->shows_neighbours && ch3rma_gate_of(window)->hand_over_hand &&
           ch3rma_now() - since >
               (window->all_was_starved ? ch3rma_min(patience, SECOND_PATIENCE) : patience);
}

ch3rma_status ch3rma_gate_await(struct ch3rma_window *window, enum ch3rma_gate_side side,
                                bool *starved)
{
    if (ch3rma_gate_pass(window, side))
        return CH3RMA_OK;
    const uint64_t since = ch3rma_now();
    struct ch3rma_peer_wait wait =
        ch3rma_peer_wait(window, CH3RMA_SYNC_LOCK, "lock", window->comm->rank);
    ch3rma_status status = CH3RMA_OK;
    bool contended = false;
    wait.at_gate = true;
    do {
        status = ch3rma_peer_wait_round(&wait);
        contended |= ch3rma_gate_has_holder(window);
    } while (status == CH3RMA_OK && !ch3rma_gate_pass(window, side) &&
             !(starved != NULL && (*starved = is_starved(window, since))));
    if (contended)
        ch3rma_count_contention(window);
    if (status != CH3RMA_OK || (starved != NULL && *starved))
        ch3rma_gate_withdraw(member_of(window), side);
    return status;
}

void ch3rma_gate_leave_for(const struct ch3rma_window *window, int rank)
{
    struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    if (remote == NULL || !remote->in_gate)
        return;
    remote->in_gate = false;
    ch3rma_gate_leave(member_of(window), CH3RMA_GATE_EXCLUSIVE);
}

/* ---- The tree of a window that spans nodes ---- */

ch3rma_status ch3rma_gate_join_tree(struct ch3rma_window *window)
{
    struct ch3rma_gate_peer links[CH3RMA_TREE_LINKS];
    for (int k = 0; k < CH3RMA_TREE_LINKS; k++)
        links[k] = peer_of(window, window->comm->tree_links[k]);
    ch3rma_winlist_lock();
    const bool opened = ch3rma_gate_tree_open(&window->exposure, links);
    ch3rma_winlist_unlock();
    return opened ? CH3RMA_OK : CH3RMA_FAIL(CH3RMA_DECLINED, "out of memory for a window");
}

void ch3rma_gate_leave_tree(struct ch3rma_window *window)
{
    ch3rma_winlist_lock();
    ch3rma_gate_tree_close(&window->exposure);
    ch3rma_winlist_unlock();
}

/* Release: the agent's last accesses come before a neighbour's reuse of its control block. */
ch3rma_status ch3rma_gate_retire(struct ch3rma_window *window)
{
    const struct ch3rma_comm *comm = window->comm;
    if (!ch3rma_comm_spans_nodes(comm))
        return CH3RMA_OK;
    if (ch3rma_comm_leads_node(comm)) {
        ch3rma_gate_leave_tree(window);
        for (int k = 1; k < comm->neighbour_count; k++)
            atomic_store_explicit(&window->exposure.node.controls[k]->flags[CH3RMA_RETIRED_FLAG], 1,
                                  memory_order_release);
        return CH3RMA_OK;
    }
    struct ch3rma_peer_wait wait =
        ch3rma_peer_wait(window, CH3RMA_SYNC_FREE, "MPI_Win_free", comm->neighbours[0]);
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && ch3rma_own_flag(window, CH3RMA_RETIRED_FLAG) == 0)
        status = ch3rma_peer_wait_round(&wait);
    return status;
}
