/* Freeing allocated and shared windows gives back their memory and their address space, whether
 * they are few and large or many and small.
 * ranks: 2
 * routes: shm
 * stock: passes
 */
#include "process.h"

enum { TOTAL_MIB = 48, KEPT_MIB = TOTAL_MIB / 4, MOST_WINDOWS = 96 };

/* Pages of a nameless file are memory even while nothing maps them. */
static long nameless_file_mib(int descriptor)
{
    struct stat file;
    const bool nameless = !fstat(descriptor, &file) && S_ISREG(file.st_mode) && !file.st_nlink;
    return nameless ? file.st_blocks * 512 / MIB : 0;
}

static long memory_mib(void)
{
    return resident_mib() + sum_over("/proc/self/fd", nameless_file_mib);
}

static void use_and_free(bool shared, int count, MPI_Aint bytes)
{
    MPI_Win windows[MOST_WINDOWS];
    for (int i = 0; i < count; i++) {
        char *memory;
        const char mark = 2;
        if (shared)
            MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &windows[i]);
        else
            MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &windows[i]);
        check_transport(windows[i]);
        memset(memory, 1, (size_t)bytes);
        MPI_Win_fence(0, windows[i]);
        MPI_Put(&mark, 1, MPI_CHAR, 1 - me, bytes - 1, 1, MPI_CHAR, windows[i]);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, windows[i]);
        CHECK(memory[bytes - 1] == mark, "the put is lost");
    }
    for (int i = 0; i < count; i++)
        MPI_Win_free(&windows[i]);
    MPI_Barrier(WORLD);
}

int main(void)
{
    static const int counts[] = {1, 6, MOST_WINDOWS};
    begin(2, MPI_THREAD_SINGLE);
    skip_under_sanitizers();
    use_and_free(false, 1, 1);
    const long memory = memory_mib();
    const long mapped = address_space_mib();
    for (int i = 0; i < 2 * LENGTH(counts); i++) {
        const int count = counts[i / 2];
        stage = i % 2 ? "allocate_shared" : "allocate";
        use_and_free(i % 2, count, (MPI_Aint)TOTAL_MIB * MIB / count);
        CHECK(memory_mib() - memory < KEPT_MIB, "%ld MiB of memory are kept after %d windows",
              memory_mib() - memory, count);
        CHECK(address_space_mib() - mapped < KEPT_MIB,
              "%ld MiB of address space are kept after %d windows", address_space_mib() - mapped,
              count);
    }
    return end();
}
