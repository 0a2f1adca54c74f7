/* What the tests of tolerated errors share. Under CH3RMA_CHECKS=auto their windows keep the fatal
 * handler; under loose they get another, which must never be called. */
#ifndef CH3RMA_TEST_TOLERATED_H
#define CH3RMA_TEST_TOLERATED_H

#include "wrong.h"

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI dictates the type */
static inline void complain_of_error(MPI_Win *win, int *code, ...)
{
    (void)win;
    char message[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(*code, message, &length);
    complain(__LINE__, "not tolerated: %s", message);
}

static inline void choose_handler(MPI_Win win)
{
    if (!variable_is("CH3RMA_CHECKS", "loose"))
        return;
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(complain_of_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
}

static inline struct window tolerant_window(enum flavor flavor, size_t bytes)
{
    struct window window = window_open(flavor, bytes);
    choose_handler(window.win);
    return window;
}

/* In a passive epoch, on longs that hold zero: each call in turn must write, add or fetch. The
 * calls on one element run only if the transfer is of one. Leaves zeros. */
static inline void check_every_call(const struct transfer *transfer)
{
    long *source = (long *)source_buffer;
    long *result = (long *)result_buffer;
    const size_t bytes = (size_t)transfer->count * sizeof(long);
    long times = 0; /* the target holds this multiple of the source */
    for (enum call call = 0; call < (transfer->count == 1 ? COMPARE_AND_SWAP : FETCH_AND_OP);
         call++) {
        for (int i = 0; i < transfer->count; i++)
            source[i] = i + 1;
        memset(result, -1, bytes);
        CHECK_ACCEPTED(attempt(call, transfer));
        CHECK_ACCEPTED(MPI_Win_flush(transfer->rank, transfer->win));
        const bool reads = call == GET || call == RGET;
        const bool adds = call >= ACCUMULATE;
        const bool fetches = reads || (adds && call != ACCUMULATE && call != RACCUMULATE);
        for (int i = 0; fetches && i < transfer->count; i++)
            CHECK(result[i] == times * source[i], "%s of %d words from rank %d: word %d is %ld",
                  call_name(call), transfer->count, transfer->rank, i, result[i]);
        times = adds ? times + 1 : 1;
    }
    struct transfer clearing = *transfer;
    clearing.op = MPI_REPLACE;
    memset(source, 0, bytes);
    CHECK_ACCEPTED(attempt(GET_ACCUMULATE, &clearing));
    CHECK_ACCEPTED(MPI_Win_flush(transfer->rank, transfer->win));
    for (int i = 0; i < transfer->count; i++)
        CHECK(result[i] == times * (i + 1), "word %d of %d on rank %d ended as %ld", i,
              transfer->count, transfer->rank, result[i]);
    if (transfer->count == 1) {
        source[0] = 7;
        CHECK_ACCEPTED(attempt(COMPARE_AND_SWAP, transfer));
        CHECK_ACCEPTED(MPI_Win_flush(transfer->rank, transfer->win));
        source[0] = 0;
        CHECK_ACCEPTED(attempt(FETCH_AND_OP, &clearing));
        CHECK_ACCEPTED(MPI_Win_flush(transfer->rank, transfer->win));
        CHECK(result[0] == 7, "the swap on rank %d left %ld", transfer->rank, result[0]);
    }
    memset(result, 0, bytes);
}

/* The same, on every second long. */
static inline void check_every_call_strided(MPI_Win win, int rank, MPI_Aint displacement, int words)
{
    struct transfer transfer = longs(win, rank, displacement, words);
    MPI_Type_vector(words, 1, 2, MPI_LONG, &transfer.target_type);
    MPI_Type_commit(&transfer.target_type);
    transfer.target_count = 1;
    check_every_call(&transfer);
    MPI_Type_free(&transfer.target_type);
}

#endif
