/* What MPI demands of an operation's types, sizes and range, and what is tolerated all the same. */
#include "ch3/rma/op.h"

#include "config/settings.h"
#include "report/violations.h"

#include <inttypes.h>
#include <unistd.h>

struct sizes {
    uint64_t source, result, target; /* in bytes; UINT64_MAX if that overflows */
};

/* ---- Elements ---- */

static bool is_between(enum ch3rma_element element, enum ch3rma_element first,
                       enum ch3rma_element last)
{
    return element >= first && element <= last;
}

static bool is_byte(enum ch3rma_element element)
{
    return element == (ch3rma_context.job.adds_bytes ? CH3RMA_ELEMENT_UINT8 : CH3RMA_ELEMENT_BYTE);
}

/* Whether a buffer of one can stand for the other's bits, whatever the operation makes of them. */
static bool differ_in_name(enum ch3rma_op op, enum ch3rma_element here, enum ch3rma_element there)
{
    if ((is_byte(here) || is_byte(there)) && (op == CH3RMA_OP_REPLACE || op == CH3RMA_OP_NO_OP))
        return true;
    return is_between(here, CH3RMA_ELEMENT_INT8, CH3RMA_ELEMENT_UINT64) &&
           is_between(there, CH3RMA_ELEMENT_INT8, CH3RMA_ELEMENT_UINT64) &&
           ch3rma_element_bytes[here] == ch3rma_element_bytes[there];
}

static enum ch3rma_element real_part_of(enum ch3rma_element element)
{
    _Static_assert(CH3RMA_ELEMENT_COMPLEX_FLOAT128 - CH3RMA_ELEMENT_COMPLEX_FLOAT ==
                       CH3RMA_ELEMENT_FLOAT128 - CH3RMA_ELEMENT_FLOAT,
                   "complex elements are in the order of the real ones");
    return is_between(element, CH3RMA_ELEMENT_COMPLEX_FLOAT, CH3RMA_ELEMENT_COMPLEX_FLOAT128)
               ? element - CH3RMA_ELEMENT_COMPLEX_FLOAT + CH3RMA_ELEMENT_FLOAT
               : element;
}

/* Stock CH3 reads the origin's bytes as the target's elements. This is where that gives what the
 * program evidently means. */
static bool have_evident_meaning(enum ch3rma_op op, enum ch3rma_element here,
                                 enum ch3rma_element there)
{
    return op == CH3RMA_OP_REPLACE || op == CH3RMA_OP_NO_OP || is_byte(here) ||
           real_part_of(here) == real_part_of(there);
}

/* Kernels need blocks of whole elements of the target's, without padding. */
static bool holds_whole_elements(const struct ch3rma_buffer *buffer, enum ch3rma_element there)
{
    const struct ch3rma_layout *layout = buffer->layout;
    const uint64_t unit = ch3rma_element_bytes[there];
    if (layout->element == CH3RMA_ELEMENT_SHORT_INT || there == CH3RMA_ELEMENT_SHORT_INT)
        return false;
    if (layout->dense)
        return buffer->count * layout->size % unit == 0;
    for (size_t k = 0; k < layout->run_count; k++)
        if (layout->runs[k].length % unit != 0)
            return false;
    return true;
}

static ch3rma_status check_element(const struct ch3rma_window *window,
                                   const struct ch3rma_operation *op,
                                   const struct ch3rma_buffer *buffer, const char *side)
{
    const enum ch3rma_element here = buffer->layout->element;
    if (here == op->element)
        return CH3RMA_OK;
    if (ch3rma_settings.checks != CH3RMA_CHECKS_STRICT &&
        holds_whole_elements(buffer, op->element) &&
        (differ_in_name(op->op, here, op->element) ||
         (have_evident_meaning(op->op, here, op->element) && ch3rma_is_tolerant(window)))) {
        ch3rma_violation_note(CH3RMA_VIOLATION_ELEMENTS);
        return CH3RMA_OK;
    }
    return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "the %s's elements are %s, but those of target %d are %s",
                       side, ch3rma_element_name(here), op->rank, ch3rma_element_name(op->element));
}

static ch3rma_status check_elements(const struct ch3rma_window *window,
                                    const struct ch3rma_operation *op)
{
    if (op->element == CH3RMA_ELEMENT_MIXED)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "the datatype for target %d is not made of one predefined type",
                           op->rank);
    if (op->kind == CH3RMA_COMPARE_AND_SWAP && !ch3rma_element_swaps(op->element))
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "%s elements cannot be compared and swapped at target %d",
                           ch3rma_element_name(op->element), op->rank);
    ch3rma_status status = CH3RMA_OK;
    if (op->source.layout != NULL && op->source.count != 0)
        status = check_element(window, op, &op->source, "origin");
    if (status == CH3RMA_OK && op->result.layout != NULL)
        status = check_element(window, op, &op->result, "result");
    if (status == CH3RMA_OK && !ch3rma_op_is_defined(op))
        status = CH3RMA_FAIL(CH3RMA_ERR_OP, "%s is not defined on the %s elements of target %d",
                             ch3rma_op_name(op->op), ch3rma_element_name(op->element), op->rank);
    return status;
}

/* ---- Sizes ---- */

/* An accumulate sees each buffer in the view in which no block splits an element. */
static uint64_t measure(const struct ch3rma_operation *op, struct ch3rma_buffer *buffer)
{
    uint64_t bytes = 0;
    if (buffer->layout == NULL)
        return 0;
    if (ch3rma_is_atomic(op))
        buffer->layout = buffer->layout->whole;
    return __builtin_mul_overflow(buffer->count, buffer->layout->size, &bytes) ? UINT64_MAX : bytes;
}

/* Stock CH3 skips a copy into no bytes, and with it a get or a put altogether. */
static void skip_empty_receiver(const struct ch3rma_window *window, struct ch3rma_operation *op,
                                struct sizes *sizes)
{
    const bool no_target = sizes->target == 0 && sizes->source != 0;
    const bool no_result = ch3rma_has_result(op) && sizes->result == 0 && sizes->target != 0;
    if (!(no_target || no_result) || !ch3rma_tolerate(window, CH3RMA_VIOLATION_EMPTY_BUFFER))
        return;
    if (no_target || !ch3rma_has_source(op)) {
        *sizes = (struct sizes){0};
    } else {
        op->kind = CH3RMA_ACCUMULATE;
        op->result.layout = NULL;
    }
}

/* As with a send and a receive, the side that takes the data may be the longer. */
static ch3rma_status check_sizes(const struct ch3rma_operation *op, struct sizes sizes)
{
    if (sizes.target == UINT64_MAX || sizes.source == UINT64_MAX || sizes.result == UINT64_MAX)
        return CH3RMA_FAIL(CH3RMA_ERR_COUNT, "the size for target %d overflows", op->rank);
    if (sizes.source > sizes.target)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "the origin gives %" PRIu64 " bytes, but target %d takes %" PRIu64,
                           sizes.source, op->rank, sizes.target);
    if (ch3rma_has_result(op) && sizes.result < sizes.target)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "target %d gives %" PRIu64 " bytes, but the origin takes %" PRIu64,
                           op->rank, sizes.target, sizes.result);
    return CH3RMA_OK;
}

static ch3rma_status check_types(const struct ch3rma_window *window, struct ch3rma_operation *op,
                                 uint64_t *target_bytes)
{
    struct sizes sizes = {measure(op, &op->source), measure(op, &op->result),
                          measure(op, &op->target)};
    skip_empty_receiver(window, op, &sizes);
    op->element = op->target.layout->element;
    op->bytes = ch3rma_has_source(op) ? sizes.source : sizes.target;
    *target_bytes = ch3rma_has_result(op) ? sizes.target : op->bytes;
    const ch3rma_status status = *target_bytes != 0 && sizes.target != 0 && ch3rma_is_atomic(op)
                                     ? check_elements(window, op)
                                     : CH3RMA_OK;
    return status != CH3RMA_OK ? status : check_sizes(op, sizes);
}

/* ---- The range ---- */

/* Created memory is the program's, and the target finds out how much of it there is. Allocated
 * memory ends with its last page, behind which lies the engine's own. */
static bool may_pass_end(const struct ch3rma_window *window, const struct ch3rma_target *target,
                         int64_t low, int64_t high)
{
    if (ch3rma_settings.checks != CH3RMA_CHECKS_LOOSE)
        return false;
    if (window->flavor == CH3RMA_FLAVOR_CREATE)
        return true;
    const uint64_t page_bytes = (uint64_t)getpagesize();
    const uint64_t limit =
        window->contiguous_end != 0
            ? ch3rma_round_up(window->contiguous_end, page_bytes) - target->address
            : ch3rma_round_up(target->size, page_bytes);
    return low >= 0 && (uint64_t)high <= limit;
}

static ch3rma_status check_range(const struct ch3rma_window *window, struct ch3rma_operation *op,
                                 uint64_t bytes)
{
    const struct ch3rma_target *target = ch3rma_target_of(window, op->rank);
    int64_t offset = 0;
    int64_t low = 0;
    int64_t high = (int64_t)op->bytes;
    if (op->displacement < 0 && !window->exposure.dynamic)
        return CH3RMA_FAIL(CH3RMA_ERR_DISP, "displacement %" PRId64 " for target %d is negative",
                           op->displacement, op->rank);
    if (__builtin_mul_overflow(op->displacement, target->unit, &offset) ||
        (!ch3rma_is_contiguous(op) &&
         !ch3rma_layout_span(op->target.layout, op->target.count, &low, &high)) ||
        __builtin_add_overflow(low, offset, &low) || __builtin_add_overflow(high, offset, &high))
        return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                           "displacement %" PRId64 " overflows the addresses of target %d",
                           op->displacement, op->rank);
    op->target.base = ch3rma_pointer(target->address + (uint64_t)offset);
    if (window->exposure.dynamic || (low >= 0 && (uint64_t)high <= target->size))
        return CH3RMA_OK;
    op->past_end = may_pass_end(window, target, low, high);
    if (op->past_end) {
        ch3rma_violation_note(CH3RMA_VIOLATION_PAST_END);
        return CH3RMA_OK;
    }
    return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                       "%" PRIu64 " bytes at displacement %" PRId64 " span bytes %" PRId64
                       " to %" PRId64 " of target %d, whose window has %" PRIu64 "%s",
                       bytes, op->displacement, low, high, op->rank, target->size,
                       ch3rma_settings.checks == CH3RMA_CHECKS_LOOSE
                           ? ""
                           : "; CH3RMA_CHECKS=loose lets this through");
}

/* ---- All together ---- */

static bool is_block(const struct ch3rma_buffer *buffer)
{
    return buffer->layout == NULL || buffer->layout->dense ||
           (buffer->count == 1 && buffer->layout->blocks == 1);
}

static void drop_layout(struct ch3rma_buffer *buffer)
{
    if (buffer->layout != NULL)
        buffer->base = ch3rma_displace(buffer->base, buffer->layout->low);
    buffer->layout = NULL;
}

ch3rma_status ch3rma_op_check(const struct ch3rma_window *window, struct ch3rma_operation *op,
                              uint64_t *target_bytes)
{
    *target_bytes = op->bytes;
    ch3rma_status status = CH3RMA_OK;
    if (!ch3rma_is_contiguous(op))
        status = check_types(window, op, target_bytes);
    else if (ch3rma_is_atomic(op))
        status = check_elements(window, op);
    if (status != CH3RMA_OK || *target_bytes == 0)
        return status;
    status = check_range(window, op, *target_bytes);
    /* The padding inside a SHORT_INT must not be written, which takes its kernel. */
    if (status == CH3RMA_OK && is_block(&op->target) && is_block(&op->source) &&
        is_block(&op->result) && op->element != CH3RMA_ELEMENT_SHORT_INT) {
        drop_layout(&op->target);
        drop_layout(&op->source);
        drop_layout(&op->result);
    }
    return status;
}
