/* Memory that MPI allocated is sent, freed and allocated again. A host that caches registrations
 * must never send from, or receive into, the pages that the address had before. Only such a host
 * (MVAPICH2), between nodes, can fail this.
 * ranks: 2
 * stock: passes
 */
#include "case.h"

enum { ROUNDS = 3 };
enum source { ALLOC_MEM, ALLOCATED_WINDOW, SHARED_WINDOW, SOURCES };

/* Each rank sends once and receives once, and no two messages are alike. */
static void exchange(unsigned *cells, unsigned count)
{
    static unsigned first;
    for (int sender = 0; sender < ranks; sender++, first += count) {
        unsigned wrong = 0;
        for (unsigned i = 0; i < count; i++)
            cells[i] = me == sender ? first + i : 0;
        if (me == sender)
            MPI_Send(cells, (int)count, MPI_UNSIGNED, 1 - me, 0, WORLD);
        else
            MPI_Recv(cells, (int)count, MPI_UNSIGNED, sender, 0, WORLD, MPI_STATUS_IGNORE);
        for (unsigned i = 0; i < count; i++)
            wrong += cells[i] != first + i;
        CHECK(!wrong, "%u of %u words from rank %d are wrong", wrong, count, sender);
    }
}

static void allocate_and_exchange(enum source source, MPI_Aint bytes, MPI_Comm node)
{
    unsigned *cells = NULL;
    MPI_Win win = MPI_WIN_NULL;
    if (source == ALLOC_MEM)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &cells);
    else if (source == ALLOCATED_WINDOW)
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &cells, &win);
    else
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, node, &cells, &win);
    exchange(cells, (unsigned)((size_t)bytes / sizeof *cells));
    if (source == ALLOC_MEM) {
        MPI_Free_mem(cells);
    } else {
        check_transport(win);
        MPI_Win_free(&win);
    }
}

int main(void)
{
    static const char *const names[SOURCES] = {"MPI_Alloc_mem", "MPI_Win_allocate",
                                               "MPI_Win_allocate_shared"};
    static const MPI_Aint sizes[] = {16 << 10, 100000, 512 << 10, 4 << 20};
    begin(2, MPI_THREAD_SINGLE);
    MPI_Comm node = node_comm();
    for (enum source source = 0; source < SOURCES; source++) {
        stage = names[source];
        for (int i = 0; i < LENGTH(sizes); i++)
            for (int round = 0; round < ROUNDS; round++)
                allocate_and_exchange(source, sizes[i], node);
    }
    MPI_Comm_free(&node);
    return end();
}
