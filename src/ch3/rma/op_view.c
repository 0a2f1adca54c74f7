#include "ch3/rma/op_view.h"

#include "ch3/rma/op_mapped.h"
#include "ch3/rma/sync.h"

/* Only the target knows the regions that its list has no room for. But where an access that is not
 * attached would be tolerated, nothing depends on the answer: shared pages are mapped. */
static bool is_exposed(const struct ch3rma_window *window, const struct ch3rma_target *target,
                       uint64_t address, uint64_t bytes)
{
    const struct ch3rma_region_list *regions = &target->control->regions;
    return !window->exposure.dynamic || ch3rma_region_list_covers(regions, address, bytes) ||
           (ch3rma_region_list_is_full(regions) && ch3rma_is_tolerant(window));
}

static ch3rma_status apply(const struct ch3rma_window *window, const struct ch3rma_operation *op,
                           const struct ch3rma_view *view)
{
    struct ch3rma_operation here = *op;
    here.target.base = ch3rma_pointer((uintptr_t)op->target.base + view->shift);
    ch3rma_context.held_views++;
    const ch3rma_status status = ch3rma_op_by_loads_and_stores(window, &here);
    ch3rma_context.held_views--;
    return status;
}

ch3rma_status ch3rma_op_by_view(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                bool *done)
{
    struct ch3rma_target *target = &window->targets[op->rank];
    const struct ch3rma_span span = ch3rma_op_span(op);
    const uint64_t address = span.start;
    const uint64_t bytes = ch3rma_span_bytes(span);
    *done = false;
    if (op->past_end || !is_exposed(window, target, address, bytes))
        return CH3RMA_OK;
    uint16_t index = target->view;
    if (!ch3rma_view_covers(&ch3rma_views.each[index], address, bytes))
        index = ch3rma_view_find(ch3rma_context.heap.segment.header,
                                 ch3rma_ep_of(window, op->rank)->first_view, address, bytes);
    if (index == CH3RMA_NO_VIEW)
        return CH3RMA_OK;
    /* Accumulates keep their order across the change of route. */
    ch3rma_status status =
        ch3rma_is_atomic(op) && !ch3rma_is_flushed(target)
            ? ch3rma_flush_target(window, op->rank, CH3RMA_LEVEL_APPLIED, CH3RMA_SYNC_FLUSH)
            : CH3RMA_OK;
    struct ch3rma_view *view = &ch3rma_views.each[index];
    *done = status == CH3RMA_OK && ch3rma_view_hold(view, address, bytes);
    if (!*done)
        return status;
    status = apply(window, op, view);
    ch3rma_view_release(view);
    CH3RMA_WRITE_ONCE(target->view, index);
    ch3rma_views_enrol();
    return status;
}
