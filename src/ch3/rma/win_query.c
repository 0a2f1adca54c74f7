/* Questions and checks on a live window. */
#include "ch3/rma/window.h"

#include "config/settings.h"
#include "report/violations.h"

/* Bytes that an accumulate updates under one hold of the accumulate lock. */
enum { USUAL_CHUNK = 32 << 10, LARGEST_CHUNK = 1 << 20 };

static ch3rma_status check_rank(const struct ch3rma_window *window, int rank)
{
    if (rank >= 0 && rank < window->comm->size)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_RANK, "target %d is not among the window's %d ranks", rank,
                       window->comm->size);
}

static struct ch3rma_shape remote_shape(const struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *own = &window->targets[window->comm->rank];
    return window->uniform ? (struct ch3rma_shape){own->size, own->unit}
                           : ch3rma_shapes_of(window)[rank];
}

ch3rma_status ch3rma_target_look_up(struct ch3rma_window *window, int rank)
{
    ch3rma_status status = check_rank(window, rank);
    if (status == CH3RMA_OK)
        status = ch3rma_comm_find_endpoint(window->comm, rank);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_remote_target *remote =
        ch3rma_rank_map_add(&window->remote_targets, rank, sizeof *remote);
    if (remote == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for target %d", rank);
    const struct ch3rma_shape shape = remote_shape(window, rank);
    remote->target = (struct ch3rma_target){
        .address = window->exposure.dynamic ? 0 : window->table[rank].address,
        .size = shape.size,
        .unit = shape.unit,
        .number = window->table[rank].number,
        .locality = CH3RMA_TARGET_REMOTE};
    return CH3RMA_OK;
}

/* The fast path would hide accesses from a memory checker, and update elements by the CPU. */
unsigned ch3rma_count_fast_ranks(const struct ch3rma_window *window)
{
    return ch3rma_context.memcheck || window->nic_atomics || window->all_by_target
               ? 0
               : (unsigned)window->comm->size;
}

ch3rma_status ch3rma_require_no_access(const struct ch3rma_window *window)
{
    switch (window->all_by_target ? CH3RMA_EPOCH_LOCK_ALL : window->access) {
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

/* A program with an error handler of its own has asked to hear of errors. */
static bool checks_tolerate(bool errors_abort)
{
    return ch3rma_settings.checks == CH3RMA_CHECKS_AUTO
               ? errors_abort
               : ch3rma_settings.checks == CH3RMA_CHECKS_LOOSE;
}

bool ch3rma_is_tolerant(const struct ch3rma_window *window)
{
    return checks_tolerate(ch3rma_host_window_errors_abort(window->host));
}

bool ch3rma_job_is_tolerant(bool errors_abort)
{
    return ch3rma_context.segment_established && checks_tolerate(errors_abort);
}

bool ch3rma_tolerate(const struct ch3rma_window *window, enum ch3rma_violation violation)
{
    const bool tolerant = ch3rma_is_tolerant(window);
    if (tolerant)
        ch3rma_violation_note(violation);
    return tolerant;
}

void ch3rma_window_set_hints(struct ch3rma_window *window, const struct ch3rma_hints *hints)
{
    window->unordered = hints->unordered;
    window->accumulate_chunk = hints->accumulate_granularity == 0
                                   ? USUAL_CHUNK
                                   : ch3rma_min(hints->accumulate_granularity, LARGEST_CHUNK);
}

bool ch3rma_window_has_nic_atomics(const struct ch3rma_window *window)
{
    return window->nic_atomics;
}

const char *ch3rma_window_transport(const struct ch3rma_window *window)
{
    const struct ch3rma_comm *comm = window->comm;
    if (!ch3rma_comm_spans_nodes(comm))
        return "shm";
    return comm->nodes == comm->size ? "verbs" : "mixed";
}

ch3rma_status ch3rma_window_query(struct ch3rma_window *window, int rank, void **base,
                                  uint64_t *size, uint64_t *displacement_unit)
{
    const struct ch3rma_comm *comm = window->comm;
    for (int k = 0; rank < 0; k++) {
        const struct ch3rma_target *target = &window->targets[comm->neighbours[k]];
        if (k == comm->neighbour_count - 1 || (ch3rma_is_mapped(target) && target->size != 0))
            rank = comm->neighbours[k];
    }
    const ch3rma_status status = check_rank(window, rank);
    if (status != CH3RMA_OK)
        return status;
    const struct ch3rma_target *target = &window->targets[rank];
    const bool mapped = ch3rma_is_mapped(target);
    window->shows_neighbours |= window->flavor == CH3RMA_FLAVOR_ALLOCATE;
    *base = mapped ? ch3rma_pointer(target->address) : NULL;
    *size = mapped ? target->size : 0;
    *displacement_unit =
        target->locality == CH3RMA_TARGET_UNKNOWN ? remote_shape(window, rank).unit : target->unit;
    return CH3RMA_OK;
}
