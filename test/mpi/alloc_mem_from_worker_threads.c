/* Threads take and return blocks with MPI_Alloc_mem and MPI_Free_mem under MPI_THREAD_FUNNELED, and
 * no two are given the same bytes. Erroneous but common.
 * ranks: 1
 * routes: shm
 * stock: passes
 */
#include "case.h"

enum { WORKERS = 4, HELD = 16, STEPS = 200000, MOST_WORDS = 4096 };

static void *work(void *argument)
{
    const struct worker *worker = argument;
    unsigned seed = (unsigned)worker->index;
    long *blocks[HELD] = {0};
    int last[HELD] = {0};
    for (int step = 0; step < STEPS; step++) {
        const int slot = step < HELD ? step : rand_r(&seed) % HELD;
        const long mark = worker->index * HELD + slot;
        if (blocks[slot]) {
            CHECK(blocks[slot][0] == mark && blocks[slot][last[slot]] == mark,
                  "a block of thread %d was overwritten", worker->index);
            MPI_Free_mem(blocks[slot]);
        }
        last[slot] = rand_r(&seed) % MOST_WORDS;
        MPI_Alloc_mem((last[slot] + 1) * (MPI_Aint)sizeof(long), MPI_INFO_NULL, &blocks[slot]);
        blocks[slot][0] = blocks[slot][last[slot]] = mark;
    }
    for (int slot = 0; slot < HELD; slot++)
        MPI_Free_mem(blocks[slot]);
    return NULL;
}

int main(void)
{
    begin(1, MPI_THREAD_FUNNELED);
    struct window window = window_open(ALLOCATE, sizeof(long));
    run_threads(WORKERS, work, &window);
    window_close(&window);
    return end();
}
