#include "ch3/rma/op_transpose.h"

enum { FEWEST_COLUMNS = 4, FEWEST_ROWS = 16 };

/* The columns touch and the rows do not overlap, so the order of the blocks cannot matter. */
static bool has_adjacent_columns(const struct ch3rma_operation *op)
{
    const struct ch3rma_layout *layout = op->target.layout;
    const struct ch3rma_run *column = layout->runs;
    return op->target.count >= FEWEST_COLUMNS && layout->run_count == 1 &&
           column->count >= FEWEST_ROWS && column->length < CH3RMA_CACHE_LINE &&
           (int64_t)column->length == layout->extent &&
           column->stride / layout->extent >= (int64_t)op->target.count &&
           op->bytes == op->target.count * layout->size;
}

static bool make_layout(int64_t extent, struct ch3rma_run blocks, struct ch3rma_layout **layout)
{
    if (ch3rma_layout_begin(CH3RMA_ELEMENT_BYTE, extent, layout) != CH3RMA_OK)
        return false;
    if (ch3rma_layout_fill(*layout, blocks) == CH3RMA_OK &&
        ch3rma_layout_finish(*layout) == CH3RMA_OK)
        return true;
    ch3rma_layout_release(*layout);
    return false;
}

bool ch3rma_op_transpose(const struct ch3rma_operation *op, struct ch3rma_operation *by_rows)
{
    if (!has_adjacent_columns(op) || ch3rma_has_source(op) == ch3rma_has_result(op))
        return false;
    const struct ch3rma_buffer *plain = ch3rma_has_source(op) ? &op->source : &op->result;
    if (!plain->layout->dense)
        return false;
    const struct ch3rma_run column = op->target.layout->runs[0];
    const uint64_t columns = op->target.count;
    const struct ch3rma_run rows = {column.offset, columns * column.length, column.count,
                                    column.stride};
    const struct ch3rma_run origin_row = {plain->layout->low, column.length, columns,
                                          (int64_t)op->target.layout->size};
    struct ch3rma_buffer target = {.base = op->target.base, .count = 1};
    struct ch3rma_buffer origin = {.base = plain->base, .count = column.count};
    if (!make_layout(0, rows, &target.layout))
        return false;
    if (!make_layout((int64_t)column.length, origin_row, &origin.layout)) {
        ch3rma_layout_release(target.layout);
        return false;
    }
    *by_rows = *op;
    by_rows->target = target;
    *(ch3rma_has_source(op) ? &by_rows->source : &by_rows->result) = origin;
    return true;
}

void ch3rma_op_transpose_release(const struct ch3rma_operation *by_rows)
{
    ch3rma_layout_release(by_rows->target.layout);
    ch3rma_layout_release((ch3rma_has_source(by_rows) ? by_rows->source : by_rows->result).layout);
}
