/* A window of 1 GiB gives right answers under a memlock limit that is far too small for it. */
#include "pinning/pinning.h"

enum { WINDOW_BYTES = 1 << 30, PIECE = 128 * 1024, PIECES = 3 };

static size_t offset_of_piece(int piece)
{
    return (size_t)piece * ((WINDOW_BYTES - PIECE) / (PIECES - 1));
}

static void use_large_window(enum flavor flavor)
{
    struct window window = window_untouched(flavor, WINDOW_BYTES, MPI_INFO_NULL, WORLD);
    const int patterns[PIECES] = {new_pattern(), new_pattern(), new_pattern()};
    for (int i = 0; i < PIECES; i++) {
        fill(witness(), PIECE, patterns[i]);
        put_at(&window, offset_of_piece(i), witness(), PIECE);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < PIECES; i++) {
        get_at(&window, offset_of_piece(i), witness(), PIECE);
        CHECK(holds(witness(), PIECE, patterns[i]), "a get of piece %d gave other data", i);
        MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window.win);
        CHECK(holds((char *)window.memory + offset_of_piece(i), PIECE, patterns[i]),
              "piece %d missed the window", i);
        MPI_Win_unlock(me, window.win);
    }
    struct sighting key;
    CHECK(spy_registrations_over(window.memory, WINDOW_BYTES, true, &key) == 0,
          "the window was pinned after all");
    window_close(&window);
}

int main(int argc, char **argv)
{
    begin_pinning(argc, argv);
    for_each_flavor(use_large_window);
    return end_pinning();
}
