/* Concurrent sums into a subarray patch must hit exactly that patch, with an origin type of
 * absolute addresses (MPI_BOTTOM) or of non-zero lower bound, and with the types freed while the
 * operations are still pending.
 * ranks: 3
 */
#include "case.h"

enum { ROWS = 40, COLUMNS = 50, HEIGHT = 17, WIDTH = 23, TOP = 5, LEFT = 9, SKIP = 3 };

static double source[SKIP + HEIGHT * WIDTH];

static void add_to_every_patch(const struct window *window, bool absolute)
{
    MPI_Datatype from;
    MPI_Datatype patch;
    MPI_Aint where = SKIP * sizeof(double);
    if (absolute)
        MPI_Get_address(&source[SKIP], &where);
    MPI_Type_create_hindexed(1, (int[]){HEIGHT * WIDTH}, &where, MPI_DOUBLE, &from);
    MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, (int[]){HEIGHT, WIDTH}, (int[]){TOP, LEFT},
                             MPI_ORDER_C, MPI_DOUBLE, &patch);
    MPI_Type_commit(&from);
    MPI_Type_commit(&patch);
    for (int rank = 0; rank < ranks; rank++)
        MPI_Accumulate(absolute ? MPI_BOTTOM : source, 1, from, rank, at(window, rank, 0), 1, patch,
                       MPI_SUM, window->win);
    MPI_Type_free(&from);
    MPI_Type_free(&patch);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(double[ROWS][COLUMNS]));
    const double *found = window.memory;
    MPI_Win_lock_all(0, window.win);
    add_to_every_patch(&window, false);
    add_to_every_patch(&window, true);
    settle(window.win);
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int row = i / COLUMNS - TOP;
        int column = i % COLUMNS - LEFT;
        bool inside = row >= 0 && row < HEIGHT && column >= 0 && column < WIDTH;
        double wanted = inside ? 12.0 * (row * WIDTH + column + 1) : 0;
        CHECK(found[i] == wanted, "element %d is %g, not %g", i, found[i], wanted);
    }
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(source); i++)
        source[i] = i < SKIP ? -1e9 : (i - SKIP + 1) * (me + 1);
    for_each_flavor(test);
    return end();
}
