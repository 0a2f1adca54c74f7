/* The one place that chooses an operation's route. */
#ifndef CH3RMA_RMA_ROUTE_H
#define CH3RMA_RMA_ROUTE_H

#include "ch3/rma/op_batch.h"
#include "ch3/rma/op_mapped.h"
#include "ch3/rma/op_view.h"

/* For a checked operation on an open target, under the host lock. */
ch3rma_status ch3rma_route(struct ch3rma_window *window, struct ch3rma_operation *op);

CH3RMA_INLINE bool ch3rma_may_route_inline(const struct ch3rma_target *target)
{
    return CH3RMA_LIKELY(ch3rma_is_mapped(target)) ||
           CH3RMA_READ_ONCE(target->view) != CH3RMA_NO_VIEW;
}

/* `view` is NULL, or has been entered. The body that knows its size must make no call, so it leaves
 * the batch to the other. */
CH3RMA_INLINE bool ch3rma_route_to_memory(struct ch3rma_window *window,
                                          const struct ch3rma_target *target,
                                          const struct ch3rma_operation *op, char *memory,
                                          struct ch3rma_view *view)
{
    if (!ch3rma_is_atomic(op) || ch3rma_burst_lets_pass(window, op))
        return ch3rma_mapped_try(target, op, memory);
    return !__builtin_constant_p(op->bytes) && ch3rma_fits_batch(op) && ch3rma_op_is_defined(op) &&
           ch3rma_batch_add((struct ch3rma_batched){memory, &target->control->acc_lock, view,
                                                    &window->burst, (uint8_t)op->op,
                                                    (uint8_t)op->element, (uint8_t)op->bytes},
                            op->rank, op->source.base);
}

/* The start of the same, for a contiguous operation and without the lock. False if it has done
 * nothing, because the operation needs the rest. */
CH3RMA_INLINE bool ch3rma_route_inline(struct ch3rma_window *window,
                                       const struct ch3rma_target *target,
                                       const struct ch3rma_operation *op)
{
    char *memory = op->target.base;
    if (CH3RMA_LIKELY(ch3rma_is_mapped(target)))
        return ch3rma_route_to_memory(window, target, op, memory, NULL);
    struct ch3rma_view *view = &ch3rma_views.each[CH3RMA_READ_ONCE(target->view)];
    struct ch3rma_reader *reader = ch3rma_enter_view(window, target, view, op, &memory);
    if (reader == NULL)
        return false;
    const bool done = ch3rma_route_to_memory(window, target, op, memory, view);
    ch3rma_view_leave(reader);
    return done;
}

#endif
