/* A neighbour reaches a dynamic window's only region by cross-memory attach, with no help from its
 * target, also after many larger regions have come and gone. The target is stopped meanwhile.
 * ranks: 2
 * routes: shm
 */
#include "process.h"

enum { ORIGIN = 0, TARGET = 1, BYTES = 1 << 20, LARGER = 40 };

static void get_from_stopped_target(const struct window *window, long value)
{
    long got = -1;
    *(long *)window->memory = value;
    settle(window->win);
    const pid_t stopped = stop_rank(TARGET);
    if (me == ORIGIN) {
        begin_patience("the get needs its target");
        get_word(window, TARGET, 0, &got);
        MPI_Win_flush(TARGET, window->win);
        end_patience();
        CHECK(got == value, "the get gave %ld", got);
        resume(stopped);
    }
    MPI_Barrier(WORLD);
}

int main(void)
{
    void *larger[LARGER];
    begin(2, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, BYTES);
    skip_without_cma(TARGET);
    MPI_Win_lock_all(0, window.win);
    add_to_word(&window, TARGET, 1, 1);
    stage = "at first";
    get_from_stopped_target(&window, 1);
    for (int i = 0; i < LARGER; i++) {
        larger[i] = zeroed(2 * BYTES);
        MPI_Win_attach(window.win, larger[i], 2 * BYTES);
    }
    for (int i = 0; i < LARGER; i++) {
        MPI_Win_detach(window.win, larger[i]);
        free(larger[i]);
    }
    stage = "after larger regions";
    get_from_stopped_target(&window, 2);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
    return end();
}
