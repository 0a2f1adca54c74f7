#include "ch3/rma/op_mapped.h"

#include "share/share.h"
#include "winlist/regions.h"

#include <inttypes.h>

ch3rma_status ch3rma_check_own_memory(const struct ch3rma_window *window,
                                      const struct ch3rma_operation *op)
{
    struct ch3rma_cursor cursor;
    struct ch3rma_run run;
    ch3rma_op_cursor(op, &op->target, &cursor);
    while (ch3rma_cursor_next(&cursor, UINT64_MAX, &run)) {
        const uint64_t address = (uintptr_t)cursor.base + (uint64_t)run.offset;
        const struct ch3rma_stride blocks = {run.count, run.stride};
        if (ch3rma_exposure_covers(&window->exposure, address, run.length, blocks) ||
            (ch3rma_probe_between_moves(address, run.length, blocks, ch3rma_has_source(op)) &&
             (op->past_end || ch3rma_tolerate(window, CH3RMA_VIOLATION_UNATTACHED))))
            continue;
        return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                           "%" PRIu64 " bytes at address %#" PRIx64
                           " are not attached at target %d",
                           run.length * run.count, address, op->rank);
    }
    return CH3RMA_OK;
}

static void copy(const struct ch3rma_buffer *to, const struct ch3rma_buffer *from, uint64_t bytes)
{
    struct ch3rma_cursor writer;
    struct ch3rma_cursor reader;
    ch3rma_cursor_start(&writer, to);
    ch3rma_cursor_start(&reader, from);
    ch3rma_cursor_transfer(&writer, &reader, bytes, ch3rma_copy_blocks);
}

/* Where an accumulate has got to in each of its buffers. */
struct progress {
    struct ch3rma_cursor updated, fetched, source, result;
};

/* Under the accumulate lock. */
static void update_chunk(const struct ch3rma_operation *op, struct progress *at, uint64_t done,
                         uint64_t bytes)
{
    ch3rma_kernel *kernel = ch3rma_kernels[op->op][op->element];
    if (!ch3rma_is_contiguous(op)) {
        if (ch3rma_has_result(op))
            ch3rma_cursor_transfer(&at->result, &at->fetched, bytes,
                                   ch3rma_kernels[CH3RMA_OP_REPLACE][op->element]);
        if (ch3rma_has_source(op))
            ch3rma_cursor_transfer(&at->updated, &at->source, bytes, kernel);
    } else if (op->kind == CH3RMA_COMPARE_AND_SWAP) {
        ch3rma_compare_and_swap(op->target.base, op->source.base, op->compare, op->result.base,
                                bytes);
    } else if (bytes == ch3rma_element_bytes[op->element]) {
        /* By way of a copy, since programs give MPI_Fetch_and_op one buffer for both. */
        uint64_t old[4];
        ch3rma_copy(old, op->target.base + done, bytes);
        if (ch3rma_has_source(op))
            ch3rma_single_kernels[op->op][op->element](op->target.base + done,
                                                       op->source.base + done);
        if (ch3rma_has_result(op))
            ch3rma_copy(op->result.base + done, old, bytes);
    } else {
        if (ch3rma_has_result(op))
            memmove(op->result.base + done, op->target.base + done, bytes);
        if (ch3rma_has_source(op))
            kernel(op->target.base + done, 0, op->source.base + done, 0, bytes, 1);
    }
}

static ch3rma_status accumulate(const struct ch3rma_window *window,
                                const struct ch3rma_operation *op)
{
    struct ch3rma_acc_lock *lock = &window->targets[op->rank].control->acc_lock;
    const uint64_t unit = ch3rma_element_bytes[op->element];
    const uint64_t chunk = op->bytes <= window->accumulate_chunk
                               ? op->bytes
                               : (window->accumulate_chunk + unit - 1) / unit * unit;
    struct progress at;
    if (op->source.layout != NULL) {
        ch3rma_cursor_start(&at.updated, &op->target);
        ch3rma_cursor_start(&at.source, &op->source);
    }
    if (op->result.layout != NULL) {
        ch3rma_cursor_start(&at.fetched, &op->target);
        ch3rma_cursor_start(&at.result, &op->result);
    }
    for (uint64_t done = 0; done < op->bytes; done += chunk) {
        const ch3rma_status status = ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_OPERATION);
        if (status != CH3RMA_OK)
            return status;
        update_chunk(op, &at, done, ch3rma_min(chunk, op->bytes - done));
        ch3rma_acc_lock_release(lock);
    }
    return CH3RMA_OK;
}

ch3rma_status ch3rma_op_by_loads_and_stores(const struct ch3rma_window *window,
                                            const struct ch3rma_operation *op)
{
    if (ch3rma_is_contiguous(op) &&
        ch3rma_mapped_try(&window->targets[op->rank], op, op->target.base))
        return CH3RMA_OK;
    if (ch3rma_is_atomic(op))
        return accumulate(window, op);
    if (op->kind == CH3RMA_PUT)
        copy(&op->target, &op->source, op->bytes);
    else
        copy(&op->result, &op->target, op->bytes);
    return CH3RMA_OK;
}
