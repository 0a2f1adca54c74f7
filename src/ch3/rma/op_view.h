/* The route to a neighbour's own memory that it has shared: loads and stores through a view. */
#ifndef CH3RMA_RMA_OP_VIEW_H
#define CH3RMA_RMA_OP_VIEW_H

#include "ch3/rma/op.h"
#include "share/view.h"

/* Any checked operation on a neighbour; complete on return if `done`. Otherwise no view has its
 * memory, and nothing has happened. */
ch3rma_status ch3rma_op_by_view(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                bool *done);

/* For a contiguous operation, without the host lock: enters the view that the target used last, and
 * gives the address in it. NULL if the operation needs the above, or another route. */
CH3RMA_INLINE struct ch3rma_reader *
ch3rma_enter_view(const struct ch3rma_window *window, const struct ch3rma_target *target,
                  const struct ch3rma_view *view, const struct ch3rma_operation *op, char **memory)
{
    const uint64_t address = (uintptr_t)op->target.base;
    /* An accumulate must not pass one that is still in the ring. */
    if ((ch3rma_is_atomic(op) && !ch3rma_is_flushed(target)) ||
        (window->flavor == CH3RMA_FLAVOR_DYNAMIC &&
         !ch3rma_region_list_covers(&target->control->regions, address, op->bytes)))
        return NULL;
    struct ch3rma_reader *reader = ch3rma_view_enter(view, address, op->bytes);
    if (CH3RMA_LIKELY(reader != NULL))
        *memory = ch3rma_pointer(address + view->shift);
    return reader;
}

#endif
