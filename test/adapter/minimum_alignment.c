/* mpi_minimum_memory_alignment holds for MPI_Alloc_mem and MPI_Win_allocate, and is reported.
 * ranks: 2 */
#include "mpi/case.h"

enum { TEXT_BYTES = 32, FEW_BYTES = 24, ROUNDS = 3 };

static const char key[] = "mpi_minimum_memory_alignment";

static void allocate_aligned(uintptr_t alignment)
{
    char wanted[TEXT_BYTES];
    char found[TEXT_BYTES];
    (void)snprintf(wanted, sizeof wanted, "%lu", (unsigned long)alignment);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, wanted);
    void *memory[ROUNDS];
    struct window windows[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Alloc_mem(FEW_BYTES, info, &memory[i]);
        windows[i] = window_untouched(ALLOCATE, FEW_BYTES, info, WORLD);
        read_hint(windows[i].win, key, found, sizeof found);
        CHECK(!strcmp(found, wanted), "%s is reported as %s", wanted, found);
        CHECK((uintptr_t)memory[i] % alignment == 0, "%p for %s", memory[i], wanted);
        CHECK((uintptr_t)windows[i].memory % alignment == 0, "%p for %s", windows[i].memory,
              wanted);
    }
    for (int i = 0; i < ROUNDS; i++) {
        window_close(&windows[i]);
        MPI_Free_mem(memory[i]);
    }
    MPI_Info_free(&info);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for (uintptr_t alignment = 1; alignment <= 1 << 21; alignment *= 8)
        allocate_aligned(alignment);
    return end();
}
