/* Memory that MPI_Free_mem took back serves later blocks of other sizes, or goes back to the
 * system. Each phase holds the same amount in blocks of one size, and frees them all.
 * ranks: 1
 * routes: shm
 * stock: passes
 */
#include "process.h"

enum { PHASE_MIB = 16, PHASE = PHASE_MIB * MIB, SMALLEST = 256, MOST_MIB = 3 * PHASE_MIB };

int main(void)
{
    static void *blocks[PHASE / SMALLEST];
    begin(1, MPI_THREAD_SINGLE);
    skip_under_sanitizers();
    struct window window = window_open(ALLOCATE, sizeof(long));
    const long resident = resident_mib();
    const long mapped = address_space_mib();
    for (int size = SMALLEST; size <= PHASE; size *= 2) {
        for (int i = 0; i < PHASE / size; i++) {
            MPI_Alloc_mem(size, MPI_INFO_NULL, &blocks[i]);
            memset(blocks[i], 1, (size_t)size);
        }
        CHECK(resident_mib() - resident < MOST_MIB, "%ld MiB are resident for %d in blocks of %d",
              resident_mib() - resident, PHASE_MIB, size);
        CHECK(address_space_mib() - mapped < MOST_MIB, "%ld MiB are mapped for %d in blocks of %d",
              address_space_mib() - mapped, PHASE_MIB, size);
        for (int i = 0; i < PHASE / size; i++)
            MPI_Free_mem(blocks[i]);
    }
    window_close(&window);
    return end();
}
