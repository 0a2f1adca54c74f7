/* A block of a matrix that is given column by column moves by rows, in tiles, and in several active
 * messages. Every word must land where the type map says, and no other may change.
 * ranks: 2
 * stock: passes
 * also with: CH3RMA_SHARE_PAGES=no
 */
#include "case.h"

enum { WORDS = 40000, FIRST = 3 };

/* In ints. */
static const struct shape {
    int rows, columns, width, row_length;
} shapes[] = {{16, 4, 2, 8},    {17, 5, 2, 33},      {96, 96, 2, 200}, {33, 47, 1, 50},
              {19, 18, 3, 100}, {16, 1101, 2, 2300}, {131, 3, 2, 64},  {2, 40, 2, 90}};

static MPI_Datatype columns_of(struct shape shape)
{
    MPI_Datatype column;
    MPI_Datatype columns;
    MPI_Type_vector(shape.rows, shape.width, shape.row_length, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, shape.width * (MPI_Aint)sizeof(int), &columns);
    MPI_Type_commit(&columns);
    MPI_Type_free(&column);
    return columns;
}

static int place_of(struct shape shape, int packed)
{
    const int block = packed / shape.width;
    return FIRST + block % shape.rows * shape.row_length + block / shape.rows * shape.width +
           packed % shape.width;
}

static void transpose(const struct window *window, struct shape shape)
{
    static int sent[WORDS], fetched[WORDS], matrix[WORDS], wanted[WORDS];
    const int other = 1 - me;
    const int count = shape.rows * shape.columns * shape.width;
    const MPI_Aint start = at(window, other, 0);
    const MPI_Aint first = at(window, other, FIRST * sizeof(int));
    MPI_Datatype columns = columns_of(shape);
    for (int k = 0; k < WORDS; k++)
        sent[k] = k + 1, wanted[k] = fetched[k] = -1;
    MPI_Put(wanted, WORDS, MPI_INT, other, start, WORDS, MPI_INT, window->win);
    MPI_Win_flush(other, window->win);
    MPI_Put(sent, count, MPI_INT, other, first, shape.columns, columns, window->win);
    MPI_Win_flush(other, window->win);
    MPI_Accumulate(sent, count, MPI_INT, other, first, shape.columns, columns, MPI_SUM,
                   window->win);
    MPI_Win_flush(other, window->win);
    MPI_Get(fetched, count, MPI_INT, other, first, shape.columns, columns, window->win);
    MPI_Type_free(&columns);
    MPI_Get(matrix, WORDS, MPI_INT, other, start, WORDS, MPI_INT, window->win);
    MPI_Win_flush(other, window->win);
    int wrong = fetched[count] != -1;
    for (int k = 0; k < count; k++) {
        wanted[place_of(shape, k)] = 2 * sent[k];
        wrong += fetched[k] != 2 * sent[k];
    }
    CHECK(wrong == 0, "%d by %d: %d fetched words are wrong", shape.rows, shape.columns, wrong);
    CHECK(memcmp(matrix, wanted, sizeof matrix) == 0, "%d by %d: the matrix is wrong", shape.rows,
          shape.columns);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, WORDS * sizeof(int));
    MPI_Win_lock_all(0, window.win);
    for (int k = 0; k < LENGTH(shapes); k++)
        transpose(&window, shapes[k]);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
