/* A source may be overwritten as soon as its transfer is locally complete, by flush_local or by its
 * request, and a burst that outruns every bounce buffer still delivers each block's own data.
 * ranks: 2
 */
#include "case.h"

enum { WINDOW_BYTES = 4 << 20, MOST_BLOCKS = 1500 };
enum completion { FLUSH_LOCAL, PUT_REQUEST, ACCUMULATE_REQUEST, NEVER, COMPLETIONS };

static unsigned char sources[WINDOW_BYTES];

static unsigned char mark(int block, enum completion completion)
{
    return (unsigned char)(1 + (block * 7 + completion) % 255);
}

static void send_block(const struct window *window, int block, int bytes,
                       enum completion completion)
{
    size_t offset = (size_t)block * bytes;
    unsigned char *source = completion == NEVER ? &sources[offset] : sources;
    MPI_Aint to = at(window, 1, offset);
    MPI_Request request = MPI_REQUEST_NULL;
    memset(source, mark(block, completion), bytes);
    if (completion == PUT_REQUEST)
        MPI_Rput(source, bytes, MPI_BYTE, 1, to, bytes, MPI_BYTE, window->win, &request);
    else if (completion == ACCUMULATE_REQUEST)
        MPI_Raccumulate(source, bytes, MPI_BYTE, 1, to, bytes, MPI_BYTE, MPI_REPLACE, window->win,
                        &request);
    else
        MPI_Put(source, bytes, MPI_BYTE, 1, to, bytes, MPI_BYTE, window->win);
    if (completion == FLUSH_LOCAL)
        MPI_Win_flush_local(1, window->win);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void burst(const struct window *window, int bytes, enum completion completion)
{
    int blocks = completion == NEVER ? MOST_BLOCKS : 12;
    if (blocks > WINDOW_BYTES / bytes)
        blocks = WINDOW_BYTES / bytes;
    for (int block = 0; me == 0 && block < blocks; block++)
        send_block(window, block, bytes, completion);
    settle(window->win);
    for (int block = 0; me == 1 && block < blocks; block++) {
        const unsigned char *found = (unsigned char *)window->memory + (size_t)block * bytes;
        CHECK(found[0] == mark(block, completion) && !memcmp(found, found + 1, bytes - 1),
              "block %d of %d bytes, completed in way %d, is wrong", block, bytes, completion);
    }
    MPI_Barrier(WORLD);
}

static void test(enum flavor flavor)
{
    static const int sizes[] = {8, 300, 3000, 20000, 300000};
    struct window window = window_open(flavor, WINDOW_BYTES);
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < LENGTH(sizes); i++)
        for (enum completion completion = 0; completion < COMPLETIONS; completion++)
            burst(&window, sizes[i], completion);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
