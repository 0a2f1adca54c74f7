/* A program with windows frees a communicator that holds messages which nobody received, as
 * OpenCoarrays does. An attribute's callback still gets the one that it asks for.
 * ranks: 2
 * tolerated: maybe
 */
#include "mpi/case.h"

enum { STRAY, AWAITED };

static int awaited = -1;

static int receive_awaited(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    return MPI_Recv(&awaited, 1, MPI_INT, 1 - me, AWAITED, comm, MPI_STATUS_IGNORE);
}

int main(void)
{
    MPI_Comm comm;
    int key;
    begin(2, MPI_THREAD_SINGLE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, receive_awaited, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    struct window window = window_on(comm, ALLOCATE, sizeof(long));
    MPI_Send(&me, 1, MPI_INT, 1 - me, STRAY, comm);
    MPI_Send(&me, 1, MPI_INT, 1 - me, AWAITED, comm);
    MPI_Send(NULL, 0, MPI_INT, 1 - me, STRAY, comm);
    window_close_on(comm, &window);
    begin_patience("the callback's message was discarded");
    MPI_Comm_free(&comm);
    end_patience();
    CHECK(awaited == 1 - me, "the callback received %d", awaited);
    MPI_Comm_free_keyval(&key);
    return end();
}
