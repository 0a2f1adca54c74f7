/* The route to memory that this process has mapped: the origin's CPU does all the work. */
#ifndef CH3RMA_RMA_OP_MAPPED_H
#define CH3RMA_RMA_OP_MAPPED_H

#include "ch3/rma/op.h"

/* For this rank's own memory, where its bounds are not known yet: checks it as its agent would. */
ch3rma_status ch3rma_check_own_memory(const struct ch3rma_window *window,
                                      const struct ch3rma_operation *op);

/* Any checked operation; complete on return. */
ch3rma_status ch3rma_op_by_loads_and_stores(const struct ch3rma_window *window,
                                            const struct ch3rma_operation *op);

CH3RMA_INLINE uint64_t ch3rma_load_word(const void *from, size_t bytes)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    memcpy(bytes == sizeof wide ? (void *)&wide : &narrow, from, bytes);
    return wide | narrow;
}

CH3RMA_INLINE void ch3rma_store_word(void *to, uint64_t wide, size_t bytes)
{
    const uint32_t narrow = (uint32_t)wide;
    memcpy(to, bytes == sizeof wide ? (const void *)&wide : &narrow, bytes);
}

CH3RMA_INLINE uint64_t ch3rma_add_doubles(uint64_t a, uint64_t b)
{
    union word {
        uint64_t bits;
        double real;
    };
    return (union word){.real = (union word){a}.real + (union word){b}.real}.bits;
}

/* One word of `bytes`, which is a constant. False if the accumulate lock is taken. */
CH3RMA_INLINE bool ch3rma_update_word(const struct ch3rma_target *target,
                                      const struct ch3rma_operation *op, char *memory, size_t bytes)
{
    struct ch3rma_acc_lock *lock = &target->control->acc_lock;
    if (op->kind == CH3RMA_GET_ACCUMULATE && !ch3rma_has_source(op)) {
        uint64_t word = 0;
        if (CH3RMA_UNDER_TSAN || (uintptr_t)memory % bytes != 0 ||
            !ch3rma_acc_lock_read_word(lock, memory, bytes, &word))
            return false;
        ch3rma_store_word(op->result.base, word, bytes);
        return true;
    }
    ch3rma_prefetch_for_write(memory); /* or its miss would wait for the lock's */
    if (!CH3RMA_HOLDS(ch3rma_acc_lock_try_for_word(lock)))
        return false;
    const uint64_t old = ch3rma_load_word(memory, bytes);
    if (op->kind != CH3RMA_COMPARE_AND_SWAP || old == ch3rma_load_word(op->compare, bytes)) {
        uint64_t word = ch3rma_load_word(op->source.base, bytes);
        if (CH3RMA_LIKELY(op->op == CH3RMA_OP_SUM))
            word =
                op->element == CH3RMA_ELEMENT_DOUBLE ? ch3rma_add_doubles(old, word) : old + word;
        ch3rma_store_word(memory, word, bytes);
    }
    ch3rma_acc_lock_release_after_word(lock);
    if (ch3rma_has_result(op))
        ch3rma_store_word(op->result.base, old, bytes);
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
           (CH3RMA_LIKELY(op->op == CH3RMA_OP_SUM) ? summed >> op->element & 1
                                                   : op->op <= CH3RMA_OP_NO_OP);
}

/* The contiguous operations that need neither a kernel nor a wait. False, having done nothing, for
 * the others. */
CH3RMA_INLINE bool ch3rma_mapped_try(const struct ch3rma_target *target,
                                     const struct ch3rma_operation *op, char *memory)
{
    if (op->kind == CH3RMA_PUT)
        ch3rma_copy(memory, op->source.base, op->bytes);
    else if (op->kind == CH3RMA_GET)
        ch3rma_copy(op->result.base, memory, op->bytes);
    else if (CH3RMA_LIKELY(ch3rma_is_word_op(op, sizeof(uint64_t))))
        return ch3rma_update_word(target, op, memory, sizeof(uint64_t));
    else
        return ch3rma_is_word_op(op, sizeof(uint32_t)) &&
               ch3rma_update_word(target, op, memory, sizeof(uint32_t));
    return true;
}

#endif
