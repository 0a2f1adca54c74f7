/* What MPI demands of an operation's types, sizes and range. */
#include "ch3/rma/transfer.h"

#include <inttypes.h>

static struct ch3rma_buffer view_of(const struct ch3rma_buffer *buffer, enum ch3rma_kind kind)
{
    struct ch3rma_buffer view = *buffer;
    if (view.layout != NULL && ch3rma_is_atomic(kind))
        view.layout = view.layout->whole;
    return view;
}

/* UINT64_MAX if it overflows. */
static uint64_t bytes_of(const struct ch3rma_buffer *buffer)
{
    uint64_t bytes = 0;
    if (buffer->layout != NULL &&
        __builtin_mul_overflow(buffer->count, buffer->layout->size, &bytes))
        return UINT64_MAX;
    return bytes;
}

static ch3rma_status check_element(const struct ch3rma_transfer *transfer,
                                   const struct ch3rma_buffer *buffer, const char *side)
{
    const enum ch3rma_element element = transfer->target.layout->element;
    if (buffer->layout == NULL || buffer->layout->element == element)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "the %s's elements are %s, but those of target %d are %s",
                       side, ch3rma_element_name(buffer->layout->element), transfer->rank,
                       ch3rma_element_name(element));
}

static ch3rma_status check_elements(const struct ch3rma_transfer *transfer)
{
    const enum ch3rma_element element = transfer->target.layout->element;
    if (element == CH3RMA_ELEMENT_MIXED)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "the datatype for target %d is not made of one predefined type",
                           transfer->rank);
    if (transfer->kind == CH3RMA_COMPARE_AND_SWAP && !ch3rma_element_swaps(element))
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "%s elements cannot be compared and swapped at target %d",
                           ch3rma_element_name(element), transfer->rank);
    ch3rma_status status = check_element(transfer, &transfer->source, "origin");
    if (status == CH3RMA_OK)
        status = check_element(transfer, &transfer->result, "result");
    if (status == CH3RMA_OK && ch3rma_kernels[transfer->op][element] == NULL)
        status =
            CH3RMA_FAIL(CH3RMA_ERR_OP, "%s is not defined on the %s elements of target %d",
                        ch3rma_op_name(transfer->op), ch3rma_element_name(element), transfer->rank);
    return status;
}

/* As with a send and a receive, the side that takes the data may be the longer. */
static ch3rma_status check_sizes(const struct ch3rma_transfer *transfer)
{
    const uint64_t target = bytes_of(&transfer->target);
    const uint64_t source = bytes_of(&transfer->source);
    const uint64_t result = bytes_of(&transfer->result);
    const bool fetches = transfer->result.layout != NULL;
    if (target == UINT64_MAX || source == UINT64_MAX || result == UINT64_MAX)
        return CH3RMA_FAIL(CH3RMA_ERR_COUNT, "the size for target %d overflows", transfer->rank);
    if (transfer->source.layout != NULL && (source > target || (fetches && source != target)))
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "the origin gives %" PRIu64 " bytes, but target %d takes %" PRIu64,
                           source, transfer->rank, target);
    if (fetches && result < target)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                           "target %d gives %" PRIu64 " bytes, but the origin takes %" PRIu64,
                           transfer->rank, target, result);
    return CH3RMA_OK;
}

static ch3rma_status check_range(const struct ch3rma_window *window, int64_t displacement,
                                 struct ch3rma_transfer *transfer)
{
    const struct ch3rma_target *target = &window->targets[transfer->rank];
    int64_t offset = 0;
    int64_t low = 0;
    int64_t high = 0;
    if (__builtin_mul_overflow(displacement, target->unit, &offset) ||
        !ch3rma_layout_span(transfer->target.layout, transfer->target.count, &low, &high) ||
        __builtin_add_overflow(low, offset, &low) || __builtin_add_overflow(high, offset, &high))
        return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                           "displacement %" PRId64 " overflows the addresses of target %d",
                           displacement, transfer->rank);
    if (!window->exposure.dynamic && (low < 0 || (uint64_t)high > target->size))
        return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                           "%" PRIu64 " bytes at displacement %" PRId64 " span bytes %" PRId64
                           " to %" PRId64 " of target %d, whose window has %" PRIu64,
                           transfer->bytes, displacement, low, high, transfer->rank, target->size);
    transfer->target.base = ch3rma_pointer(target->address + (uint64_t)offset);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_check_operation(const struct ch3rma_window *window,
                                     const struct ch3rma_operation *operation,
                                     struct ch3rma_transfer *transfer)
{
    const enum ch3rma_kind kind = operation->kind;
    *transfer = (struct ch3rma_transfer){.kind = kind,
                                         .op = operation->op,
                                         .rank = operation->rank,
                                         .source = view_of(&operation->source, kind),
                                         .result = view_of(&operation->result, kind),
                                         .target = view_of(&operation->target, kind),
                                         .compare = operation->compare};
    if (transfer->op == CH3RMA_OP_NO_OP)
        transfer->source.layout = NULL;
    transfer->bytes =
        bytes_of(transfer->result.layout != NULL ? &transfer->target : &transfer->source);
    ch3rma_status status = CH3RMA_OK;
    if (transfer->bytes != 0 && bytes_of(&transfer->target) != 0 && ch3rma_is_atomic(kind))
        status = check_elements(transfer);
    if (status == CH3RMA_OK)
        status = check_sizes(transfer);
    if (status != CH3RMA_OK || transfer->bytes == 0)
        return status;
    return check_range(window, operation->displacement, transfer);
}
