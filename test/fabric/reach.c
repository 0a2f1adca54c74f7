/* Makes a window on each of several copies of the world, puts a few packets' worth round a ring,
 * and prints who served the last window. Its ranks may differ in their ports. */
#include "mpi/case.h"

enum { COPIES = 3, WORDS = 2048 };

static void put_round_a_ring(MPI_Comm comm, char transport[TRANSPORT_BYTES])
{
    static int source[WORDS];
    int *memory;
    MPI_Win win;
    MPI_Info info;
    int found;
    MPI_Win_allocate(sizeof source, sizeof(int), MPI_INFO_NULL, comm, &memory, &win);
    for (int i = 0; i < WORDS; i++)
        source[i] = me * WORDS + i;
    MPI_Win_fence(0, win);
    MPI_Put(source, WORDS, MPI_INT, (me + 1) % ranks, 0, WORDS, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < WORDS; i++)
        CHECK(memory[i] == (me + ranks - 1) % ranks * WORDS + i, "word %d is %d", i, memory[i]);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "ch3rma_transport", TRANSPORT_BYTES - 1, transport, &found);
    if (!found)
        (void)snprintf(transport, TRANSPORT_BYTES, "none");
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

int main(void)
{
    char transport[TRANSPORT_BYTES];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    for (int copy = 0; copy < COPIES; copy++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        put_round_a_ring(comm, transport);
        MPI_Comm_free(&comm);
    }
    if (me == 0)
        printf("served by: %s\n", transport);
    return end();
}
