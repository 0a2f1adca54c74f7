/* The engine still works inside the attribute callbacks of MPI_COMM_SELF and MPI_COMM_WORLD, which
 * MPI_Finalize runs: libraries free their windows there.
 * ranks: 2 */
#include "mpi/case.h"

static int callbacks;

static int use_and_free(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)extra;
    struct window *window = value;
    long word = 10 + me;
    MPI_Win_fence(0, window->win);
    put_word(window, 1 - me, 0, &word);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(own_word(window, 0) == 11 - me, "the put is lost");
    window_close(window);
    callbacks++;
    return MPI_SUCCESS;
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    struct window windows[] = {window_open(CREATE, sizeof(long)),
                               window_open(ALLOCATE, sizeof(long))};
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_and_free, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &windows[0]);
#ifdef OPEN_MPI /* it has shut down before it comes to MPI_COMM_WORLD's */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_and_free, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &windows[1]);
#else
    MPI_Comm_set_attr(WORLD, key, &windows[1]);
#endif
    MPI_Finalize();
    CHECK(callbacks == 2, "%d callbacks ran", callbacks);
    if (me == 0 && !errors)
        puts(" No Errors");
    return errors != 0;
}
