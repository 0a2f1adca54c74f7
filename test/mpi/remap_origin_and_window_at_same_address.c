/* When fresh pages replace a buffer at the same address, later transfers must use the new pages,
 * for origin buffers and for re-attached window memory.
 * ranks: 2
 */
#include "case.h"

#include <sys/mman.h>

enum { BYTES = 1 << 20, ROUNDS = 8 };

static char *fresh_pages(char *address, bool unmap_first)
{
    if (address && unmap_first && munmap(address, BYTES))
        give_up("munmap failed");
    /* After munmap the address is only a hint, so no other mapping is harmed. */
    int fixed = address && !unmap_first ? MAP_FIXED : 0;
    char *pages =
        mmap(address, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | fixed, -1, 0);
    if (pages == MAP_FAILED)
        give_up("mmap failed");
    return pages;
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    int peer = 1 - me;
    char *source = NULL;
    char *read_back = NULL;
    char *exposed = NULL;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    check_transport(win);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Aint addresses[2];
        MPI_Aint mine;
        source = fresh_pages(source, round & 1);
        read_back = fresh_pages(read_back, round & 1);
        exposed = fresh_pages(exposed, round & 1);
        memset(source, 1 + 2 * round + me, BYTES);
        MPI_Win_attach(win, exposed, BYTES);
        MPI_Get_address(exposed, &mine);
        MPI_Win_sync(win);
        MPI_Allgather(&mine, 1, MPI_AINT, addresses, 1, MPI_AINT, WORLD);
        MPI_Put(source, BYTES, MPI_BYTE, peer, addresses[peer], BYTES, MPI_BYTE, win);
        MPI_Win_flush(peer, win);
        MPI_Get(read_back, BYTES, MPI_BYTE, peer, addresses[peer], BYTES, MPI_BYTE, win);
        settle(win);
        CHECK(!memcmp(source, read_back, BYTES), "round %d: read back other data", round);
        for (int i = 0; i < BYTES; i += 511)
            CHECK(exposed[i] == 1 + 2 * round + peer, "round %d: byte %d is %d", round, i,
                  exposed[i]);
        MPI_Win_detach(win, exposed);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return end();
}
