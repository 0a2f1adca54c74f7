/* A datatype's layout is its own: after its handle has been reused, among thousands of live types,
 * and with more blocks than the host is asked to list at once.
 * ranks: 2 */
#include "mpi/case.h"

enum { LIVE_TYPES = 2100, MOST_BLOCKS = 700000, WORDS = 4 * MOST_BLOCKS };

static int *fetched;

/* Irregular, and with some blocks that touch. */
static int place_of(int block)
{
    return 4 * block + block * 7 % 11 % 4;
}

static void get_words(const struct window *window, int count, MPI_Datatype type)
{
    MPI_Get(fetched, count, MPI_INT, 1 - me, at(window, 1 - me, 0), 1, type, window->win);
    MPI_Win_flush(1 - me, window->win);
}

static void reuse_handles(const struct window *window)
{
    static MPI_Datatype types[LIVE_TYPES];
    for (int round = 2; round < 4; round++) {
        for (int i = 0; i < LIVE_TYPES; i++) {
            MPI_Type_vector(2, 1, round * (i + 1), MPI_INT, &types[i]);
            MPI_Type_commit(&types[i]);
        }
        for (int i = 0; i < 2 * LIVE_TYPES; i++) {
            get_words(window, 2, types[i % LIVE_TYPES]);
            CHECK(fetched[1] == round * (i % LIVE_TYPES + 1), "type %d read word %d", i,
                  fetched[1]);
        }
        for (int i = 0; i < LIVE_TYPES; i++)
            MPI_Type_free(&types[i]);
    }
}

static void check_blocks(const struct window *window, int blocks, bool regular)
{
    int *places = zeroed((size_t)blocks * sizeof *places);
    for (int i = 0; i < blocks; i++)
        places[i] = regular ? 3 * i : place_of(i);
    MPI_Datatype type;
    if (regular)
        MPI_Type_vector(blocks, 1, 3, MPI_INT, &type);
    else
        MPI_Type_create_indexed_block(blocks, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    get_words(window, blocks, type);
    CHECK(!memcmp(fetched, places, (size_t)blocks * sizeof *places), "%d blocks are wrong", blocks);
    MPI_Type_free(&type);
    free(places);
}

int main(void)
{
    static const int block_counts[] = {1, 127, 128, 129, 1152, 1153, MOST_BLOCKS};
    begin(2, MPI_THREAD_SINGLE);
    fetched = zeroed(MOST_BLOCKS * sizeof *fetched);
    struct window window = window_open(ALLOCATE, WORDS * sizeof(int));
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < WORDS; i++)
        ((int *)window.memory)[i] = i;
    settle(window.win);
    reuse_handles(&window);
    for (int i = 0; i < 2 * LENGTH(block_counts); i++)
        check_blocks(&window, block_counts[i / 2], i % 2);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    free(fetched);
    return end();
}
