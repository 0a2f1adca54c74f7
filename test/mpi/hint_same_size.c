/* Under same_size a node's leader allocates before it has heard the others' sizes. The window is
 * right even if the hint is not, or if only some ranks give it.
 * ranks: 4
 */
#include "case.h"

enum { LARGE = 1 << 18 };

static void check(const MPI_Aint sizes[MAX_RANKS], bool hints, bool shared, MPI_Comm comm)
{
    int self, members;
    MPI_Info info;
    MPI_Win win;
    char *own;
    MPI_Comm_rank(comm, &self);
    MPI_Comm_size(comm, &members);
    const int next = (self + 1) % members;
    const char mark = (char)(1 + self);
    MPI_Info_create(&info);
    MPI_Info_set(info, "same_size", hints ? "true" : "false");
    (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(sizes[self], 1, info, comm, &own, &win);
    check_transport(win);
    memset(own, -mark, (size_t)sizes[self]);
    MPI_Win_fence(0, win);
    MPI_Put(&mark, 1, MPI_CHAR, next, sizes[next] - 1, 1, MPI_CHAR, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(own[sizes[self] - 1] == 1 + (self + members - 1) % members, "the put is not there");
    CHECK(own[0] == -mark && !memcmp(own, own + 1, (size_t)sizes[self] - 2), "parts overlap");
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

int main(void)
{
    static const MPI_Aint sizes[][MAX_RANKS] = {{LARGE, LARGE, LARGE, LARGE},
                                                {LARGE, 3 * LARGE, LARGE, LARGE},
                                                {3 * LARGE, 8, LARGE, 8},
                                                {8, LARGE, 8, LARGE},
                                                {8, 8, 8, 8}};
    begin(4, MPI_THREAD_SINGLE);
    MPI_Comm node = node_comm();
    for (int k = 0; k < LENGTH(sizes); k++) {
        check(sizes[k], true, false, WORLD);
        check(sizes[k], me < 2, false, WORLD);
        check(sizes[k], true, true, node);
    }
    MPI_Comm_free(&node);
    return end();
}
