/* Post writes a flag at each origin, and complete a counter at each target, behind its data.
 * Complete waits for the post, so for any origin and target the two take turns: the kth post and
 * the kth complete both write k. */
#include "ch3/rma/sync.h"

#include "ch3/rma/op_queue.h"
#include "ch3/rma/progress.h"
#include "ch3/rma/wait.h"
#include "config/settings.h"
#include "util/clock.h"

#include <stdlib.h>

/* Acquire: the writer's operations come before this rank's reads of its memory. */
static uint64_t posts_from(const struct ch3rma_window *window, int target)
{
    return atomic_load_explicit(&ch3rma_pscw_flags_from(window, target)[CH3RMA_POST_FLAG],
                                memory_order_acquire);
}

static uint64_t completions_from(const struct ch3rma_window *window, int origin)
{
    return atomic_load_explicit(&ch3rma_pscw_flags_from(window, origin)[CH3RMA_COMPLETION_FLAG],
                                memory_order_acquire);
}

static bool has_posted(const struct ch3rma_window *window, int target)
{
    return (uint8_t)posts_from(window, target) == ch3rma_target_of(window, target)->posts_expected;
}

/* Everything that can fail for a local reason comes before any flag is written. */
static ch3rma_status adopt_group(struct ch3rma_window *window, struct ch3rma_group *group,
                                 const int *job_ranks, int count)
{
    if (count > group->capacity) {
        int *grown = realloc(group->ranks, (size_t)count * sizeof *grown);
        if (grown == NULL)
            return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a group of %d", count);
        group->ranks = grown;
        group->capacity = count;
    }
    for (int k = 0; k < count; k++) {
        const int rank = ch3rma_comm_rank_of(window->comm, job_ranks[k]);
        if (rank < 0)
            return CH3RMA_FAIL(CH3RMA_ERR_GROUP, "rank %d of the group is not in the window", k);
        const ch3rma_status status = ch3rma_prepare_pscw_flags(window, rank);
        if (status != CH3RMA_OK)
            return status;
        group->ranks[k] = rank;
    }
    group->count = count;
    return CH3RMA_OK;
}

/* The flag is written under MPI_MODE_NOCHECK too: it carries the count. */
ch3rma_status ch3rma_post(struct ch3rma_window *window, const int *job_ranks, int count,
                          unsigned assertions)
{
    (void)assertions;
    if (window->exposing)
        return ch3rma_require_no_epoch(window);
    ch3rma_status status = adopt_group(window, &window->exposure_group, job_ranks, count);
    if (status != CH3RMA_OK)
        return status;
    window->exposing = true;
    window->completions_seen = 0;
    window->tested_since = 0;
    for (int k = 0; k < count; k++) {
        const int rank = window->exposure_group.ranks[k];
        const uint64_t turn = completions_from(window, rank) + 1;
        ch3rma_target_of(window, rank)->completions_expected = (uint8_t)turn;
        const ch3rma_status written = ch3rma_write_pscw_flag(window, rank, CH3RMA_POST_FLAG, turn);
        status = written != CH3RMA_OK ? written : status;
    }
    return status;
}

ch3rma_status ch3rma_start_access(struct ch3rma_window *window, const int *job_ranks, int count,
                                  unsigned assertions)
{
    ch3rma_status status = ch3rma_require_no_access(window);
    if (status == CH3RMA_OK)
        status = adopt_group(window, &window->access_group, job_ranks, count);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_set_access(window, CH3RMA_EPOCH_PSCW);
    for (int k = 0; k < count; k++) {
        const int rank = window->access_group.ranks[k];
        struct ch3rma_target *target = ch3rma_target_of(window, rank);
        target->started = true;
        target->posts_expected++;
        CH3RMA_WRITE_ONCE(target->open,
                          (assertions & CH3RMA_MODE_NOCHECK) || has_posted(window, rank));
    }
    return CH3RMA_OK;
}

bool ch3rma_try_post(struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *target = ch3rma_target_of(window, rank);
    if (!target->open && !target->draining && has_posted(window, rank))
        ch3rma_op_queue_drain(window, rank);
    return target->open;
}

ch3rma_status ch3rma_await_post(struct ch3rma_window *window, int rank)
{
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_PSCW, "post", rank);
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && !ch3rma_try_post(window, rank))
        status = ch3rma_peer_wait_round(&wait);
    return status;
}

static ch3rma_status signal_completion(struct ch3rma_window *window, int rank)
{
    ch3rma_target_of(window, rank)->started = false;
    CH3RMA_WRITE_ONCE(ch3rma_target_of(window, rank)->open, false);
    return ch3rma_write_pscw_flag(window, rank, CH3RMA_COMPLETION_FLAG, posts_from(window, rank));
}

/* Serves the targets in the order of their posts: a late one may be waiting for an early one. */
static ch3rma_status signal_completions(struct ch3rma_window *window)
{
    const struct ch3rma_group *group = &window->access_group;
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_PSCW, "post", 0);
    ch3rma_status status = CH3RMA_OK;
    for (bool waiting = true; waiting && status == CH3RMA_OK;) {
        waiting = false;
        for (int k = 0; k < group->count && status == CH3RMA_OK; k++) {
            const int rank = group->ranks[k];
            if (!ch3rma_target_of(window, rank)->started)
                continue;
            if (has_posted(window, rank) && ch3rma_try_post(window, rank)) {
                status = signal_completion(window, rank);
            } else {
                waiting = true;
                wait.rank = rank;
            }
        }
        if (waiting && status == CH3RMA_OK)
            status = ch3rma_peer_wait_round(&wait);
    }
    return status;
}

ch3rma_status ch3rma_complete(struct ch3rma_window *window)
{
    if (window->access != CH3RMA_EPOCH_PSCW)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no epoch of MPI_Win_start is open");
    ch3rma_status status = signal_completions(window);
    if (status != CH3RMA_OK)
        return status;
    /* Only the target knows whether an address was attached. */
    const enum ch3rma_level level =
        window->exposure.dynamic || ch3rma_settings.checks == CH3RMA_CHECKS_LOOSE
            ? CH3RMA_LEVEL_APPLIED
            : CH3RMA_LEVEL_LOCAL;
    for (int k = 0; k < window->access_group.count && status == CH3RMA_OK; k++)
        if (ch3rma_has_endpoint(ch3rma_target_of(window, window->access_group.ranks[k])))
            status =
                ch3rma_flush_target(window, window->access_group.ranks[k], level, CH3RMA_SYNC_PSCW);
    ch3rma_set_access(window, CH3RMA_EPOCH_NONE);
    return ch3rma_conclude(window, status);
}

/* Closes the exposure epoch if every origin has completed; otherwise names one that has not. */
static bool try_to_close(struct ch3rma_window *window, int *awaited)
{
    const struct ch3rma_group *group = &window->exposure_group;
    for (; window->completions_seen < group->count; window->completions_seen++) {
        *awaited = group->ranks[window->completions_seen];
        if ((uint8_t)completions_from(window, *awaited) !=
            ch3rma_target_of(window, *awaited)->completions_expected)
            return false;
    }
    window->exposing = false;
    ch3rma_share_if_asked();
    return true;
}

static ch3rma_status require_exposure(const struct ch3rma_window *window)
{
    if (window->exposing)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no epoch of MPI_Win_post is open");
}

ch3rma_status ch3rma_wait_exposure(struct ch3rma_window *window)
{
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_PSCW, "completion", 0);
    ch3rma_status status = require_exposure(window);
    while (status == CH3RMA_OK && !try_to_close(window, &wait.rank))
        status = ch3rma_peer_wait_round(&wait);
    return status;
}

static ch3rma_status check_tested_origin(struct ch3rma_window *window, int rank)
{
    const uint64_t now = ch3rma_now();
    if (window->tested_since == 0)
        window->tested_since = now;
    if (rank == window->comm->rank || now - window->tested_since < CH3RMA_SECOND)
        return CH3RMA_OK;
    return ch3rma_ep_check_life(ch3rma_ep_of(window, rank), now);
}

ch3rma_status ch3rma_test_exposure(struct ch3rma_window *window, bool *done)
{
    int awaited = 0;
    ch3rma_status status = require_exposure(window);
    if (status != CH3RMA_OK)
        return status;
    *done = try_to_close(window, &awaited);
    if (*done)
        return CH3RMA_OK;
    const int checked = awaited;
    ch3rma_poll_round();
    status = check_tested_origin(window, checked);
    /* An origin may complete and then exit. */
    *done = try_to_close(window, &awaited);
    return *done || awaited != checked ? CH3RMA_OK : status;
}
