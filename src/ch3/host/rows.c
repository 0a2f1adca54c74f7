/* Reads the rows of a patch from its constructor's arguments. Global Arrays makes such a type for
 * every call, and having the host list its blocks would cost as much as moving them. */
#include "ch3/host/datatype.h"

/* In the order of MPI_Type_get_contents. */
union arguments {
    struct {
        int count, length, stride;
    } vector;
    struct {
        int dimensions, sizes[2], subsizes[2], starts[2], order;
    } subarray;
    int all[8];
};

static struct ch3rma_run rows_of_vector(const union arguments *arguments, int64_t size)
{
    const int64_t length = size / arguments->vector.count;
    const int64_t element = length / arguments->vector.length;
    return (struct ch3rma_run){.length = (uint64_t)length,
                               .count = (uint64_t)arguments->vector.count,
                               .stride = arguments->vector.stride * element};
}

static struct ch3rma_run rows_of_subarray(const union arguments *arguments, int64_t size)
{
    const int outer = arguments->subarray.order == MPI_ORDER_C ? 0 : 1;
    const int inner = 1 - outer;
    const int64_t length = size / arguments->subarray.subsizes[outer];
    const int64_t element = length / arguments->subarray.subsizes[inner];
    const int64_t stride = arguments->subarray.sizes[inner] * element;
    return (struct ch3rma_run){.offset = arguments->subarray.starts[outer] * stride +
                                         arguments->subarray.starts[inner] * element,
                               .length = (uint64_t)length,
                               .count = (uint64_t)arguments->subarray.subsizes[outer],
                               .stride = stride};
}

/* The large-count constructors keep fewer integers, and so do not match. */
static bool was_made_by(const host_datatype *type, int combiner, size_t argument_bytes)
{
    return type->contents && type->contents->combiner == combiner &&
           (size_t)type->contents->nr_ints * sizeof(int) == argument_bytes;
}

bool ch3rma_datatype_rows(const host_datatype *type, struct ch3rma_run *rows)
{
    union arguments arguments = {0};
    const bool vector = was_made_by(type, MPI_COMBINER_VECTOR, sizeof arguments.vector);
    if (!vector && !was_made_by(type, MPI_COMBINER_SUBARRAY, sizeof arguments.subarray))
        return false;
    if (!host_is_builtin(host_type_arguments(type->contents, arguments.all)))
        return false;
    if (!vector && arguments.subarray.dimensions != 2)
        return false;
    *rows =
        vector ? rows_of_vector(&arguments, type->size) : rows_of_subarray(&arguments, type->size);
    return true;
}
