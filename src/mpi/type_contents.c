/* Reads a type's blocks from its constructor's arguments, where its parts are builtin types.
 * Programs make such a type for every call, and having the host list its blocks would cost more
 * than moving them. */
#include "mpi/type.h"
#include "util/bytes.h"

enum { MOST_DIMENSIONS = 8 };

/* 0 for a derived type. */
static int64_t bytes_of(MPI_Datatype type)
{
    return ch3rma_is_builtin_part(type) ? ch3rma_builtin_at(type)->bytes : 0;
}

static ch3rma_status add_vector(struct ch3rma_layout *layout, const int *ints, int64_t element,
                                int64_t stride)
{
    return ch3rma_layout_fill(layout, (struct ch3rma_run){.length = (uint64_t)(ints[1] * element),
                                                          .count = (uint64_t)ints[0],
                                                          .stride = stride});
}

static ch3rma_status add_subarray(struct ch3rma_layout *layout, const int *ints, int64_t element)
{
    const int dimensions = ints[0];
    const int *sizes = ints + 1;
    const int *subsizes = sizes + dimensions;
    const int *starts = subsizes + dimensions;
    const bool c_order = starts[dimensions] == MPI_ORDER_C;
    /* From the fastest dimension to the slowest. */
    int64_t strides[MOST_DIMENSIONS + 1] = {element};
    int counts[MOST_DIMENSIONS] = {1, 1};
    int at[MOST_DIMENSIONS] = {0};
    int64_t offset = 0;
    for (int k = 0; k < dimensions; k++) {
        const int given = c_order ? dimensions - 1 - k : k;
        counts[k] = subsizes[given];
        offset += starts[given] * strides[k];
        strides[k + 1] = strides[k] * sizes[given];
    }
    const uint64_t row_bytes = (uint64_t)(counts[0] * element);
    if (dimensions <= 2)
        return ch3rma_layout_fill(
            layout, (struct ch3rma_run){offset, row_bytes, (uint64_t)counts[1], strides[1]});
    ch3rma_status status = CH3RMA_OK;
    for (int k = 1; k < dimensions && status == CH3RMA_OK;) {
        status = ch3rma_layout_add(layout, offset, row_bytes);
        for (k = 1; k < dimensions && ++at[k] == counts[k]; at[k++] = 0)
            offset -= (counts[k] - 1) * strides[k];
        offset += k < dimensions ? strides[k] : 0;
    }
    return status;
}

/* The indexed types and structs. `types` has one for each block, or is NULL. */
static ch3rma_status add_list(struct ch3rma_layout *layout, const struct ch3rma_block_list *all,
                              const MPI_Datatype *types)
{
    ch3rma_status status = ch3rma_layout_reserve(layout, all->count);
    uint8_t units[CH3RMA_MOST_BLOCKS_AT_ONCE];
    struct ch3rma_block_list part = *all;
    part.units = types != NULL ? units : NULL;
    for (size_t done = 0; done < all->count && status == CH3RMA_OK; done += part.count) {
        part.count = ch3rma_min(all->count - done, CH3RMA_MOST_BLOCKS_AT_ONCE);
        part.lengths = all->lengths + done * all->length_step;
        if (all->indices != NULL)
            part.indices = all->indices + done;
        else
            part.addresses = all->addresses + done;
        for (size_t k = 0; types != NULL && k < part.count; k++)
            units[k] = (uint8_t)bytes_of(types[done + k]);
        status = ch3rma_layout_add_list(layout, &part);
    }
    return status;
}

static bool has_builtin_parts(const struct ch3rma_type_contents *contents)
{
    for (int k = 0; k < contents->type_count; k++)
        if (bytes_of(contents->types[k]) == 0)
            return false;
    return contents->type_count > 0;
}

/* The constructors for large counts keep other numbers of integers, and so do not match. */
bool ch3rma_type_read(const struct ch3rma_type_contents *contents, struct ch3rma_layout *layout,
                      ch3rma_status *status)
{
    const int *ints = contents->ints;
    if (contents->int_count < 2 || !has_builtin_parts(contents))
        return false;
    const int64_t element = bytes_of(contents->types[0]);
    const int64_t count = ints[0];
    const MPI_Datatype *types = NULL;
    struct ch3rma_block_list list = {.count = (size_t)count,
                                     .lengths = ints + 1,
                                     .length_step = 1,
                                     .addresses = contents->addresses,
                                     .unit = (uint8_t)element};
    switch (contents->combiner) {
    case MPI_COMBINER_VECTOR:
        *status = add_vector(layout, ints, element, ints[2] * element);
        return true;
    case MPI_COMBINER_HVECTOR:
        *status = add_vector(layout, ints, element, contents->addresses[0]);
        return true;
    case MPI_COMBINER_SUBARRAY:
        if (count > MOST_DIMENSIONS || contents->int_count != 3 * count + 2)
            return false;
        *status = add_subarray(layout, ints, element);
        return true;
    case MPI_COMBINER_INDEXED:
        list.indices = ints + 1 + count;
        break;
    case MPI_COMBINER_INDEXED_BLOCK:
        list.indices = ints + 2;
        list.length_step = 0;
        break;
    case MPI_COMBINER_HINDEXED_BLOCK:
        list.length_step = 0;
        break;
    case MPI_COMBINER_STRUCT:
        types = contents->types;
        break;
    case MPI_COMBINER_HINDEXED:
        break;
    default:
        return false;
    }
    *status = add_list(layout, &list, types);
    return true;
}
