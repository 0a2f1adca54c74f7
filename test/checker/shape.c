#include "shape.h"

#include "draw.h"
#include "failure.h"

#include <stdlib.h>

enum { MOST_BLOCKS = 10000 };

static void make_blocks(struct shape *shape, int blocks)
{
    shape->blocks = blocks;
    shape->offsets = keep(2 * sizeof(int) * blocks);
    shape->lengths = shape->offsets + blocks;
}

static struct shape *measure(struct shape *shape)
{
    int lowest = 0;
    int end = 0;
    for (int i = 0; i < shape->blocks; i++) {
        if (shape->offsets[i] < lowest)
            lowest = shape->offsets[i];
        if (shape->offsets[i] + shape->lengths[i] > end)
            end = shape->offsets[i] + shape->lengths[i];
    }
    shape->before = -lowest * shape->element->bytes;
    shape->span = (end - lowest + (shape->repeats - 1) * shape->pitch) * shape->element->bytes;
    return shape;
}

const struct shape *plain_shape(const struct element *element, int count)
{
    struct shape *shape = keep(sizeof *shape);
    *shape = (struct shape){element, PLAIN, .count = count, .repeats = 1, .pitch = count};
    make_blocks(shape, 1);
    shape->lengths[0] = count;
    return measure(shape);
}

/* Forwards, backwards, or as the columns of a matrix, whose repeats interleave. */
static void lay_vector(struct shape *shape, int count)
{
    int length = divisor_of(count);
    int stride = length + below(3);
    make_blocks(shape, count / length);
    shape->pitch = (shape->blocks - 1) * stride + length + (chance(50) ? 0 : below(4));
    if (chance(20)) {
        stride = -stride;
    } else if (chance(25)) {
        stride = length * shape->repeats;
        shape->pitch = length;
    }
    for (int i = 0; i < shape->blocks; i++) {
        shape->offsets[i] = i * stride;
        shape->lengths[i] = length;
    }
}

static void lay_subarray(struct shape *shape, int count)
{
    int *sizes = shape->sizes;
    int *subsizes = shape->subsizes;
    subsizes[2] = divisor_of(count);
    subsizes[1] = divisor_of(count / subsizes[2]);
    subsizes[0] = count / subsizes[2] / subsizes[1];
    for (int i = 0; i < DIMENSIONS; i++) {
        int margin = below(subsizes[i] > 3 ? 4 : 2);
        sizes[i] = subsizes[i] + margin;
        shape->starts[i] = between(0, margin);
    }
    make_blocks(shape, subsizes[0] * subsizes[1]);
    for (int i = 0; i < shape->blocks; i++) {
        int plane = shape->starts[0] + i / subsizes[1];
        int row = shape->starts[1] + i % subsizes[1];
        shape->offsets[i] = (plane * sizes[1] + row) * sizes[2] + shape->starts[2];
        shape->lengths[i] = subsizes[2];
    }
    shape->pitch = sizes[0] * sizes[1] * sizes[2];
}

static void exchange(int *a, int *b)
{
    int held = *a;
    *a = *b;
    *b = held;
}

/* Blocks of any length, empty ones too, and often out of order. */
static void lay_irregular(struct shape *shape, int count)
{
    int most = chance(90) ? 12 : 1500;
    int start = between(-3, 3);
    int next = start;
    make_blocks(shape, between(1, count < most ? count : most));
    for (int i = 0, left = count; i < shape->blocks; i++) {
        int share = 2 * left / (shape->blocks - i);
        shape->offsets[i] = next;
        shape->lengths[i] = i == shape->blocks - 1 ? left : between(0, share);
        left -= shape->lengths[i];
        next += shape->lengths[i] + below(3);
    }
    shape->pitch = next - start;
    for (int i = chance(50) ? shape->blocks - 1 : 0; i > 0; i--) {
        int other = below(i + 1);
        exchange(&shape->offsets[i], &shape->offsets[other]);
        exchange(&shape->lengths[i], &shape->lengths[other]);
    }
}

const struct shape *draw_shape(const struct element *element, int count)
{
    if (!count || chance(35))
        return plain_shape(element, count);
    struct shape *shape = keep(sizeof *shape);
    *shape = (struct shape){.element = element, .count = count};
    shape->form = chance(30) ? VECTOR : between(CONTIGUOUS, STRUCT);
    shape->repeats = chance(60) ? 1 : divisor_of(count);
    int each = count / shape->repeats;
    if (shape->form == CONTIGUOUS) {
        make_blocks(shape, 1);
        shape->lengths[0] = each;
        shape->pitch = each + (chance(30) ? below(3) : 0);
    } else if (shape->form == VECTOR) {
        lay_vector(shape, each);
    } else if (shape->form == SUBARRAY) {
        lay_subarray(shape, each);
    } else {
        lay_irregular(shape, each);
    }
    measure(shape);
    bool affordable =
        shape->blocks * shape->repeats <= MOST_BLOCKS && shape->span <= MOST_DATA_BYTES / 2;
    return affordable ? shape : plain_shape(element, count);
}

const char *shape_name(const struct shape *shape)
{
    static const char *const names[] = {"plain",    "contiguous", "vector",
                                        "subarray", "indexed",    "struct"};
    return shape ? names[shape->form] : "none";
}

static ptrdiff_t block_offset(const struct shape *shape, int repeat, int block)
{
    return (ptrdiff_t)(repeat * shape->pitch + shape->offsets[block]) * shape->element->bytes;
}

void gather(const struct shape *shape, char *packed, const char *anchor)
{
    for (int repeat = 0; repeat < shape->repeats; repeat++) {
        for (int i = 0; i < shape->blocks; i++) {
            copy_elements(shape->element, packed, anchor + block_offset(shape, repeat, i),
                          shape->lengths[i]);
            packed += shape->lengths[i] * shape->element->bytes;
        }
    }
}

void scatter(const struct shape *shape, enum op op, char *anchor, const char *packed)
{
    for (int repeat = 0; repeat < shape->repeats; repeat++) {
        for (int i = 0; i < shape->blocks; i++) {
            combine(shape->element, op, anchor + block_offset(shape, repeat, i), packed,
                    shape->lengths[i]);
            packed += shape->lengths[i] * shape->element->bytes;
        }
    }
}

static void make_struct(const struct shape *shape, MPI_Datatype *type)
{
    MPI_Aint *offsets = malloc(shape->blocks * sizeof *offsets);
    MPI_Datatype *types = malloc(shape->blocks * sizeof *types);
    if (!offsets || !types)
        fail("out of memory");
    for (int i = 0; i < shape->blocks; i++) {
        offsets[i] = block_offset(shape, 0, i);
        types[i] = shape->element->type;
    }
    MPI_Type_create_struct(shape->blocks, shape->lengths, offsets, types, type);
    free(offsets);
    free(types);
}

static MPI_Datatype one_repeat(const struct shape *shape)
{
    MPI_Datatype element = shape->element->type;
    MPI_Datatype type;
    int stride = shape->blocks > 1 ? shape->offsets[1] : 1;
    if (shape->form == CONTIGUOUS)
        MPI_Type_contiguous(shape->lengths[0], element, &type);
    else if (shape->form == VECTOR)
        MPI_Type_vector(shape->blocks, shape->lengths[0], stride, element, &type);
    else if (shape->form == SUBARRAY)
        MPI_Type_create_subarray(DIMENSIONS, shape->sizes, shape->subsizes, shape->starts,
                                 MPI_ORDER_C, element, &type);
    else if (shape->form == INDEXED)
        MPI_Type_indexed(shape->blocks, shape->lengths, shape->offsets, element, &type);
    else
        make_struct(shape, &type);
    return type;
}

MPI_Datatype shape_datatype(const struct shape *shape)
{
    if (shape->form == PLAIN)
        return shape->element->type;
    MPI_Datatype type = one_repeat(shape);
    MPI_Aint pitch = (MPI_Aint)shape->pitch * shape->element->bytes;
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    if (extent != pitch) {
        MPI_Datatype inner = type;
        MPI_Type_create_resized(inner, lower_bound, pitch, &type);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}
