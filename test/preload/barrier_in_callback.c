/* A library may use a communicator in its attribute's delete callback, when those of other
 * attributes have run already. Its barriers, which serve windows, still work then.
 * ranks: 2
 */
#include "mpi/case.h"

static int callbacks;

static int synchronise(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    callbacks++;
    return MPI_Barrier(comm);
}

static void add_callback(MPI_Comm comm)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, synchronise, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_free_keyval(&key);
}

int main(void)
{
    MPI_Comm comm;
    begin(2, MPI_THREAD_SINGLE);
    MPI_Comm_dup(WORLD, &comm);
    add_callback(comm);
    struct window window = window_on(comm, CREATE, sizeof(long));
    window_close_on(comm, &window);
    add_callback(comm);
    add_callback(comm);
    MPI_Comm_free(&comm);
    CHECK(callbacks == 3, "%d callbacks ran", callbacks);
    return end();
}
