/* Freeing a window leaves the others working, even those that expose the very same memory, and
 * whichever of them was made first.
 * ranks: 2
 */
#include "case.h"

enum { WINDOWS = 3, BYTES = 300000 };

static void exchange(MPI_Win win, MPI_Aint displacement, const char *exposed)
{
    static char source[BYTES];
    static char round;
    memset(source, ++round, BYTES);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(source, BYTES, MPI_BYTE, 1 - me, displacement, BYTES, MPI_BYTE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(!memcmp(exposed, source, BYTES), "round %d did not arrive", round);
}

static void test_separate_memory(enum flavor flavor)
{
    struct window windows[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        windows[i] = window_open(flavor, BYTES);
    for (int freed = 0; freed < WINDOWS; freed++) {
        window_close(&windows[freed]);
        for (int i = 0; i < WINDOWS; i++)
            if (i != freed)
                exchange(windows[i].win, at(&windows[i], 1 - me, 0), windows[i].memory);
        windows[freed] = window_open(flavor, BYTES);
    }
    for (int i = 0; i < WINDOWS; i++)
        window_close(&windows[i]);
}

static void test_same_memory(enum flavor flavor)
{
    struct window owner = window_open(flavor, BYTES);
    MPI_Win views[2];
    for (int i = 0; i < LENGTH(views); i++) {
        MPI_Win_create(owner.memory, BYTES, 1, MPI_INFO_NULL, WORLD, &views[i]);
        check_transport(views[i]);
        exchange(views[i], 0, owner.memory);
    }
    MPI_Win_free(&views[0]);
    exchange(views[1], 0, owner.memory);
    MPI_Win_free(&views[1]);
    exchange(owner.win, at(&owner, 1 - me, 0), owner.memory);
    window_close(&owner);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test_separate_memory);
    for_each_flavor(test_same_memory);
    return end();
}
