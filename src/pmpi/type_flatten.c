/* Takes a datatype apart with MPI_Type_get_envelope and MPI_Type_get_contents. */
#include "pmpi/datatype.h"
#include "pmpi/error.h"
#include "pmpi/type_blocks.h"

#include <float.h>
#include <limits.h>
#include <stdlib.h>

struct envelope {
    int combiner;
    MPI_Count ints, addresses, counts, types;
};

/* All the arrays are one allocation, which starts at `numbers`. */
struct contents {
    struct envelope has;
    int64_t *numbers;
    MPI_Count *counts;
    MPI_Aint *addresses;
    struct ch3rma_layout **parts;
    MPI_Datatype *types;
    int *ints;
};

/* MPI-4 refuses its older calls on a type from a large-count constructor. */
static int get_envelope(MPI_Datatype type, struct envelope *has)
{
#if MPI_VERSION >= 4
    return PMPI_Type_get_envelope_c(type, &has->ints, &has->addresses, &has->counts, &has->types,
                                    &has->combiner);
#else
    int ints = 0;
    int addresses = 0;
    int types = 0;
    int combiner = MPI_UNDEFINED;
    const int error = PMPI_Type_get_envelope(type, &ints, &addresses, &types, &combiner);
    *has = (struct envelope){combiner, ints, addresses, 0, types};
    return error;
#endif
}

static int get_contents(MPI_Datatype type, const struct contents *into)
{
    const struct envelope *has = &into->has;
#if MPI_VERSION >= 4
    return PMPI_Type_get_contents_c(type, has->ints, has->addresses, has->counts, has->types,
                                    into->ints, into->addresses, into->counts, into->types);
#else
    return PMPI_Type_get_contents(type, (int)has->ints, (int)has->addresses, (int)has->types,
                                  into->ints, into->addresses, into->types);
#endif
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

bool ch3rma_type_is_predefined(MPI_Datatype type)
{
    struct envelope has;
    return ch3rma_is_builtin(type) ||
           (type != MPI_DATATYPE_NULL && get_envelope(type, &has) == MPI_SUCCESS &&
            is_predefined(has.combiner));
}

/* ---- Predefined types ---- */

/* A value, and after it an int. */
static const struct pair {
    MPI_Datatype type;
    enum ch3rma_element element;
    size_t value_bytes;
} pairs[] = {
    {MPI_SHORT_INT, CH3RMA_ELEMENT_SHORT_INT, sizeof(short)},
    {MPI_LONG_INT, CH3RMA_ELEMENT_LONG_INT, sizeof(long)},
    {MPI_FLOAT_INT, CH3RMA_ELEMENT_FLOAT_INT, sizeof(float)},
    {MPI_DOUBLE_INT, CH3RMA_ELEMENT_DOUBLE_INT, sizeof(double)},
    {MPI_LONG_DOUBLE_INT, CH3RMA_ELEMENT_LONG_DOUBLE_INT, sizeof(long double)},
};

/* The named type that is the same as one from MPI_Type_create_f90_real or its like. A compiler
 * takes the least kind that will do, and long double has the size of a kind with more digits. */
static MPI_Datatype named_twin(MPI_Datatype type, struct envelope has, MPI_Count size)
{
    int arguments[2] = {0};
    const struct contents contents = {.has = has,
                                      .ints = arguments,
                                      .addresses = &(MPI_Aint){0},
                                      .counts = &(MPI_Count){0},
                                      .types = &(MPI_Datatype){MPI_DATATYPE_NULL}};
    if (has.combiner == MPI_COMBINER_NAMED || has.ints > 2 || get_contents(type, &contents))
        return type;
    const bool real = has.combiner == MPI_COMBINER_F90_REAL;
    int family = real ? MPI_TYPECLASS_REAL : MPI_TYPECLASS_COMPLEX;
    if (has.combiner == MPI_COMBINER_F90_INTEGER)
        family = MPI_TYPECLASS_INTEGER;
    else if (size == (real ? 1 : 2) * (MPI_Count)sizeof(long double) && arguments[0] <= LDBL_DIG)
        return real ? MPI_LONG_DOUBLE : MPI_C_LONG_DOUBLE_COMPLEX;
    MPI_Datatype twin = type;
    return PMPI_Type_match_size(family, (int)size, &twin) == MPI_SUCCESS ? twin : type;
}

/* One that the engine does not know can still be moved, as bytes. */
static ch3rma_status fill_predefined(struct ch3rma_layout *layout, MPI_Datatype type,
                                     MPI_Count size)
{
    for (const struct pair *pair = pairs; pair < pairs + sizeof pairs / sizeof *pairs; pair++) {
        if (pair->type != type)
            continue;
        layout->element = pair->element;
        const int64_t index_at = (int64_t)ch3rma_round_up(pair->value_bytes, _Alignof(int));
        const ch3rma_status status = ch3rma_layout_add(layout, 0, pair->value_bytes);
        return status != CH3RMA_OK ? status : ch3rma_layout_add(layout, index_at, sizeof(int));
    }
    layout->element =
        ch3rma_is_builtin(type) ? ch3rma_builtin_at(type)->element : CH3RMA_ELEMENT_BYTE;
    return ch3rma_layout_add(layout, 0, (uint64_t)size);
}

/* ---- Derived types ---- */

static bool allocate(struct contents *contents)
{
    const struct envelope *has = &contents->has;
    const size_t numbers = (size_t)(has->ints + has->addresses + has->counts);
    _Static_assert(sizeof(MPI_Count) <= sizeof(int64_t) && sizeof(void *) <= sizeof(int64_t), "");
    contents->numbers = reallocarray(NULL, 2 * (numbers + (size_t)has->types), sizeof(int64_t));
    if (contents->numbers == NULL)
        return false;
    contents->counts = (void *)(contents->numbers + numbers);
    contents->addresses = (void *)(contents->counts + has->counts);
    contents->parts = (void *)(contents->addresses + has->addresses);
    contents->types = (void *)(contents->parts + has->types);
    contents->ints = (void *)(contents->types + has->types);
    return true;
}

/* The large counts come first, but for the arguments of an array that precede its sizes. */
static void list_numbers(const struct contents *contents)
{
    const struct envelope *has = &contents->has;
    const MPI_Count leading =
        has->combiner == MPI_COMBINER_DARRAY ? 3 : has->combiner == MPI_COMBINER_SUBARRAY;
    int64_t *next = contents->numbers;
    for (MPI_Count k = 0; k < leading; k++)
        *next++ = contents->ints[k];
    for (MPI_Count k = 0; k < has->counts; k++)
        *next++ = contents->counts[k];
    for (MPI_Count k = leading; k < has->ints; k++)
        *next++ = contents->ints[k];
    for (MPI_Count k = 0; k < has->addresses; k++)
        *next++ = contents->addresses[k];
}

/* The element of the parts that have any data. */
static enum ch3rma_element common_element(const struct contents *contents)
{
    const struct ch3rma_layout *first = NULL;
    for (MPI_Count k = 0; k < contents->has.types; k++) {
        const struct ch3rma_layout *part = contents->parts[k];
        const bool is_left_out =
            contents->has.combiner == MPI_COMBINER_STRUCT &&
            (contents->has.counts != 0 ? contents->counts[1 + k] : contents->ints[1 + k]) == 0;
        if (part->size == 0 || is_left_out)
            continue;
        if (first != NULL && first->element != part->element)
            return CH3RMA_ELEMENT_MIXED;
        first = part;
    }
    return first != NULL ? first->element : CH3RMA_ELEMENT_MIXED;
}

static ch3rma_status fill_from_parts(struct ch3rma_layout *layout, const struct contents *contents)
{
    const struct envelope *has = &contents->has;
    const struct ch3rma_type_contents plain = {has->combiner,       (int)has->ints,
                                               (int)has->types,     contents->ints,
                                               contents->addresses, contents->types};
    ch3rma_status status = CH3RMA_OK;
    layout->element = common_element(contents);
    if (has->counts == 0 && has->ints <= INT_MAX && ch3rma_type_read(&plain, layout, &status))
        return status;
    list_numbers(contents);
    return ch3rma_add_constructed(layout, has->combiner, contents->numbers, contents->parts);
}

static void take_note(const struct contents *contents, struct ch3rma_type_note *note)
{
    const struct envelope *has = &contents->has;
    if (has->types != 1 || has->counts != 0 || has->addresses > 1 ||
        has->ints > CH3RMA_NOTED_INTS || !ch3rma_is_builtin(contents->types[0]))
        return;
    note->combiner = has->combiner;
    note->int_count = (int)has->ints;
    note->address = has->addresses != 0 ? contents->addresses[0] : 0;
    note->part = contents->types[0];
    memcpy(note->ints, contents->ints, (size_t)has->ints * sizeof *note->ints);
}

/* The program may never have committed a derived part, so only builtin ones come from the cache. */
static ch3rma_status flatten_part(const struct contents *contents, MPI_Count k)
{
    MPI_Datatype type = contents->types[k];
    ch3rma_status status = CH3RMA_OK;
    if (k > 0 && type == contents->types[k - 1])
        contents->parts[k] = contents->parts[k - 1];
    else if (ch3rma_is_builtin(type))
        status = ch3rma_host_layout(type, &contents->parts[k]);
    else
        return ch3rma_type_flatten(type, &contents->parts[k], NULL);
    if (status == CH3RMA_OK)
        ch3rma_layout_hold(contents->parts[k]);
    return status;
}

static ch3rma_status fill_derived(struct ch3rma_layout *layout, const struct contents *contents)
{
    ch3rma_status status = CH3RMA_OK;
    MPI_Count flattened = 0;
    while (flattened < contents->has.types &&
           (status = flatten_part(contents, flattened)) == CH3RMA_OK)
        flattened++;
    if (status == CH3RMA_OK)
        status = fill_from_parts(layout, contents);
    while (flattened > 0)
        ch3rma_layout_release(contents->parts[--flattened]);
    for (MPI_Count k = 0; k < contents->has.types; k++)
        if (!ch3rma_type_is_predefined(contents->types[k]))
            (void)ch3rma_next.Type_free(&contents->types[k]); /* the host has just given it out */
    return status;
}

static ch3rma_status fill(struct ch3rma_layout *layout, MPI_Datatype type, MPI_Count size,
                          struct ch3rma_type_note *note)
{
    struct contents contents;
    ch3rma_status status = ch3rma_host_status(get_envelope(type, &contents.has), "read a datatype");
    if (status != CH3RMA_OK)
        return status;
    if (is_predefined(contents.has.combiner))
        return fill_predefined(layout, named_twin(type, contents.has, size), size);
    if (!allocate(&contents))
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a datatype's contents");
    status = ch3rma_host_status(get_contents(type, &contents), "read a datatype");
    if (status == CH3RMA_OK && note != NULL)
        take_note(&contents, note);
    if (status == CH3RMA_OK)
        status = fill_derived(layout, &contents);
    free(contents.numbers);
    return status;
}

ch3rma_status ch3rma_type_flatten(MPI_Datatype type, struct ch3rma_layout **layout,
                                  struct ch3rma_type_note *note)
{
    MPI_Count size = 0;
    MPI_Count low = 0;
    MPI_Count extent = 0;
    struct ch3rma_layout *made = NULL;
    int error = PMPI_Type_size_x(type, &size);
    if (!error)
        error = PMPI_Type_get_extent_x(type, &low, &extent);
    if (note != NULL)
        note->int_count = 0;
    ch3rma_status status = ch3rma_host_status(error, "measure a datatype");
    if (status == CH3RMA_OK)
        status = ch3rma_layout_begin(CH3RMA_ELEMENT_MIXED, extent, &made);
    if (status != CH3RMA_OK)
        return status;
    if (size != 0)
        status = fill(made, type, size, note);
    if (status == CH3RMA_OK && made->size != (uint64_t)size)
        status =
            CH3RMA_FAIL(CH3RMA_ERR_TYPE, "the host lists %llu bytes of a datatype that has %lld",
                        (unsigned long long)made->size, (long long)size);
    if (status == CH3RMA_OK)
        status = ch3rma_layout_finish(made);
    if (status == CH3RMA_OK)
        *layout = made;
    else
        ch3rma_layout_release(made);
    return status;
}
