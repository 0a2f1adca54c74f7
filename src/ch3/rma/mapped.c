/* The route to memory that this process has mapped: the origin's CPU does all the work. */
#include "ch3/rma/transfer.h"

#include <inttypes.h>

static ch3rma_status check_attached(const struct ch3rma_window *window,
                                    const struct ch3rma_transfer *transfer)
{
    struct ch3rma_cursor cursor;
    struct ch3rma_run run;
    ch3rma_cursor_start(&cursor, &transfer->target);
    while (ch3rma_cursor_next(&cursor, UINT64_MAX, &run)) {
        const uint64_t address = (uintptr_t)cursor.base + (uint64_t)run.offset;
        if (!ch3rma_exposure_covers(&window->exposure, address, run.length,
                                    (struct ch3rma_stride){run.count, run.stride}))
            return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                               "%" PRIu64 " bytes at address %#" PRIx64
                               " are not attached at target %d",
                               run.length * run.count, address, transfer->rank);
    }
    return CH3RMA_OK;
}

static void copy(const struct ch3rma_buffer *to, const struct ch3rma_buffer *from, uint64_t bytes)
{
    if (to->layout->dense && from->layout->dense) {
        ch3rma_copy(ch3rma_first_byte(to), ch3rma_first_byte(from), bytes);
        return;
    }
    struct ch3rma_cursor writer;
    struct ch3rma_cursor reader;
    ch3rma_cursor_start(&writer, to);
    ch3rma_cursor_start(&reader, from);
    ch3rma_cursor_transfer(&writer, &reader, bytes, ch3rma_copy_blocks);
}

static ch3rma_status accumulate(const struct ch3rma_window *window,
                                const struct ch3rma_transfer *transfer)
{
    struct ch3rma_control *control = window->targets[transfer->rank].control;
    const enum ch3rma_element element = transfer->target.layout->element;
    const uint64_t chunk = ch3rma_chunk_for(window, element, transfer->bytes);
    struct ch3rma_cursor updated;
    struct ch3rma_cursor fetched;
    struct ch3rma_cursor source;
    struct ch3rma_cursor result;
    if (transfer->source.layout != NULL) {
        ch3rma_cursor_start(&updated, &transfer->target);
        ch3rma_cursor_start(&source, &transfer->source);
    }
    if (transfer->result.layout != NULL) {
        ch3rma_cursor_start(&fetched, &transfer->target);
        ch3rma_cursor_start(&result, &transfer->result);
    }
    for (uint64_t done = 0; done < transfer->bytes; done += chunk) {
        const uint64_t bytes = ch3rma_min(chunk, transfer->bytes - done);
        const ch3rma_status status = ch3rma_guard_take(control);
        if (status != CH3RMA_OK)
            return status;
        if (transfer->result.layout != NULL)
            ch3rma_cursor_transfer(&result, &fetched, bytes,
                                   ch3rma_kernels[CH3RMA_OP_REPLACE][element]);
        if (transfer->source.layout != NULL)
            ch3rma_cursor_transfer(&updated, &source, bytes, ch3rma_kernels[transfer->op][element]);
        ch3rma_guard_release(control);
    }
    return CH3RMA_OK;
}

static ch3rma_status compare_and_swap(struct ch3rma_control *control,
                                      const struct ch3rma_transfer *transfer)
{
    const ch3rma_status status = ch3rma_guard_take(control);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_compare_and_swap(transfer->target.base, transfer->source.base, transfer->compare,
                            transfer->result.base, transfer->bytes);
    ch3rma_guard_release(control);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_apply_mapped(struct ch3rma_window *window,
                                  const struct ch3rma_transfer *transfer)
{
    const ch3rma_status status =
        window->exposure.dynamic ? check_attached(window, transfer) : CH3RMA_OK;
    if (status != CH3RMA_OK)
        return status;
    ch3rma_count_route(window, CH3RMA_ROUTE_MAPPED);
    switch (transfer->kind) {
    case CH3RMA_PUT:
        copy(&transfer->target, &transfer->source, transfer->bytes);
        return CH3RMA_OK;
    case CH3RMA_GET:
        copy(&transfer->result, &transfer->target, transfer->bytes);
        return CH3RMA_OK;
    case CH3RMA_COMPARE_AND_SWAP:
        return compare_and_swap(window->targets[transfer->rank].control, transfer);
    default:
        return accumulate(window, transfer);
    }
}
