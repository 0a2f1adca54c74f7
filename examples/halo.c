/* Heat spreads through the wall of a pipe. Each rank holds a strip of columns, and at every step
 * puts its outer columns into its neighbours' halos under post, start, complete and wait.
 * The result must equal that of one rank doing the whole pipe, bit for bit.
 *
 *   mpicc -O2 halo.c -o halo && mpiexec -n 2 ./halo [STEPS] */
#include "example.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 64, STRIP = 32 };

static long steps = 4000;

/* Columns 0 and width - 1 are halos; rows 0 and ROWS - 1 keep their temperature. */
struct grid {
    double *cells, *next;
    int width;
};

static struct grid make_grid(int first_column, int columns)
{
    struct grid grid = {.width = columns + 2};
    grid.cells = calloc(2 * (size_t)ROWS * grid.width, sizeof(double));
    if (!grid.cells) {
        fputs("halo: out of memory\n", stderr);
        exit(1);
    }
    grid.next = grid.cells + ROWS * grid.width;
    for (int column = 1; column <= columns; column++)
        grid.cells[column] = 100.0 + first_column + column;
    return grid;
}

static void spread_heat(const struct grid *grid)
{
    const int width = grid->width;
    const double *cells = grid->cells;
    for (int row = 1; row < ROWS - 1; row++)
        for (int at = row * width + 1; at < (row + 1) * width - 1; at++)
            grid->next[at] =
                (cells[at - 1] + cells[at + 1] + cells[at - width] + cells[at + width]) / 4;
    memcpy(grid->cells + width, grid->next + width, sizeof(double) * (ROWS - 2) * width);
}

static bool matches_whole_pipe(const struct grid *strip, int rank, int ranks)
{
    const struct grid whole = make_grid(0, ranks * STRIP);
    for (long step = 0; step < steps; step++) {
        for (double *row = whole.cells; row < whole.next; row += whole.width) {
            row[0] = row[whole.width - 2];
            row[whole.width - 1] = row[1];
        }
        spread_heat(&whole);
    }
    bool same = true;
    for (int row = 0; row < ROWS; row++)
        for (int column = 1; column <= STRIP; column++)
            same &= strip->cells[row * strip->width + column] ==
                    whole.cells[row * whole.width + rank * STRIP + column];
    free(whole.cells);
    return same;
}

/* Returns the seconds spent in exchanges. */
static double simulate(const struct grid *strip, int left, int right, MPI_Win win)
{
    MPI_Group world, neighbours;
    MPI_Datatype column;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, left == right ? 1 : 2, (int[]){left, right}, &neighbours);
    MPI_Type_vector(ROWS, 1, strip->width, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);

    double seconds = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (long step = 0; step < steps; step++) {
        seconds -= MPI_Wtime();
        MPI_Win_post(neighbours, 0, win);
        MPI_Win_start(neighbours, 0, win);
        MPI_Put(strip->cells + 1, 1, column, left, STRIP + 1, 1, column, win);
        MPI_Put(strip->cells + STRIP, 1, column, right, 0, 1, column, win);
        MPI_Win_complete(win);
        MPI_Win_wait(win);
        seconds += MPI_Wtime();
        spread_heat(strip);
    }
    MPI_Type_free(&column);
    MPI_Group_free(&neighbours);
    MPI_Group_free(&world);
    return seconds;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 1 && (steps = strtol(argv[1], NULL, 10)) < 1) {
        fputs("usage: halo [STEPS]\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    const struct grid strip = make_grid(rank * STRIP, STRIP);
    MPI_Win_create(strip.cells, (MPI_Aint)sizeof(double) * ROWS * strip.width, sizeof(double),
                   MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    const double seconds = simulate(&strip, (rank + ranks - 1) % ranks, (rank + 1) % ranks, win);
    if (rank == 0)
        printf("microseconds an exchange: %.2f\n", seconds / (double)steps * 1e6);
    const int status = report(win, matches_whole_pipe(&strip, rank, ranks));

    MPI_Win_free(&win);
    free(strip.cells);
    MPI_Finalize();
    return status;
}
