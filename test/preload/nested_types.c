/* Seeded types, nested from every constructor, in both its forms where the host has large counts. A
 * get must fetch what the host's MPI_Pack does. Sums work on the types of Fortran's kinds.
 * ranks: 2
 */
#include "mpi/case.h"
#include "unit/seeded.h"

enum { BYTES = 1 << 20, MIDDLE = BYTES / 2, ITEMS = 2, ROUNDS = 3000, MOST = 3 };
enum kind { CONTIGUOUS, VECTOR, HVECTOR, INDEXED, BLOCKS, STRUCT, SUBARRAY, DARRAY, RESIZED, DUP };

static struct seeded random_numbers;

static int draw(int least, int most)
{
    return (int)seeded_between(&random_numbers, least, most);
}

/* The arguments, in each width. */
struct numbers {
    int ints[MOST];
    MPI_Aint addresses[MOST];
    MPI_Count counts[MOST];
};

static void set(struct numbers *numbers, int k, int value)
{
    numbers->counts[k] = numbers->addresses[k] = numbers->ints[k] = value;
}

static struct numbers drawn(int least, int most, int unit)
{
    struct numbers numbers;
    for (int k = 0; k < MOST; k++)
        set(&numbers, k, unit * draw(least, most));
    return numbers;
}

#if MPI_VERSION >= 4
#define EITHER(plain, large) (draw(0, 1) ? (plain) : (large))
#else
#define EITHER(plain, large) (plain)
#endif

static void make_subarray(MPI_Datatype old, MPI_Datatype *type)
{
    const int n = draw(1, MOST);
    const int order = draw(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    const struct numbers sizes = drawn(3, 4, 1);
    const struct numbers parts = drawn(1, 2, 1);
    const struct numbers starts = drawn(0, 1, 1);
    EITHER(
        MPI_Type_create_subarray(n, sizes.ints, parts.ints, starts.ints, order, old, type),
        MPI_Type_create_subarray_c(n, sizes.counts, parts.counts, starts.counts, order, old, type));
}

static void make_darray(MPI_Datatype old, MPI_Datatype *type)
{
    static const int choices[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    const int n = draw(1, MOST);
    const int order = draw(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    const struct numbers sizes = drawn(5, 7, 1);
    int ways[MOST];
    int arguments[MOST];
    int grid[MOST];
    int size = 1;
    for (int k = 0; k < n; k++) {
        ways[k] = choices[draw(0, 2)];
        grid[k] = ways[k] == MPI_DISTRIBUTE_NONE ? 1 : draw(1, 2);
        arguments[k] =
            ways[k] == MPI_DISTRIBUTE_CYCLIC && draw(0, 1) ? 2 : MPI_DISTRIBUTE_DFLT_DARG;
        size *= grid[k];
    }
    const int rank = draw(0, size - 1);
    EITHER(
        MPI_Type_create_darray(size, rank, n, sizes.ints, ways, arguments, grid, order, old, type),
        MPI_Type_create_darray_c(size, rank, n, sizes.counts, ways, arguments, grid, order, old,
                                 type));
}

static MPI_Datatype construct(MPI_Datatype old)
{
    const int n = draw(1, MOST);
    const struct numbers lengths = drawn(1, MOST, 1);
    const struct numbers places = drawn(-4, 6, 1);
    const struct numbers bytes = drawn(-4, 6, 16);
    const MPI_Datatype parts[MOST] = {old, MPI_DOUBLE, old};
    MPI_Datatype type;
    switch ((enum kind)draw(0, DUP)) {
    case CONTIGUOUS:
        EITHER(MPI_Type_contiguous(n, old, &type), MPI_Type_contiguous_c(n, old, &type));
        break;
    case VECTOR:
        EITHER(MPI_Type_vector(n, lengths.ints[0], places.ints[0], old, &type),
               MPI_Type_vector_c(n, lengths.ints[0], places.ints[0], old, &type));
        break;
    case HVECTOR:
        EITHER(MPI_Type_create_hvector(n, lengths.ints[0], bytes.ints[0], old, &type),
               MPI_Type_create_hvector_c(n, lengths.ints[0], bytes.ints[0], old, &type));
        break;
    case INDEXED:
        EITHER(MPI_Type_indexed(n, lengths.ints, places.ints, old, &type),
               MPI_Type_create_hindexed_c(n, lengths.counts, bytes.counts, old, &type));
        break;
    case BLOCKS:
        EITHER(MPI_Type_create_hindexed_block(n, 2, bytes.addresses, old, &type),
               MPI_Type_create_indexed_block_c(n, 2, places.counts, old, &type));
        break;
    case STRUCT:
        EITHER(MPI_Type_create_struct(n, lengths.ints, bytes.addresses, parts, &type),
               MPI_Type_create_struct_c(n, lengths.counts, bytes.counts, parts, &type));
        break;
    case SUBARRAY:
        make_subarray(old, &type);
        break;
    case DARRAY:
        make_darray(old, &type);
        break;
    case RESIZED:
        EITHER(MPI_Type_create_resized(old, 0, 16 * n, &type),
               MPI_Type_create_resized_c(old, 0, 16 * n, &type));
        break;
    default:
        MPI_Type_dup(old, &type);
    }
    return type;
}

static MPI_Datatype make_type(void)
{
    const MPI_Datatype leaves[] = {MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_2INT, MPI_DOUBLE_INT};
    MPI_Datatype type = construct(leaves[draw(0, LENGTH(leaves) - 1)]);
    for (int depth = draw(0, 2); depth > 0; depth--) {
        MPI_Datatype inner = type;
        type = construct(inner);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}

/* False if the type does not fit. */
static bool compare(const struct window *window, MPI_Datatype type, int round)
{
    static char wanted[BYTES];
    static char got[BYTES];
    MPI_Count size, low, extent, true_low, true_extent;
    int bytes = 0;
    MPI_Type_size_x(type, &size);
    MPI_Type_get_extent_x(type, &low, &extent);
    MPI_Type_get_true_extent_x(type, &true_low, &true_extent);
    if (size > BYTES / 16 || llabs(true_low) + true_extent + llabs(extent) >= MIDDLE)
        return false;
    MPI_Pack((char *)window->memory + MIDDLE, ITEMS, type, wanted, BYTES, &bytes, WORLD);
    MPI_Get(got, bytes, MPI_BYTE, 1 - me, MIDDLE, ITEMS, type, window->win);
    MPI_Win_flush(1 - me, window->win);
    CHECK(memcmp(got, wanted, (size_t)bytes) == 0, "round %d differs", round);
    return true;
}

static void add_fortran_kinds(const struct window *window)
{
    MPI_Datatype real, integer, two_reals;
    double reals[2] = {1.5, 2.5};
    int64_t whole = 7;
    int64_t before = 0;
    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_integer(18, &integer);
    MPI_Type_contiguous(2, real, &two_reals);
    MPI_Type_commit(&two_reals);
    MPI_Put(reals, 2, real, me, 0, 2, real, window->win);
    MPI_Put(&whole, 1, integer, me, sizeof reals, 1, integer, window->win);
    MPI_Win_flush(me, window->win);
    MPI_Accumulate(reals, 2, real, me, 0, 1, two_reals, MPI_SUM, window->win);
    MPI_Fetch_and_op(&whole, &before, integer, me, sizeof reals, MPI_SUM, window->win);
    MPI_Win_flush(me, window->win);
    const double *sums = window->memory;
    CHECK(sums[0] == 3 && sums[1] == 5, "the sums are %g and %g", sums[0], sums[1]);
    CHECK(before == 7 && ((int64_t *)window->memory)[2] == 14, "the integer is wrong");
    MPI_Type_free(&two_reals);
}

int main(void)
{
    int compared = 0;
    begin(2, MPI_THREAD_SINGLE);
    random_numbers.state = (uint64_t)me;
    struct window window = window_open(ALLOCATE, BYTES);
    MPI_Win_lock_all(0, window.win);
    for (int k = 0; k < BYTES; k++)
        ((unsigned char *)window.memory)[k] = (unsigned char)(k % 251);
    settle(window.win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype type = make_type();
        compared += compare(&window, type, round);
        MPI_Type_free(&type);
    }
    CHECK(compared > ROUNDS / 2, "only %d types fitted", compared);
    settle(window.win);
    add_fortran_kinds(&window);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    return end();
}
