/* ARMCI-MPI and OpenCoarrays make, commit and free a strided type for every transfer, which takes
 * the host longer than a small patch takes to move. So the last few such types that the program has
 * freed are kept, with their layouts, and a constructor that is given the same arguments returns
 * one. */
#include "mpi/entry.h"
#include "mpi/type.h"

#include <limits.h>

CH3RMA_REPLACES(Type_commit);
CH3RMA_REPLACES(Type_contiguous);
CH3RMA_REPLACES(Type_create_hvector);
CH3RMA_REPLACES(Type_create_subarray);
CH3RMA_REPLACES(Type_free);
CH3RMA_REPLACES(Type_vector);

enum { KEPT_TYPES = 32, MOST_DIMENSIONS = 4, MOST_INTS = 3 * MOST_DIMENSIONS + 2 };

/* Ordered so that a compiler does not compare two in one load, which would wait for both stores. */
struct arguments {
    MPI_Datatype old;
    MPI_Aint stride; /* of an hvector */
    int combiner;
    int int_count;
    int ints[MOST_INTS]; /* as from MPI_Type_get_contents */
};

/* Under the host lock, but for `enabled`. */
static struct {
    bool enabled;
    unsigned next_to_go;
    uint32_t places; /* a bit for each that holds a type */
    uint32_t lent;   /* a bit for each whose type the program has, and will probably free again */
    uint32_t hashes[KEPT_TYPES];
    MPI_Datatype types[KEPT_TYPES];
    struct arguments arguments[KEPT_TYPES];
} kept;

_Static_assert(KEPT_TYPES == sizeof kept.places * CHAR_BIT, "each place has a bit");

/* A sum, because its terms need not wait for one another. */
static uint32_t hash_term(int index, int value)
{
    return (uint32_t)value << 2 * index;
}

CH3RMA_INLINE bool are_equal(const struct arguments *a, const struct arguments *b)
{
    bool equal = a->combiner == b->combiner && a->old == b->old && a->stride == b->stride &&
                 a->int_count == b->int_count;
    for (int k = 0; k < a->int_count && equal; k++)
        equal = a->ints[k] == b->ints[k];
    return equal;
}

/* Only valid arguments can match, so a wrong call still gets the host's error. */
CH3RMA_INLINE bool take(const struct arguments *arguments, MPI_Datatype *type)
{
    if (!CH3RMA_READ_ONCE(kept.enabled) || type == NULL)
        return false;
    uint32_t hash = (uint32_t)arguments->stride;
    for (int k = 0; k < arguments->int_count; k++)
        hash += hash_term(k, arguments->ints[k]);
    ch3rma_enter();
    uint32_t left = kept.places;
    for (; left != 0; left &= left - 1) {
        const int place = __builtin_ctz(left);
        if (kept.hashes[place] == hash && are_equal(&kept.arguments[place], arguments)) {
            *type = kept.types[place];
            kept.places ^= 1U << place;
            kept.lent |= 1U << place;
            break;
        }
    }
    (void)ch3rma_leave(CH3RMA_OK);
    return left != 0;
}

static void evict(unsigned place)
{
    if (kept.places >> place & 1)
        ch3rma_host_type_free(&kept.types[place]);
    kept.places &= ~(1U << place);
    kept.lent &= ~(1U << place);
}

/* The bit of the place among these that has the handle, or 0. */
static uint32_t bit_of(uint32_t places, MPI_Datatype handle)
{
    while (places != 0 && kept.types[__builtin_ctz(places)] != handle)
        places &= places - 1;
    return places & -places;
}

void ch3rma_type_reuse_forget(MPI_Datatype type)
{
    kept.lent ^= bit_of(kept.lent, type);
}

static int ints_of_combiner(const struct ch3rma_type_contents *contents)
{
    if (contents->combiner == MPI_COMBINER_SUBARRAY)
        return contents->ints[0] <= MOST_DIMENSIONS ? 3 * contents->ints[0] + 2 : -1;
    if (contents->combiner == MPI_COMBINER_CONTIGUOUS)
        return 1;
    if (contents->combiner == MPI_COMBINER_HVECTOR)
        return 2;
    return contents->combiner == MPI_COMBINER_VECTOR ? 3 : -1;
}

CH3RMA_OUT_OF_LINE bool keep_new(MPI_Datatype handle)
{
    struct ch3rma_type_contents contents;
    if (!ch3rma_host_type_contents(handle, &contents) ||
        contents.int_count != ints_of_combiner(&contents) ||
        !ch3rma_is_builtin_part(contents.types[0]))
        return false;
    if (bit_of(kept.places, handle) != 0)
        return true; /* a second free, through a copy of the handle */
    if ((kept.places | kept.lent) == UINT32_MAX)
        evict(kept.next_to_go++ % KEPT_TYPES);
    const int place = __builtin_ctz(~(kept.places | kept.lent));
    struct arguments *arguments = &kept.arguments[place];
    arguments->combiner = contents.combiner;
    arguments->old = ch3rma_builtin_at(contents.types[0])->handle;
    arguments->stride = contents.combiner == MPI_COMBINER_HVECTOR ? contents.addresses[0] : 0;
    arguments->int_count = contents.int_count;
    uint32_t hash = (uint32_t)arguments->stride;
    for (int k = 0; k < contents.int_count; k++)
        hash += hash_term(k, arguments->ints[k] = contents.ints[k]);
    kept.hashes[place] = hash;
    kept.places |= 1U << place;
    kept.types[place] = handle;
    return true;
}

/* Only a type that the engine has used, and that nobody could tell from a new one. */
static bool keep(MPI_Datatype handle)
{
    const uint32_t returned = bit_of(kept.lent, handle);
    kept.lent ^= returned;
    if (!ch3rma_host_type_is_reusable(handle))
        return false;
    kept.places |= returned;
    return returned != 0 || keep_new(handle);
}

void ch3rma_type_reuse_start(void)
{
    CH3RMA_WRITE_ONCE(kept.enabled, true);
}

void ch3rma_type_reuse_stop(void)
{
    CH3RMA_WRITE_ONCE(kept.enabled, false);
    for (unsigned place = 0; place < KEPT_TYPES; place++)
        evict(place);
}

CH3RMA_ENTRY int MPI_Type_free(MPI_Datatype *type)
{
    if (!CH3RMA_READ_ONCE(kept.enabled) || type == NULL)
        return CH3RMA_HOST_CALL(Type_free)(type);
    ch3rma_enter();
    const bool is_kept = keep(*type);
    (void)ch3rma_leave(CH3RMA_OK);
    if (!is_kept)
        return CH3RMA_HOST_CALL(Type_free)(type);
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

/* A type that was kept is committed already. */
CH3RMA_ENTRY int MPI_Type_commit(MPI_Datatype *type)
{
    if (!CH3RMA_READ_ONCE(kept.enabled) || type == NULL)
        return CH3RMA_HOST_CALL(Type_commit)(type);
    ch3rma_enter();
    const bool is_lent = bit_of(kept.lent, *type) != 0;
    (void)ch3rma_leave(CH3RMA_OK);
    return is_lent ? MPI_SUCCESS : CH3RMA_HOST_CALL(Type_commit)(type);
}

CH3RMA_ENTRY int MPI_Type_contiguous(int count, MPI_Datatype old, MPI_Datatype *type)
{
    const struct arguments arguments = {old, 0, MPI_COMBINER_CONTIGUOUS, 1, {count}};
    return take(&arguments, type) ? MPI_SUCCESS
                                  : CH3RMA_HOST_CALL(Type_contiguous)(count, old, type);
}

CH3RMA_ENTRY int MPI_Type_vector(int count, int length, int stride, MPI_Datatype old,
                                 MPI_Datatype *type)
{
    const struct arguments arguments = {old, 0, MPI_COMBINER_VECTOR, 3, {count, length, stride}};
    return take(&arguments, type) ? MPI_SUCCESS
                                  : CH3RMA_HOST_CALL(Type_vector)(count, length, stride, old, type);
}

CH3RMA_ENTRY int MPI_Type_create_hvector(int count, int length, MPI_Aint stride, MPI_Datatype old,
                                         MPI_Datatype *type)
{
    const struct arguments arguments = {old, stride, MPI_COMBINER_HVECTOR, 2, {count, length}};
    return take(&arguments, type)
               ? MPI_SUCCESS
               : CH3RMA_HOST_CALL(Type_create_hvector)(count, length, stride, old, type);
}

CH3RMA_ENTRY int MPI_Type_create_subarray(int dimensions, const int *sizes, const int *subsizes,
                                          const int *starts, int order, MPI_Datatype old,
                                          MPI_Datatype *type)
{
    if (dimensions > 0 && dimensions <= MOST_DIMENSIONS && sizes && subsizes && starts) {
        struct arguments arguments = {
            old, 0, MPI_COMBINER_SUBARRAY, 3 * dimensions + 2, {dimensions}};
        for (int k = 0; k < dimensions; k++) {
            arguments.ints[1 + k] = sizes[k];
            arguments.ints[1 + dimensions + k] = subsizes[k];
            arguments.ints[1 + 2 * dimensions + k] = starts[k];
        }
        arguments.ints[1 + 3 * dimensions] = order;
        if (take(&arguments, type))
            return MPI_SUCCESS;
    }
    return CH3RMA_HOST_CALL(Type_create_subarray)(dimensions, sizes, subsizes, starts, order, old,
                                                  type);
}
