/* Accumulates by the NIC's atomics, which leave the target's CPU alone.
 *
 * These do not exclude a CPU's updates, so an element must get all its accumulates one way. In a
 * window that uses them, every aligned 64-bit integer gets all by the target's NIC: from any rank,
 * by any operation, and however many the call has. No other element gets any. The hints only tell
 * where that is fast. */
#ifndef CH3RMA_RMA_OP_NIC_H
#define CH3RMA_RMA_OP_NIC_H

#include "ch3/rma/op.h"

/* Whether this rank would have a window that spans nodes use them. */
bool ch3rma_nic_atomics_suit(const struct ch3rma_promise *promise);

static inline bool ch3rma_is_on_words(const struct ch3rma_operation *op)
{
    return ch3rma_is_atomic(op) &&
           (op->element == CH3RMA_ELEMENT_INT64 || op->element == CH3RMA_ELEMENT_UINT64);
}

/* For a checked operation: sets its `by_nic`, and holds it to its window's promise. */
ch3rma_status ch3rma_nic_check(const struct ch3rma_window *window, struct ch3rma_operation *op,
                               uint64_t target_bytes);

/* Whether a hint would have let one atomic of the NIC's do it. */
bool ch3rma_nic_could_do(const struct ch3rma_window *window, const struct ch3rma_operation *op);

/* The others take an operation on one word. This tells whether the NIC can reach that. */
bool ch3rma_nic_reaches(const struct ch3rma_window *window, const struct ch3rma_operation *op);

/* With the lock of an endpoint that leads to the target's NIC. */
ch3rma_status ch3rma_op_by_nic(const struct ch3rma_window *window,
                               const struct ch3rma_operation *op, struct ch3rma_ep *ep);

/* To a rank of this node, this one included. A flush would not look at that connection, so the
 * operation is complete on return. */
ch3rma_status ch3rma_op_by_nic_on_node(const struct ch3rma_window *window,
                                       const struct ch3rma_operation *op);

#endif
