/* Questions and checks on a live window. */
#include "ch3/rma/window.h"

#include "agent/agent.h"

#include <inttypes.h>

/* Bytes that an accumulate updates under one hold of the accumulate lock. */
enum { USUAL_CHUNK = 32 << 10, LARGEST_CHUNK = 1 << 20 };

void ch3rma_target_describe(struct ch3rma_target *target, const struct ch3rma_window_row *row,
                            enum ch3rma_reach reach)
{
    target->address = row->address;
    target->size = row->size;
    target->unit = row->unit;
    target->exposure = row->exposure;
    target->reach = (uint8_t)reach;
}

static ch3rma_status check_rank(const struct ch3rma_window *window, int rank)
{
    if (rank >= 0 && rank < window->team->size)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_RANK, "target %d is not among the window's %d ranks", rank,
                       window->team->size);
}

ch3rma_status ch3rma_target_look_up(struct ch3rma_window *window, int rank)
{
    ch3rma_status status = check_rank(window, rank);
    if (status == CH3RMA_OK)
        status = ch3rma_team_link(window->team, rank);
    if (status == CH3RMA_OK)
        ch3rma_target_describe(&window->targets[rank], ch3rma_row_of(window, rank),
                               CH3RMA_REACH_REMOTE);
    return status;
}

ch3rma_status ch3rma_require_no_access(const struct ch3rma_window *window)
{
    switch (window->access) {
    case CH3RMA_EPOCH_LOCKS:
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "this rank still has %d target%s locked", window->locks,
                           window->locks == 1 ? "" : "s");
    case CH3RMA_EPOCH_LOCK_ALL:
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "the epoch of MPI_Win_lock_all is still open");
    case CH3RMA_EPOCH_PSCW:
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "the epoch of MPI_Win_start is still open");
    default:
        return CH3RMA_OK;
    }
}

ch3rma_status ch3rma_require_no_epoch(const struct ch3rma_window *window)
{
    if (window->exposing)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "the epoch of MPI_Win_post is still open");
    return ch3rma_require_no_access(window);
}

void ch3rma_window_set_hints(struct ch3rma_window *window, const struct ch3rma_hints *hints)
{
    window->accumulate_chunk = hints->accumulate_granularity == 0
                                   ? USUAL_CHUNK
                                   : ch3rma_min(hints->accumulate_granularity, LARGEST_CHUNK);
}

const char *ch3rma_window_transport(const struct ch3rma_window *window)
{
    const struct ch3rma_team *team = window->team;
    if (!ch3rma_team_spans_nodes(team))
        return "shm";
    return team->other_nodes == team->size - 1 ? "verbs" : "mixed";
}

static bool has_mapped_memory(const struct ch3rma_target *target)
{
    return target->reach == CH3RMA_REACH_MAPPED && target->size != 0;
}

ch3rma_status ch3rma_window_query(const struct ch3rma_window *window, int rank, void **base,
                                  uint64_t *size, uint64_t *displacement_unit)
{
    const struct ch3rma_team *team = window->team;
    for (int k = 0; rank < 0; k++)
        if (k == team->neighbour_count - 1 ||
            has_mapped_memory(&window->targets[team->neighbours[k]]))
            rank = team->neighbours[k];
    const ch3rma_status status = check_rank(window, rank);
    if (status != CH3RMA_OK)
        return status;
    const struct ch3rma_target *target = &window->targets[rank];
    const bool mapped = target->reach == CH3RMA_REACH_MAPPED;
    *base = mapped ? ch3rma_pointer(target->address) : NULL;
    *size = mapped ? target->size : 0;
    *displacement_unit =
        target->reach == CH3RMA_REACH_UNKNOWN ? ch3rma_row_of(window, rank)->unit : target->unit;
    return CH3RMA_OK;
}

static ch3rma_status require_dynamic(const struct ch3rma_window *window)
{
    if (window->flavor == CH3RMA_FLAVOR_DYNAMIC)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_FLAVOR, "the window is not from MPI_Win_create_dynamic");
}

ch3rma_status ch3rma_attach(struct ch3rma_window *window, void *base, uint64_t size)
{
    ch3rma_status status = require_dynamic(window);
    if (status != CH3RMA_OK || size == 0)
        return status;
    if (size > UINTPTR_MAX - (uintptr_t)base)
        return CH3RMA_FAIL(CH3RMA_ERR_ATTACH, "%" PRIu64 " bytes at %p pass the end of memory",
                           size, base);
    ch3rma_agent_lock();
    status = ch3rma_exposure_attach(&window->exposure, (uintptr_t)base, size);
    ch3rma_agent_unlock();
    return status;
}

ch3rma_status ch3rma_detach(struct ch3rma_window *window, const void *base)
{
    ch3rma_status status = require_dynamic(window);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_agent_lock();
    status = ch3rma_exposure_detach(&window->exposure, (uintptr_t)base);
    ch3rma_agent_unlock();
    return status;
}
