/* The origin of MPI_Get_accumulate only has to fit its target (MPI-3.1, 11.3.4). The leading
 * elements are updated, the others stay, and the whole target range is fetched.
 * ranks: 3
 * setting: CH3RMA_CHECKS=strict
 * stock: passes
 */
#include "case.h"

enum { MOST = 20000, ADDED = 1000000, UNSET = -1 };

struct shape {
    int given, taken, stride;
    bool with_request;
};

static void update(const struct window *window, int rank, struct shape shape)
{
    static int source[MOST];
    static int result[MOST + 1];
    static int held[2 * MOST];
    if (on_stock() && shape.given == 0)
        return; /* it fetches nothing */
    const int span = shape.taken * shape.stride;
    const MPI_Aint first = at(window, rank, 0);
    MPI_Datatype type = MPI_INT;
    int count = shape.taken;
    if (shape.stride > 1) {
        MPI_Type_vector(shape.taken, 1, shape.stride, MPI_INT, &type);
        MPI_Type_commit(&type);
        count = 1;
    }
    for (int i = 0; i < span; i++)
        held[i] = i;
    for (int i = 0; i < shape.taken; i++)
        source[i] = ADDED;
    memset(result, UNSET, sizeof result);
    MPI_Put(held, span, MPI_INT, rank, first, span, MPI_INT, window->win);
    MPI_Win_flush(rank, window->win);
    if (shape.with_request) {
        MPI_Request request;
        MPI_Rget_accumulate(source, shape.given, MPI_INT, result, shape.taken, MPI_INT, rank, first,
                            count, type, MPI_SUM, window->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Get_accumulate(source, shape.given, MPI_INT, result, shape.taken, MPI_INT, rank, first,
                           count, type, MPI_SUM, window->win);
        MPI_Win_flush_local(rank, window->win);
    }
    for (int i = 0; i <= shape.taken; i++)
        CHECK(result[i] == (i < shape.taken ? i * shape.stride : UNSET),
              "%d of %d to rank %d: result %d is %d", shape.given, shape.taken, rank, i, result[i]);
    MPI_Win_flush(rank, window->win);
    MPI_Get(held, span, MPI_INT, rank, first, span, MPI_INT, window->win);
    MPI_Win_flush(rank, window->win);
    for (int i = 0; i < span; i++) {
        const bool updated = i % shape.stride == 0 && i / shape.stride < shape.given;
        CHECK(held[i] == i + (updated ? ADDED : 0), "%d of %d to rank %d: element %d is %d",
              shape.given, shape.taken, rank, i, held[i]);
    }
    if (shape.stride > 1)
        MPI_Type_free(&type);
}

static void test(enum flavor flavor)
{
    static const int sizes[][2] = {{0, 1},    {0, 4},       {1, 2},          {2, 4},
                                   {1, MOST}, {9000, MOST}, {MOST - 1, MOST}};
    if (on_stock() && flavor != ALLOCATE)
        return; /* by messages it adds rubbish to the other elements */
    struct window window = window_open(flavor, 2 * MOST * sizeof(int));
    MPI_Win_lock_all(0, window.win);
    for (int rank = 0; me == 0 && rank < ranks; rank++)
        for (int i = 0; i < LENGTH(sizes); i++)
            for (int form = 0; form < 4; form++)
                update(&window, rank,
                       (struct shape){sizes[i][0], sizes[i][1], 1 + form / 2, form % 2});
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
