/* An allocated or shared window carries nothing of the memory's last user: it reads as zeros, and
 * is writable although that user protected it. Programs rely on both, though MPI promises neither.
 * ranks: 2
 * stock: passes
 */
#include "wrong.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { ROUNDS = 3, DIRT = 0xa5 };

/* Through the kernel, so that a protected page is an error and not a crash. */
static bool is_writable(char *memory, MPI_Aint bytes)
{
    const int zeros = open("/dev/zero", O_RDONLY);
    if (zeros < 0)
        give_up("cannot open /dev/zero");
    ssize_t got = 1;
    for (; bytes > 0 && got > 0; memory += got, bytes -= got)
        got = read(zeros, memory, (size_t)bytes);
    close(zeros);
    return got > 0;
}

static void protect_whole_pages(char *memory, MPI_Aint bytes, int protection)
{
    const MPI_Aint page = sysconf(_SC_PAGESIZE);
    const MPI_Aint skipped = (MPI_Aint)(-(uintptr_t)memory % (uintptr_t)page);
    if (bytes - skipped >= page)
        CHECK(!mprotect(memory + skipped, (size_t)((bytes - skipped) / page * page), protection),
              "mprotect failed");
}

static void check_and_soil(char *memory, MPI_Aint bytes, MPI_Win win)
{
    MPI_Win_lock_all(0, win);
    CHECK(all_zero(memory, (size_t)bytes), "%ld new bytes are not all zero", (long)bytes);
    if (!is_writable(memory, bytes))
        give_up("a new window is not writable");
    memset(memory, DIRT, (size_t)bytes);
    MPI_Win_unlock_all(win);
}

static void test(MPI_Comm comm, bool shared, MPI_Aint bytes, int protection)
{
    char *memory;
    int members;
    MPI_Win win;
    MPI_Comm_size(comm, &members);
    if (shared)
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &memory, &win);
    else
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &memory, &win);
    check_transport(win);
    check_and_soil(memory, bytes, win);

    const char mark = 1;
    MPI_Win_fence(0, win);
    MPI_Put(&mark, 1, MPI_CHAR, (me + 1) % members, bytes / 2, 1, MPI_CHAR, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(memory[bytes / 2] == mark, "the put is lost");

    protect_whole_pages(memory, bytes, protection);
    for (int rank = 0; shared && rank < members; rank++) {
        MPI_Aint size;
        int unit;
        MPI_Win_shared_query(win, rank, &size, &unit, &memory);
        protect_whole_pages(memory, size, protection);
    }
    MPI_Win_free(&win);
}

int main(void)
{
    static const MPI_Aint sizes[] = {8, 4096, 20000, 100000, 4 << 20};
    static const int protections[ROUNDS] = {PROT_READ | PROT_WRITE, PROT_READ, PROT_NONE};
    begin(2, MPI_THREAD_SINGLE);
    MPI_Comm node = node_comm();
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            stage = "allocate";
            test(WORLD, false, sizes[i], protections[round]);
            stage = "allocate_shared";
            test(node, true, sizes[i], protections[round]);
            stage = "allocate again";
            test(WORLD, false, sizes[i], protections[round]);
        }
    }
    MPI_Comm_free(&node);
    return end();
}
