/* An operation's steps: check, find the target, choose the route, run it. op_issue.c takes every
 * operation through them, and ch3/rma/fast_path.h inlines them for a contiguous one. */
#ifndef CH3RMA_RMA_OP_H
#define CH3RMA_RMA_OP_H

#include "ch3/rma/window.h"
#include "dreg/span.h"

static inline bool ch3rma_is_atomic(const struct ch3rma_operation *op)
{
    return op->kind >= CH3RMA_ACCUMULATE;
}

static inline bool ch3rma_has_source(const struct ch3rma_operation *op)
{
    return op->kind != CH3RMA_GET && op->op != CH3RMA_OP_NO_OP;
}

static inline bool ch3rma_has_result(const struct ch3rma_operation *op)
{
    return op->kind != CH3RMA_PUT && op->kind != CH3RMA_ACCUMULATE;
}

static inline bool ch3rma_is_contiguous(const struct ch3rma_operation *op)
{
    return op->target.layout == NULL;
}

/* The origin's side of a put or get. */
static inline const struct ch3rma_buffer *ch3rma_origin_of(const struct ch3rma_operation *op)
{
    return op->kind == CH3RMA_PUT ? &op->source : &op->result;
}

/* Over one of the operation's buffers. */
static inline void ch3rma_op_cursor(const struct ch3rma_operation *op,
                                    const struct ch3rma_buffer *buffer,
                                    struct ch3rma_cursor *cursor)
{
    if (ch3rma_is_contiguous(op))
        ch3rma_cursor_start_block(cursor, buffer->base, op->bytes);
    else
        ch3rma_cursor_start(cursor, buffer);
}

/* From the first to the last byte that a checked operation may touch at its target. */
static inline struct ch3rma_span ch3rma_op_span(const struct ch3rma_operation *op)
{
    int64_t low = 0;
    int64_t high = (int64_t)op->bytes;
    if (!ch3rma_is_contiguous(op)) /* the check has seen that this does not overflow */
        (void)ch3rma_layout_span(op->target.layout, op->target.count, &low, &high);
    return (struct ch3rma_span){(uintptr_t)op->target.base + (uint64_t)low,
                                (uintptr_t)op->target.base + (uint64_t)high};
}

/* ---- Checks ---- */

/* Whether the operation is defined on its element. */
CH3RMA_INLINE bool ch3rma_op_is_defined(const struct ch3rma_operation *op)
{
    return op->kind == CH3RMA_COMPARE_AND_SWAP || !ch3rma_is_atomic(op) ||
           ch3rma_kernels[op->op][op->element] != NULL;
}

/* Whether an epoch lets an operation start now. */
CH3RMA_INLINE bool ch3rma_target_is_open(const struct ch3rma_window *window,
                                         const struct ch3rma_target *target)
{
    const bool to_all = CH3RMA_READ_ONCE(window->open_to_all);
    const bool to_target = CH3RMA_READ_ONCE(target->open);
    return to_all | to_target; /* one branch instead of two */
}

/* Sets the operation's target base; true if its first `end` bytes, fewer than 2^63, lie within
 * the target's size. */
CH3RMA_INLINE bool ch3rma_op_locate(struct ch3rma_operation *op, const struct ch3rma_target *target,
                                    uint64_t end)
{
    int64_t offset = 0;
    if (!(CH3RMA_HOLDS(!__builtin_mul_overflow(op->displacement, (int64_t)target->unit, &offset)) &&
          CH3RMA_HOLDS(offset >= 0)))
        return false;
    op->target.base = ch3rma_pointer(target->address + (uint64_t)offset);
    return (uint64_t)offset + end <= target->size;
}

/* The usual case of the checks of epoch and range, for a contiguous operation that has some bytes;
 * needs no lock. False if it cannot start now, or may be wrong. */
CH3RMA_INLINE bool ch3rma_op_is_ready(const struct ch3rma_window *window,
                                      const struct ch3rma_target *target,
                                      struct ch3rma_operation *op)
{
    return CH3RMA_HOLDS(ch3rma_target_is_open(window, target)) &&
           CH3RMA_HOLDS(ch3rma_op_locate(op, target, op->bytes)) &&
           (op->request == NULL || CH3RMA_HOLDS(ch3rma_in_passive_epoch(window)));
}

/* Checks the types, the sizes and the range (op_check.c), and sets `bytes`, `element` and the
 * target's base. `target_bytes` may be more than `bytes`. An operation whose buffers turn out to be
 * blocks becomes contiguous. */
ch3rma_status ch3rma_op_check(const struct ch3rma_window *window, struct ch3rma_operation *op,
                              uint64_t *target_bytes);

/* ---- Counting ---- */

CH3RMA_INLINE void ch3rma_count_op(const struct ch3rma_window *window,
                                   const struct ch3rma_operation *op)
{
    struct ch3rma_tally *tally = window->tally;
    if (CH3RMA_UNLIKELY(tally != NULL)) {
        ch3rma_tally_add(&tally->operations[op->kind], 1, ch3rma_context.job.threaded);
        ch3rma_tally_add(&tally->bytes[op->kind], op->bytes, ch3rma_context.job.threaded);
    }
}

CH3RMA_INLINE void ch3rma_count_route(const struct ch3rma_window *window, enum ch3rma_route route,
                                      uint64_t operations)
{
    if (CH3RMA_UNLIKELY(window->tally != NULL))
        ch3rma_tally_add(&window->tally->routed[route], operations, ch3rma_context.job.threaded);
}

#endif
