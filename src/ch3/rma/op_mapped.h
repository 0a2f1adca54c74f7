/* The route to memory that this process has mapped: the origin's CPU does all the work. */
#ifndef CH3RMA_RMA_OP_MAPPED_H
#define CH3RMA_RMA_OP_MAPPED_H

#include "ch3/rma/op.h"

/* Any checked operation; complete on return. */
ch3rma_status ch3rma_op_by_loads_and_stores(const struct ch3rma_window *window,
                                            const struct ch3rma_operation *op);

/* One word of `bytes`, which is a constant. False if the accumulate lock is taken. */
CH3RMA_INLINE bool ch3rma_update_word(const struct ch3rma_target *target,
                                      const struct ch3rma_operation *op, size_t bytes)
{
    union {
        uint64_t integer;
        double real;
    } old = {0}, operand = {0}, expected = {0};
    struct ch3rma_acc_lock *lock = &target->control->acc_lock;
    if (ch3rma_has_source(op))
        memcpy(&operand, op->source.base, bytes);
    if (op->kind == CH3RMA_COMPARE_AND_SWAP)
        memcpy(&expected, op->compare, bytes);
    if (CH3RMA_UNLIKELY(!ch3rma_acc_lock_try(lock)))
        return false;
    memcpy(&old, op->target.base, bytes);
    if (op->op == CH3RMA_OP_SUM && op->element == CH3RMA_ELEMENT_DOUBLE)
        operand.real += old.real;
    else if (op->op == CH3RMA_OP_SUM)
        operand.integer += old.integer;
    if (op->kind == CH3RMA_COMPARE_AND_SWAP ? old.integer == expected.integer
                                            : ch3rma_has_source(op))
        memcpy(op->target.base, &operand, bytes);
    ch3rma_acc_lock_release(lock);
    if (ch3rma_has_result(op))
        memcpy(op->result.base, &old, bytes);
    return true;
}

/* Whether ch3rma_update_word knows the operation: one on the bits, or the sum of one element. */
CH3RMA_INLINE bool ch3rma_is_word_op(const struct ch3rma_operation *op, size_t bytes)
{
    enum {
        WIDE = 1 << CH3RMA_ELEMENT_INT64 | 1 << CH3RMA_ELEMENT_UINT64 | 1 << CH3RMA_ELEMENT_DOUBLE,
        NARROW = 1 << CH3RMA_ELEMENT_INT32 | 1 << CH3RMA_ELEMENT_UINT32,
    };
    const uint64_t summed = bytes == sizeof(uint64_t) ? WIDE : NARROW;
    return op->bytes == bytes &&
           (op->op == CH3RMA_OP_SUM ? summed >> op->element & 1 : op->op <= CH3RMA_OP_NO_OP);
}

/* The contiguous operations that need neither a kernel nor a wait. False, having done nothing, for
 * the others. */
CH3RMA_INLINE bool ch3rma_mapped_try(const struct ch3rma_target *target,
                                     const struct ch3rma_operation *op)
{
    if (op->kind == CH3RMA_PUT)
        ch3rma_copy(op->target.base, op->source.base, op->bytes);
    else if (op->kind == CH3RMA_GET)
        ch3rma_copy(op->result.base, op->target.base, op->bytes);
    else if (CH3RMA_LIKELY(ch3rma_is_word_op(op, sizeof(uint64_t))))
        return ch3rma_update_word(target, op, sizeof(uint64_t));
    else
        return ch3rma_is_word_op(op, sizeof(uint32_t)) &&
               ch3rma_update_word(target, op, sizeof(uint32_t));
    return true;
}

#endif
