/* Accumulates whose origin and target types differ, though their meaning is plain: the origin's
 * bytes are taken for elements of the target's type. */
#ifndef CH3RMA_TEST_MISMATCHES_H
#define CH3RMA_TEST_MISMATCHES_H

#include "wrong.h"

/* A multiple of every element's size. */
enum { GRAIN = 16, MISMATCH_BYTES = 5000 * GRAIN };

/* How the test writes and reads the numbers. */
enum form { INT8, INT16, INT32, INT64, FLOAT, DOUBLE };

struct mismatch {
    const char *name;
    MPI_Op op;
    MPI_Datatype origin, target;
    enum form form;
    int result;       /* of OPERAND on INITIAL */
    bool any_handler; /* CH3RMA_CHECKS=auto accepts it even where errors are not fatal */
};

enum { INITIAL = 5, OPERAND = -3 };

#define MISMATCH(op, origin, target, ...)                                                          \
    {                                                                                              \
#op " from " #origin " to " #target, op, origin, target, __VA_ARGS__                       \
    }

static inline void for_each_mismatch(void (*test)(const struct mismatch *, const struct window *),
                                     const struct window *window)
{
    const struct mismatch rows[] = {
        MISMATCH(MPI_SUM, MPI_UNSIGNED_CHAR, MPI_SIGNED_CHAR, INT8, 2, true),
        MISMATCH(MPI_SUM, MPI_SHORT, MPI_UINT16_T, INT16, 2, true),
        MISMATCH(MPI_SUM, MPI_UNSIGNED, MPI_INT, INT32, 2, true),
        MISMATCH(MPI_MAX, MPI_UNSIGNED, MPI_INT, INT32, INITIAL, true),
        MISMATCH(MPI_BXOR, MPI_LONG_LONG, MPI_UINT64_T, INT64, INITIAL ^ OPERAND, true),
        MISMATCH(MPI_REPLACE, MPI_INT, MPI_BYTE, INT32, OPERAND, true),
        MISMATCH(MPI_REPLACE, MPI_BYTE, MPI_DOUBLE, DOUBLE, OPERAND, true),
        MISMATCH(MPI_NO_OP, MPI_BYTE, MPI_DOUBLE, DOUBLE, INITIAL, true),
        MISMATCH(MPI_NO_OP, MPI_INT, MPI_BYTE, INT32, INITIAL, true),
        MISMATCH(MPI_SUM, MPI_C_DOUBLE_COMPLEX, MPI_DOUBLE, DOUBLE, 2, false),
        MISMATCH(MPI_SUM, MPI_FLOAT, MPI_C_FLOAT_COMPLEX, FLOAT, 2, false),
        MISMATCH(MPI_SUM, MPI_BYTE, MPI_DOUBLE, DOUBLE, 2, false),
        MISMATCH(MPI_MIN, MPI_BYTE, MPI_INT, INT32, OPERAND, false),
        MISMATCH(MPI_REPLACE, MPI_DOUBLE, MPI_INT64_T, DOUBLE, OPERAND, false),
        MISMATCH(MPI_REPLACE, MPI_SHORT, MPI_FLOAT, INT16, OPERAND, false),
    };
    for (int i = 0; i < LENGTH(rows); i++) {
        stage = rows[i].name;
        test(&rows[i], window);
    }
}

static inline void fill_with(void *memory, int bytes, enum form form, int value)
{
    const union {
        int8_t int8;
        int16_t int16;
        int32_t int32;
        int64_t int64;
        float single;
        double twice;
    } numbers[] = {{.int8 = (int8_t)value}, {.int16 = (int16_t)value}, {.int32 = value},
                   {.int64 = value},        {.single = (float)value},  {.twice = value}};
    static const size_t sizes[] = {1, 2, 4, 8, sizeof(float), sizeof(double)};
    for (size_t offset = 0; offset < (size_t)bytes; offset += sizes[form])
        memcpy((char *)memory + offset, &numbers[form], sizes[form]);
}

static inline bool is_filled_with(const void *memory, int bytes, enum form form, int value)
{
    static char wanted[MISMATCH_BYTES];
    fill_with(wanted, bytes, form, value);
    return !memcmp(memory, wanted, (size_t)bytes);
}

static inline struct transfer mismatched(const struct mismatch *row, const struct window *window,
                                         int rank, int bytes)
{
    int origin_size;
    int target_size;
    MPI_Type_size(row->origin, &origin_size);
    MPI_Type_size(row->target, &target_size);
    return (struct transfer){
        window->win,         rank,        at(window, rank, 0), bytes / origin_size,
        bytes / target_size, row->origin, row->target,         row->op};
}

/* In a passive epoch, with nobody else at work on that rank. */
static inline void check_mismatch_on(const struct mismatch *row, const struct window *window,
                                     int rank, int bytes)
{
    static char held[MISMATCH_BYTES];
    const struct transfer transfer = mismatched(row, window, rank, bytes);
    for (enum call call = ACCUMULATE; call < FETCH_AND_OP; call++) {
        const bool fetches = call == GET_ACCUMULATE || call == RGET_ACCUMULATE;
        if (row->op == MPI_NO_OP && !fetches)
            continue;
        fill_with(held, bytes, row->form, INITIAL);
        fill_with(source_buffer, bytes, row->form, OPERAND);
        MPI_Put(held, bytes, MPI_BYTE, rank, transfer.displacement, bytes, MPI_BYTE, window->win);
        MPI_Win_flush(rank, window->win);
        CHECK_ACCEPTED(attempt(call, &transfer));
        CHECK_ACCEPTED(MPI_Win_flush(rank, window->win));
        MPI_Get(held, bytes, MPI_BYTE, rank, transfer.displacement, bytes, MPI_BYTE, window->win);
        MPI_Win_flush(rank, window->win);
        CHECK(is_filled_with(held, bytes, row->form, row->result),
              "%s of %d bytes left wrong ones on rank %d", call_name(call), bytes, rank);
        CHECK(!fetches || is_filled_with(result_buffer, bytes, row->form, INITIAL),
              "%s of %d bytes fetched wrong ones from rank %d", call_name(call), bytes, rank);
        memset(result_buffer, 0, (size_t)bytes);
    }
}

/* Stock CH3 asserts that the types are equal wherever the origin reaches the memory itself. */
static inline bool can_mismatch(const struct window *window, int rank)
{
    return !on_stock() || (window->flavor != ALLOCATE && rank != me);
}

/* Inside lock_all; rank 0 does the work. */
static inline void check_mismatch_works(const struct mismatch *row, const struct window *window)
{
    for (int rank = 0; me == 0 && rank < ranks; rank++) {
        if (!can_mismatch(window, rank))
            continue;
        check_mismatch_on(row, window, rank, GRAIN);
        check_mismatch_on(row, window, rank, MISMATCH_BYTES);
    }
}

#endif
