/* The one place that chooses an operation's route. */
#ifndef CH3RMA_RMA_ROUTE_H
#define CH3RMA_RMA_ROUTE_H

#include "ch3/rma/op_mapped.h"

/* For a checked operation on an open target, under the host lock. */
ch3rma_status ch3rma_route(struct ch3rma_window *window, const struct ch3rma_operation *op);

/* The start of the same, for a contiguous operation and without the lock. False if it has done
 * nothing, because the operation needs the rest. */
CH3RMA_INLINE bool ch3rma_route_inline(struct ch3rma_window *window,
                                       const struct ch3rma_target *target,
                                       const struct ch3rma_operation *op)
{
    if (CH3RMA_UNLIKELY(!ch3rma_is_mapped(target) || !ch3rma_mapped_try(target, op)))
        return false;
    ch3rma_count_route(window, CH3RMA_ROUTE_MAPPED, 1);
    return true;
}

#endif
