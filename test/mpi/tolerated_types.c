/* Accumulates between types that differ only in name give the evident result, and a transfer whose
 * receiving side has no bytes moves none. Erroneous but common.
 * ranks: 2
 * tolerated: yes
 * also with: CH3RMA_CHECKS=loose
 * stock: passes
 */
#include "mismatches.h"
#include "tolerated.h"

static void receive_nothing(const struct window *window, int rank)
{
    stage = "a receiving side of no bytes";
    memset(source_buffer, SOURCE_BYTE, sizeof(long));
    for (enum call call = 0; call <= RACCUMULATE; call++) {
        const bool reads = call == GET || call == RGET;
        if (on_stock() && !reads)
            continue; /* on some routes it writes the bytes all the same */
        struct transfer transfer = longs(window->win, rank, at(window, rank, 0), reads ? 0 : 1);
        transfer.target_count = reads ? 1 : 0;
        CHECK_ACCEPTED(attempt(call, &transfer));
        CHECK_ACCEPTED(MPI_Win_flush(rank, window->win));
    }
}

/* Derived types, whose elements lie apart. */
static void add_to_every_second_double(const struct window *window, int rank)
{
    const double complex_numbers[] = {1, 2, 3, 4};
    double held[8] = {0};
    MPI_Datatype apart;
    stage = "complex numbers to a vector of doubles";
    MPI_Type_vector(4, 1, 2, MPI_DOUBLE, &apart);
    MPI_Type_commit(&apart);
    MPI_Put(held, 8, MPI_DOUBLE, rank, at(window, rank, 0), 8, MPI_DOUBLE, window->win);
    MPI_Win_flush(rank, window->win);
    for (int i = 0; i < 2; i++)
        MPI_Accumulate(complex_numbers, 2, MPI_C_DOUBLE_COMPLEX, rank, at(window, rank, 0), 1,
                       apart, MPI_SUM, window->win);
    MPI_Win_flush(rank, window->win);
    MPI_Get(held, 8, MPI_DOUBLE, rank, at(window, rank, 0), 8, MPI_DOUBLE, window->win);
    MPI_Win_flush(rank, window->win);
    for (int i = 0; i < LENGTH(held); i++)
        CHECK(held[i] == (i % 2 ? 0 : i + 2), "double %d on rank %d is %g", i, rank, held[i]);
    MPI_Type_free(&apart);
}

static void test(enum flavor flavor)
{
    struct window window = tolerant_window(flavor, MISMATCH_BYTES);
    MPI_Win_lock_all(0, window.win);
    for (int rank = 0; rank < ranks; rank++)
        receive_nothing(&window, rank);
    settle(window.win);
    CHECK(all_zero(window.memory, MISMATCH_BYTES), "bytes reached a target that takes none");
    MPI_Barrier(WORLD);
    for_each_mismatch(check_mismatch_works, &window);
    for (int rank = 0; me == 0 && rank < ranks; rank++)
        if (can_mismatch(&window, rank))
            add_to_every_second_double(&window, rank);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
