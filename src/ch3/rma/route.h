/* The one place that chooses an operation's route. */
#ifndef CH3RMA_RMA_ROUTE_H
#define CH3RMA_RMA_ROUTE_H

#include "ch3/rma/op_batch.h"
#include "ch3/rma/op_mapped.h"
#include "ch3/rma/op_view.h"

/* For a checked operation on an open target, under the host lock. */
ch3rma_status ch3rma_route(struct ch3rma_window *window, struct ch3rma_operation *op);

/* How many of the routes a copy of the inlined body has. It is a constant, and each includes those
 * before it. Only the last makes a call. */
enum ch3rma_reach { CH3RMA_REACH_MAPPED, CH3RMA_REACH_VIEW, CH3RMA_REACH_BATCH };

CH3RMA_INLINE bool ch3rma_may_route_inline(const struct ch3rma_target *target,
                                           enum ch3rma_reach reach)
{
    return CH3RMA_LIKELY(ch3rma_is_mapped(target)) ||
           (reach >= CH3RMA_REACH_VIEW && CH3RMA_READ_ONCE(target->view) != CH3RMA_NO_VIEW);
}

/* `view` is NULL, or has been entered. */
CH3RMA_INLINE bool ch3rma_route_to_memory(struct ch3rma_window *window,
                                          const struct ch3rma_target *target,
                                          const struct ch3rma_operation *op, char *memory,
                                          struct ch3rma_view *view, enum ch3rma_reach reach)
{
    if (!ch3rma_is_atomic(op) || ch3rma_burst_lets_pass(window, op))
        return ch3rma_mapped_try(target, op, memory);
    return reach == CH3RMA_REACH_BATCH && ch3rma_fits_batch(op) && ch3rma_op_is_defined(op) &&
           ch3rma_batch_add(&window->burst, &target->control->acc_lock, view, memory,
                            op->source.base,
                            (struct ch3rma_batched){(uint8_t)op->op, (uint8_t)op->element,
                                                    (uint8_t)op->bytes, (uint8_t)op->rank});
}

/* The start of the same, for a contiguous operation and without the lock. False if it has done
 * nothing, because the operation needs the rest. */
CH3RMA_INLINE bool ch3rma_route_inline(struct ch3rma_window *window,
                                       const struct ch3rma_target *target,
                                       const struct ch3rma_operation *op, enum ch3rma_reach reach)
{
    char *memory = op->target.base;
    if (reach == CH3RMA_REACH_MAPPED || CH3RMA_LIKELY(ch3rma_is_mapped(target)))
        return ch3rma_route_to_memory(window, target, op, memory, NULL, reach);
    struct ch3rma_view *view = &ch3rma_views.each[CH3RMA_READ_ONCE(target->view)];
    struct ch3rma_reader *reader = ch3rma_enter_view(window, target, view, op, &memory);
    if (reader == NULL)
        return false;
    const bool done = ch3rma_route_to_memory(window, target, op, memory, view, reach);
    ch3rma_view_leave(reader);
    return done;
}

#endif
