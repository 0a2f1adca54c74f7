#include "pmpi/type_blocks.h"

#include <mpi.h>
#include <stdlib.h>

static ch3rma_status add_item(struct ch3rma_layout *layout, const struct ch3rma_layout *part,
                              int64_t offset)
{
    ch3rma_status status = CH3RMA_OK;
    for (const struct ch3rma_run *run = part->runs; run < part->runs + part->run_count; run++)
        for (uint64_t k = 0; k < run->count && status == CH3RMA_OK; k++)
            status = ch3rma_layout_add(layout, offset + run->offset + (int64_t)k * run->stride,
                                       run->length);
    return status;
}

static ch3rma_status add_items(struct ch3rma_layout *layout, const struct ch3rma_layout *part,
                               int64_t offset, int64_t count)
{
    if (part->dense)
        return ch3rma_layout_add(layout, offset + part->low, (uint64_t)count * part->size);
    ch3rma_status status = CH3RMA_OK;
    for (int64_t k = 0; k < count && status == CH3RMA_OK; k++)
        status = add_item(layout, part, offset + k * part->extent);
    return status;
}

static ch3rma_status add_vector(struct ch3rma_layout *layout, const struct ch3rma_layout *part,
                                int64_t count, int64_t length, int64_t stride)
{
    if (part->dense || (length == 1 && part->blocks == 1))
        return ch3rma_layout_fill(
            layout,
            (struct ch3rma_run){part->low, (uint64_t)length * part->size, (uint64_t)count, stride});
    ch3rma_status status = CH3RMA_OK;
    for (int64_t k = 0; k < count && status == CH3RMA_OK; k++)
        status = add_items(layout, part, k * stride, length);
    return status;
}

/* The indexed types and structs. */
static ch3rma_status add_list(struct ch3rma_layout *layout, int combiner, const int64_t *numbers,
                              struct ch3rma_layout *const *parts)
{
    const bool one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    const bool in_items =
        combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    const int64_t *lengths = numbers + 1;
    const int64_t *places = lengths + (one_length ? 1 : numbers[0]);
    ch3rma_status status = CH3RMA_OK;
    for (int64_t k = 0; k < numbers[0] && status == CH3RMA_OK; k++) {
        const struct ch3rma_layout *part = parts[combiner == MPI_COMBINER_STRUCT ? k : 0];
        status = add_items(layout, part, places[k] * (in_items ? part->extent : 1),
                           lengths[one_length ? 0 : k]);
    }
    return status;
}

/* ---- Subarrays and distributed arrays ---- */

/* Of `size` indices, `length` are taken every `period`, from `first` up to `end`. */
struct dimension {
    int64_t size, first, length, period, end;
    int64_t stride; /* in bytes */
};

/* The dimensions go from the fastest to `top`. */
static ch3rma_status add_grid(struct ch3rma_layout *layout, const struct ch3rma_layout *part,
                              const struct dimension *dimensions, int64_t top, int64_t offset)
{
    const struct dimension *own = &dimensions[top];
    ch3rma_status status = CH3RMA_OK;
    for (int64_t at = own->first; at < own->end && status == CH3RMA_OK; at += own->period) {
        const int64_t length = own->length < own->end - at ? own->length : own->end - at;
        if (top == 0)
            status = add_items(layout, part, offset + at * own->stride, length);
        for (int64_t k = at; top != 0 && k < at + length && status == CH3RMA_OK; k++)
            status = add_grid(layout, part, dimensions, top - 1, offset + k * own->stride);
    }
    return status;
}

/* `arrays` are the sizes, the subsizes and the starts. */
static struct dimension subarray_dimension(const int64_t *arrays, int64_t count, int64_t k)
{
    const int64_t length = arrays[count + k];
    const int64_t first = arrays[2 * count + k];
    return (struct dimension){arrays[k], first, length, length, first + length, 0};
}

/* `arrays` are the sizes, the distributions, their arguments and the sizes of the grid of
 * processes, which is in C's order whatever the array's. */
static struct dimension darray_dimension(const int64_t *arrays, int64_t count, int64_t k,
                                         int64_t rank)
{
    const int64_t size = arrays[k];
    const int64_t distribution = arrays[count + k];
    const int64_t *processes = arrays + 3 * count;
    int64_t length = arrays[2 * count + k];
    if (distribution == MPI_DISTRIBUTE_NONE)
        return (struct dimension){size, 0, size, size, size, 0};
    if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / processes[k] + 1;
    for (int64_t later = k + 1; later < count; later++)
        rank /= processes[later];
    const int64_t first = rank % processes[k] * length;
    return (struct dimension){size, first, length, length * processes[k], size, 0};
}

static ch3rma_status add_array(struct ch3rma_layout *layout, const struct ch3rma_layout *part,
                               bool distributed, const int64_t *numbers)
{
    const int64_t count = numbers[distributed ? 2 : 0];
    const int64_t *arrays = numbers + (distributed ? 3 : 1);
    const bool c_order = arrays[(distributed ? 4 : 3) * count] == MPI_ORDER_C;
    struct dimension *dimensions = calloc((size_t)count, sizeof *dimensions);
    if (dimensions == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a datatype's dimensions");
    int64_t stride = part->extent;
    for (int64_t k = 0; k < count; k++) {
        const int64_t given = c_order ? count - 1 - k : k;
        dimensions[k] = distributed ? darray_dimension(arrays, count, given, numbers[1])
                                    : subarray_dimension(arrays, count, given);
        dimensions[k].stride = stride;
        stride *= dimensions[k].size;
    }
    const ch3rma_status status = add_grid(layout, part, dimensions, count - 1, 0);
    free(dimensions);
    return status;
}

ch3rma_status ch3rma_add_constructed(struct ch3rma_layout *layout, int combiner,
                                     const int64_t *numbers, struct ch3rma_layout *const *parts)
{
    const struct ch3rma_layout *part = parts[0];
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return part->run_count == 1 ? ch3rma_layout_fill(layout, part->runs[0])
                                    : add_item(layout, part, 0);
    case MPI_COMBINER_CONTIGUOUS:
        return add_vector(layout, part, numbers[0], 1, part->extent);
    case MPI_COMBINER_VECTOR:
        return add_vector(layout, part, numbers[0], numbers[1], numbers[2] * part->extent);
    case MPI_COMBINER_HVECTOR:
        return add_vector(layout, part, numbers[0], numbers[1], numbers[2]);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return add_list(layout, combiner, numbers, parts);
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        return add_array(layout, part, combiner == MPI_COMBINER_DARRAY, numbers);
    default:
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "a datatype has the unknown combiner %d", combiner);
    }
}
