/* Every predefined operation works on every predefined type that MPI defines it for, through each
 * accumulate call. The reference is the host's MPI_Reduce_local, which does not use the engine.
 * ranks: 2
 */
#include "case.h"

#include <float.h>

enum group {
    TEXT = 1,
    C_INTEGER = 2,
    OTHER_INTEGER = 4, /* Fortran's and the multi-language ones */
    REAL = 8,
    COMPLEX = 16,
    LOGICAL = 32,
    BYTE = 64,
    PAIR = 128,
    INTEGER = C_INTEGER | OTHER_INTEGER,
    ANY = 255,
};

enum number { BITS, TRUTH, SMALL_INTEGER, IEEE, LONG_DOUBLE };

struct type {
    MPI_Datatype handle;
    enum group group;
    enum number number;
    int index_offset; /* of the C int that ends a pair, or 0 if the two halves are alike */
};

static const struct type types[] = {
    {MPI_CHAR, TEXT, BITS, 0},
    {MPI_WCHAR, TEXT, BITS, 0},
    {MPI_CHARACTER, TEXT, BITS, 0},
    {MPI_BYTE, BYTE, BITS, 0},
    {MPI_SIGNED_CHAR, C_INTEGER, BITS, 0},
    {MPI_UNSIGNED_CHAR, C_INTEGER, BITS, 0},
    {MPI_SHORT, C_INTEGER, BITS, 0},
    {MPI_UNSIGNED_SHORT, C_INTEGER, BITS, 0},
    {MPI_INT, C_INTEGER, BITS, 0},
    {MPI_UNSIGNED, C_INTEGER, BITS, 0},
    {MPI_LONG, C_INTEGER, BITS, 0},
    {MPI_UNSIGNED_LONG, C_INTEGER, BITS, 0},
    {MPI_LONG_LONG, C_INTEGER, BITS, 0},
    {MPI_UNSIGNED_LONG_LONG, C_INTEGER, BITS, 0},
    {MPI_INT8_T, C_INTEGER, BITS, 0},
    {MPI_INT16_T, C_INTEGER, BITS, 0},
    {MPI_INT32_T, C_INTEGER, BITS, 0},
    {MPI_INT64_T, C_INTEGER, BITS, 0},
    {MPI_UINT8_T, C_INTEGER, BITS, 0},
    {MPI_UINT16_T, C_INTEGER, BITS, 0},
    {MPI_UINT32_T, C_INTEGER, BITS, 0},
    {MPI_UINT64_T, C_INTEGER, BITS, 0},
    {MPI_AINT, OTHER_INTEGER, BITS, 0},
    {MPI_OFFSET, OTHER_INTEGER, BITS, 0},
    {MPI_COUNT, OTHER_INTEGER, BITS, 0},
    {MPI_INTEGER, OTHER_INTEGER, BITS, 0},
    {MPI_INTEGER1, OTHER_INTEGER, BITS, 0},
    {MPI_INTEGER2, OTHER_INTEGER, BITS, 0},
    {MPI_INTEGER4, OTHER_INTEGER, BITS, 0},
    {MPI_INTEGER8, OTHER_INTEGER, BITS, 0},
#ifdef MPI_INTEGER16
    {MPI_INTEGER16, OTHER_INTEGER, BITS, 0},
#endif
    {MPI_FLOAT, REAL, IEEE, 0},
    {MPI_DOUBLE, REAL, IEEE, 0},
    {MPI_REAL, REAL, IEEE, 0},
    {MPI_DOUBLE_PRECISION, REAL, IEEE, 0},
    {MPI_REAL4, REAL, IEEE, 0},
    {MPI_REAL8, REAL, IEEE, 0},
    {MPI_REAL16, REAL, IEEE, 0},
    {MPI_LONG_DOUBLE, REAL, LONG_DOUBLE, 0},
    {MPI_C_FLOAT_COMPLEX, COMPLEX, IEEE, 0},
    {MPI_C_DOUBLE_COMPLEX, COMPLEX, IEEE, 0},
    {MPI_CXX_FLOAT_COMPLEX, COMPLEX, IEEE, 0},
    {MPI_CXX_DOUBLE_COMPLEX, COMPLEX, IEEE, 0},
    {MPI_COMPLEX, COMPLEX, IEEE, 0},
    {MPI_DOUBLE_COMPLEX, COMPLEX, IEEE, 0},
    {MPI_COMPLEX8, COMPLEX, IEEE, 0},
    {MPI_COMPLEX16, COMPLEX, IEEE, 0},
    {MPI_COMPLEX32, COMPLEX, IEEE, 0},
    {MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 0},
    {MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 0},
    {MPI_C_BOOL, LOGICAL, TRUTH, 0},
    {MPI_CXX_BOOL, LOGICAL, TRUTH, 0},
    {MPI_LOGICAL, LOGICAL, TRUTH, 0},
    {MPI_2INT, PAIR, SMALL_INTEGER, 0},
    {MPI_2INTEGER, PAIR, SMALL_INTEGER, 0},
    {MPI_2REAL, PAIR, IEEE, 0},
    {MPI_2DOUBLE_PRECISION, PAIR, IEEE, 0},
    {MPI_SHORT_INT, PAIR, SMALL_INTEGER, sizeof(int)},
    {MPI_LONG_INT, PAIR, SMALL_INTEGER, sizeof(long)},
    {MPI_FLOAT_INT, PAIR, IEEE, sizeof(float)},
    {MPI_DOUBLE_INT, PAIR, IEEE, sizeof(double)},
    {MPI_LONG_DOUBLE_INT, PAIR, LONG_DOUBLE, sizeof(long double)},
};

static const struct {
    MPI_Op handle;
    const char *name;
    unsigned groups;
} operations[] = {
    {MPI_REPLACE, "MPI_REPLACE", ANY},
    {MPI_NO_OP, "MPI_NO_OP", ANY},
    {MPI_SUM, "MPI_SUM", INTEGER | REAL | COMPLEX},
    {MPI_PROD, "MPI_PROD", INTEGER | REAL | COMPLEX},
    {MPI_MAX, "MPI_MAX", INTEGER | REAL},
    {MPI_MIN, "MPI_MIN", INTEGER | REAL},
    {MPI_LAND, "MPI_LAND", C_INTEGER | LOGICAL},
    {MPI_LOR, "MPI_LOR", C_INTEGER | LOGICAL},
    {MPI_LXOR, "MPI_LXOR", C_INTEGER | LOGICAL},
    {MPI_BAND, "MPI_BAND", INTEGER | BYTE},
    {MPI_BOR, "MPI_BOR", INTEGER | BYTE},
    {MPI_BXOR, "MPI_BXOR", INTEGER | BYTE},
    {MPI_MAXLOC, "MPI_MAXLOC", PAIR},
    {MPI_MINLOC, "MPI_MINLOC", PAIR},
};

/* Each operation has a row of elements: a run that is accumulated, a run that is also fetched, and
 * some that are fetched one by one. A run fills several vectors and leaves a remainder. The last
 * row is for compare-and-swap. */
enum { RUN = 131, SINGLES = 8, ROW = 2 * RUN + SINGLES, WIDEST = 32 };
enum { SWAP_ROW = LENGTH(operations), ROWS, ROW_BYTES = ROW * WIDEST };

typedef char table[ROWS][ROW_BYTES];
static _Alignas(WIDEST) table before, operands, wanted, fetched, after;

/* Where the one or two numbers of an element lie. */
struct shape {
    const struct type *type;
    int parts;
    struct part {
        enum number number;
        int offset, bytes;
    } part[2];
    size_t extent;
};

static struct shape shape_of(const struct type *type)
{
    int bytes;
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_size(type->handle, &bytes);
    MPI_Type_get_extent(type->handle, &lower_bound, &extent);
    struct shape shape = {
        type, 2, {{type->number, 0, bytes / 2}, {type->number, bytes / 2, bytes / 2}}, extent};
    if (type->index_offset) {
        shape.part[0].bytes = bytes - (int)sizeof(int);
        shape.part[1] = (struct part){SMALL_INTEGER, type->index_offset, sizeof(int)};
    } else if (!(type->group & (COMPLEX | PAIR))) {
        shape.parts = 1;
        shape.part[0].bytes = bytes;
    }
    return shape;
}

static uint32_t draw(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33);
}

static void store_small(char *to, const struct part *part, int value)
{
    if (part->number == LONG_DOUBLE)
        *(long double *)to = value;
    else if (part->number == IEEE && part->bytes == sizeof(float))
        *(float *)to = (float)value;
    else if (part->number == IEEE && part->bytes == sizeof(double))
        *(double *)to = value;
    else if (part->number == IEEE)
#ifdef __SIZEOF_FLOAT128__
        *(__float128 *)to = value;
#else
        *(long double *)to = value;
#endif
    else
        memcpy(to, &(int64_t){value}, part->bytes); /* little-endian */
}

/* Small values keep arithmetic exact and make ties and zeros common. */
static void store_random(char *element, const struct part *part)
{
    char *to = element + part->offset;
    if (part->number == BITS) {
        bool zero = draw() % 4 == 0;
        for (int i = 0; i < part->bytes; i++)
            to[i] = (char)(zero ? 0 : draw());
    } else {
        store_small(to, part, part->number == TRUTH ? (int)(draw() % 2) : (int)(draw() % 7) - 3);
    }
}

static void fill(table values, const struct shape *shape)
{
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < ROW; i++)
            for (int part = 0; part < shape->parts; part++)
                store_random(&values[row][i * shape->extent], &shape->part[part]);
}

static bool same_value(const char *a, const char *b, const struct shape *shape)
{
    for (int i = 0; i < shape->parts; i++) {
        const struct part *part = &shape->part[i];
        bool padded = part->number == LONG_DOUBLE && LDBL_MANT_DIG == 64;
        if (memcmp(a + part->offset, b + part->offset, padded ? 10 : part->bytes) != 0)
            return false;
    }
    return true;
}

#ifdef __SIZEOF_FLOAT128__
typedef __float128 wide;
#else
typedef long double wide;
#endif

/* MVAPICH2 without Fortran has no arithmetic on MPI_REAL16. */
static void reduce_wide_real(const char *from, char *to, MPI_Op op)
{
    wide a, b;
    for (size_t offset = 0; offset < ROW * sizeof a; offset += sizeof a) {
        memcpy(&a, from + offset, sizeof a);
        memcpy(&b, to + offset, sizeof b);
        if (op == MPI_SUM)
            b += a;
        else if (op == MPI_PROD)
            b *= a;
        else if (op == MPI_MAX ? a > b : a < b)
            b = a;
        memcpy(to + offset, &b, sizeof b);
    }
}

/* The hosts have no arithmetic on MPI_COMPLEX32. */
static void reduce_wide_complex(const char *from, char *to, MPI_Op op)
{
    wide a[2], b[2], c[2];
    for (size_t offset = 0; offset < ROW * sizeof a; offset += sizeof a) {
        memcpy(a, from + offset, sizeof a);
        memcpy(b, to + offset, sizeof b);
        c[0] = op == MPI_SUM ? a[0] + b[0] : a[0] * b[0] - a[1] * b[1];
        c[1] = op == MPI_SUM ? a[1] + b[1] : a[0] * b[1] + a[1] * b[0];
        memcpy(to + offset, c, sizeof c);
    }
}

/* MVAPICH2 without Fortran has no arithmetic on these either, but has it on their twins in C. */
static MPI_Datatype reference_type(MPI_Datatype type)
{
    if (type == MPI_REAL)
        return MPI_FLOAT; /* MPICH 5.0.1 takes it for an integer */
    if (type == MPI_COMPLEX8)
        return MPI_C_FLOAT_COMPLEX;
    return type == MPI_COMPLEX16 ? MPI_C_DOUBLE_COMPLEX : type;
}

static void accumulate_row(const struct window *window, int rank, const struct shape *shape,
                           int row)
{
    MPI_Datatype type = shape->type->handle;
    MPI_Op op = operations[row].handle;
    size_t first = (size_t)row * ROW_BYTES;
    size_t offset = RUN * shape->extent;
    if (op != MPI_NO_OP)
        MPI_Accumulate(operands[row], RUN, type, rank, at(window, rank, first), RUN, type, op,
                       window->win);
    MPI_Get_accumulate(&operands[row][offset], RUN, type, &fetched[row][offset], RUN, type, rank,
                       at(window, rank, first + offset), RUN, type, op, window->win);
    for (offset *= 2; offset < ROW * shape->extent; offset += shape->extent)
        MPI_Fetch_and_op(&operands[row][offset], &fetched[row][offset], type, rank,
                         at(window, rank, first + offset), op, window->win);
    if (op == MPI_REPLACE)
        memcpy(wanted[row], operands[row], ROW_BYTES);
    else if (op != MPI_NO_OP && type == MPI_REAL16)
        reduce_wide_real(operands[row], wanted[row], op);
    else if (op != MPI_NO_OP && type == MPI_COMPLEX32)
        reduce_wide_complex(operands[row], wanted[row], op);
    else if (op != MPI_NO_OP)
        MPI_Reduce_local(operands[row], wanted[row], ROW, reference_type(type), op);
}

/* Every second comparison is sure to match. */
static void swap_row(const struct window *window, int rank, const struct shape *shape)
{
    for (int i = RUN; i < ROW; i++) {
        size_t offset = i * shape->extent;
        const char *compare = &before[i % 2 ? SWAP_ROW : 0][offset];
        MPI_Compare_and_swap(&operands[SWAP_ROW][offset], compare, &fetched[SWAP_ROW][offset],
                             shape->type->handle, rank,
                             at(window, rank, (size_t)SWAP_ROW * ROW_BYTES + offset), window->win);
        if (same_value(compare, &before[SWAP_ROW][offset], shape))
            memcpy(&wanted[SWAP_ROW][offset], &operands[SWAP_ROW][offset], shape->extent);
    }
}

static bool row_applies(int row, const struct shape *shape)
{
    unsigned groups = row == SWAP_ROW ? INTEGER | LOGICAL | BYTE : operations[row].groups;
    return groups & shape->type->group;
}

static void check_row(int row, const struct shape *shape)
{
    char type[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(shape->type->handle, type, &length);
    const char *op = row == SWAP_ROW ? "compare-and-swap" : operations[row].name;
    for (int i = 0; i < ROW; i++) {
        size_t offset = i * shape->extent;
        CHECK(same_value(&after[row][offset], &wanted[row][offset], shape),
              "%s on %s: element %d is wrong", op, type, i);
        CHECK(i < RUN || same_value(&fetched[row][offset], &before[row][offset], shape),
              "%s on %s: element %d was fetched wrongly", op, type, i);
    }
}

static void test_type(const struct window *window, int rank, const struct type *type)
{
    struct shape shape = shape_of(type);
    fill(before, &shape);
    fill(operands, &shape);
    memcpy(wanted, before, sizeof wanted);
    memset(fetched, -1, sizeof fetched);
    MPI_Put(before, sizeof before, MPI_BYTE, rank, at(window, rank, 0), sizeof before, MPI_BYTE,
            window->win);
    MPI_Win_flush(rank, window->win);
    for (int row = 0; row < SWAP_ROW; row++)
        if (row_applies(row, &shape))
            accumulate_row(window, rank, &shape, row);
    if (row_applies(SWAP_ROW, &shape))
        swap_row(window, rank, &shape);
    MPI_Win_flush(rank, window->win);
    MPI_Get(after, sizeof after, MPI_BYTE, rank, at(window, rank, 0), sizeof after, MPI_BYTE,
            window->win);
    MPI_Win_flush(rank, window->win);
    for (int row = 0; row < ROWS; row++)
        if (row_applies(row, &shape))
            check_row(row, &shape);
}

/* A type that the build lacks is MPI_DATATYPE_NULL, or in MPICH 5 a handle that is refused. */
static bool host_has(MPI_Datatype type)
{
    int bytes = 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bool has = type != MPI_DATATYPE_NULL && MPI_Type_size(type, &bytes) == MPI_SUCCESS;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    return has;
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(table));
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; me == 0 && i < LENGTH(types); i++)
        if (host_has(types[i].handle))
            test_type(&window, 1, &types[i]);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
