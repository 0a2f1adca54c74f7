/* A program can make as many communicators after it has used windows as before. Unlike stock CH3's,
 * the engine's windows cost none while they live, either, and can be made when none is left.
 * ranks: 2
 * stock: passes
 */
#include "case.h"

enum { OBJECTS = 12, MOST = 1 << 16 };

static MPI_Comm hoard[MOST];

/* Copies of MPI_COMM_SELF draw on the same ids, and need no messages. */
static int take_all_ids(void)
{
    int count = 0;
    while (count < MOST && MPI_Comm_dup(MPI_COMM_SELF, &hoard[count]) == MPI_SUCCESS)
        count++;
    return count;
}

static int give_back(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Comm_free(&hoard[i]);
    return count;
}

static void check_free_ids(int wanted, const char *when)
{
    const int found = give_back(take_all_ids());
    CHECK(found == wanted, "%d communicators fit %s, not %d", found, when, wanted);
}

static struct window used_window(MPI_Comm comm, enum flavor flavor)
{
    const long mine = me + 1;
    struct window window = window_on(comm, flavor, sizeof(long));
    MPI_Win_fence(0, window.win);
    put_word(&window, 1 - me, 0, &mine);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    CHECK(own_word(&window, 0) == 2 - me, "the put is lost");
    return window;
}

int main(void)
{
    MPI_Comm comms[OBJECTS];
    struct window windows[OBJECTS];
    begin(2, MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    warm_up(WORLD);
    for (int i = 0; i < OBJECTS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    const int ids = give_back(take_all_ids());
    CHECK(ids < MOST, "the host has more context ids than this test can count");

    for (int i = 0; i < OBJECTS; i++)
        windows[i] = used_window(comms[i], (enum flavor)(i % FLAVORS));
    if (!on_stock())
        check_free_ids(ids, "beside live windows");
    for (int i = 0; i < OBJECTS; i++)
        window_close(&windows[i]);
    check_free_ids(ids, "after the windows were freed");

    const int taken = take_all_ids();
    for (enum flavor flavor = 0; flavor < FLAVORS && !on_stock(); flavor++) {
        windows[0] = used_window(WORLD, flavor);
        window_close(&windows[0]);
    }
    give_back(taken);
    for (int i = 0; i < OBJECTS; i++)
        MPI_Comm_free(&comms[i]);
    check_free_ids(ids + OBJECTS, "after the communicators were freed");
    return end();
}
