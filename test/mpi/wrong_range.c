/* A transfer that reaches outside its target's window is MPI_ERR_RMA_RANGE, and not even the part
 * that would fit is moved. The limit is the target's, whose size and unit differ from the origin's.
 * ranks: 3
 * setting: CH3RMA_CHECKS=strict
 * also with: CH3RMA_CHECKS=auto
 */
#include "wrong.h"

static size_t bytes_of(int rank)
{
    return 100000 + 1000 * (size_t)rank;
}

static void check_outside(const struct transfer *transfer, enum call calls)
{
    for (enum call call = 0; call < calls; call++)
        CHECK_REFUSED(attempt(call, transfer), MPI_ERR_RMA_RANGE, "%s|target %d|%zu",
                      call_name(call), transfer->rank, bytes_of(transfer->rank));
}

static void past_the_end(MPI_Win win, int rank)
{
    MPI_Aint end = (MPI_Aint)bytes_of(rank);
    const MPI_Aint displacements[] = {end, end - 7, end + ((MPI_Aint)1 << 32)};
    for (int i = 0; i < LENGTH(displacements); i++) {
        struct transfer one = longs(win, rank, displacements[i], 1);
        check_outside(&one, CALLS);
    }
    struct transfer overflowing = longs(win, rank, INTPTR_MAX - 3, 1);
    for (enum call call = 0; call < CALLS; call++)
        CHECK_REFUSED(attempt(call, &overflowing), MPI_ERR_RMA_RANGE, "target %d|%ld", rank,
                      (long)overflowing.displacement);
    struct transfer few = longs(win, rank, end - 16, 3);
    struct transfer many = longs(win, rank, 8, (int)(end / 8));
    check_outside(&few, FETCH_AND_OP);
    check_outside(&many, FETCH_AND_OP);
    CHECK_REFUSED(attempt(PUT, &few), MPI_ERR_RMA_RANGE, "%ld", (long)few.displacement);
}

static void with_one_word_outside(MPI_Win win, int rank, MPI_Aint stride, int words)
{
    MPI_Datatype spaced;
    MPI_Datatype strided;
    MPI_Type_create_resized(MPI_LONG, 0, stride, &spaced);
    MPI_Type_create_hvector(words, 1, stride, MPI_LONG, &strided);
    MPI_Type_commit(&spaced);
    MPI_Type_commit(&strided);
    struct transfer transfer = longs(win, rank, 8, words);
    transfer.target_type = spaced;
    check_outside(&transfer, FETCH_AND_OP);
    transfer.target_type = strided;
    transfer.target_count = 1;
    check_outside(&transfer, FETCH_AND_OP);
    MPI_Type_free(&spaced);
    MPI_Type_free(&strided);
}

static void before_the_start(MPI_Win win, int rank)
{
    struct transfer transfer = longs(win, rank, -8, 1);
    for (enum call call = 0; call < CALLS; call++)
        CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_DISP, "%s|-8", call_name(call));
}

/* The memory behind a created window may well be the program's, so the way out is named. */
static void check_advice(MPI_Win win, int rank)
{
    struct transfer transfer = longs(win, rank, (MPI_Aint)bytes_of(rank), 1);
    for (enum call call = 0; call < CALLS; call++)
        CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_RMA_RANGE, "CH3RMA_CHECKS=loose");
}

static void test(enum flavor flavor)
{
    if (flavor == DYNAMIC)
        return; /* wrong_dynamic.c */
    struct window window = forgiving_window(flavor, bytes_of(me));
    MPI_Win_lock_all(0, window.win);
    for (int rank = 0; rank < ranks; rank++) {
        past_the_end(window.win, rank);
        before_the_start(window.win, rank);
        if (flavor != ALLOCATE)
            check_advice(window.win, rank);
        with_one_word_outside(window.win, rank, (MPI_Aint)bytes_of(rank) - 8, 2);
        with_one_word_outside(window.win, rank, -8, 3);
        struct transfer last_word = longs(window.win, rank, (MPI_Aint)bytes_of(rank) - 8, 1);
        CHECK_ACCEPTED(attempt(RGET, &last_word));
    }
    CHECK_ACCEPTED(MPI_Win_unlock_all(window.win));
    check_untouched_and_usable(&window, bytes_of(me));
}

/* With rank 1's unit, the second displacement wraps round to byte 0. */
static void test_units(void)
{
    MPI_Win win;
    void *memory;
    stage = "units";
    MPI_Win_allocate((MPI_Aint)bytes_of(me), 4 << me, MPI_INFO_NULL, WORLD, &memory, &win);
    check_transport(win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    memset(memory, 0, bytes_of(me));
    MPI_Win_fence(0, win);
    struct transfer just_past = longs(win, 1, (MPI_Aint)bytes_of(1) / 8, 1);
    struct transfer wrapping = longs(win, 1, (MPI_Aint)1 << 61, 1);
    for (enum call call = PUT; call <= GET; call++) {
        CHECK_REFUSED(attempt(call, &just_past), MPI_ERR_RMA_RANGE, "%s|target 1", call_name(call));
        CHECK_REFUSED(attempt(call, &wrapping), MPI_ERR_RMA_RANGE, "%s|target 1", call_name(call));
    }
    CHECK_ACCEPTED(MPI_Win_fence(0, win));
    CHECK(all_zero(memory, bytes_of(me)), "a wrong call wrote to the window");
    MPI_Win_free(&win);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    test_units();
    return end();
}
