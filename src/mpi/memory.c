#include "mpi/memory.h"

#include "mpi/entry.h"
#include "util/memcheck.h"

#include <stdatomic.h>
#include <stdlib.h>

CH3RMA_REPLACES(Alloc_mem);

enum { LONGEST_TRIMMED = 128 << 10 };

/* malloc would offer the same misaligned space next time. So the front of it stays allocated, up to
 * a cache line, until the next misaligned block. Returns what is to be freed. */
static void *trim(void *memory)
{
    static void *_Atomic kept;
    const size_t to_next_line = -(uintptr_t)memory % CH3RMA_CACHE_LINE;
    void *front = realloc(memory, CH3RMA_CACHE_LINE + to_next_line - sizeof(size_t));
    return front != NULL ? atomic_exchange(&kept, front) : memory;
}

/* malloc cuts blocks from its free space one after another, each behind a word of its own. With
 * this size, one that starts on a cache line is followed by others that do. A memory checker would
 * not see an overrun into the padding. */
static size_t padded(size_t bytes)
{
    if (bytes < CH3RMA_CACHE_LINE || bytes >= LONGEST_TRIMMED || ch3rma_memcheck_is_active())
        return ch3rma_max(bytes, 1);
    return ch3rma_round_up(bytes + sizeof(size_t), CH3RMA_CACHE_LINE) - sizeof(size_t);
}

/* malloc comes first, because posix_memalign is slower, and in glibc cannot reuse the block that
 * the program has just freed. */
void *ch3rma_allocate(size_t bytes, size_t alignment)
{
    alignment =
        ch3rma_max(alignment, bytes >= CH3RMA_CACHE_LINE ? CH3RMA_CACHE_LINE : sizeof(void *));
    bytes = padded(bytes);
    void *memory = malloc(bytes);
    if (((uintptr_t)memory & (alignment - 1)) == 0)
        return memory;
    free(bytes < LONGEST_TRIMMED ? trim(memory) : memory);
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

CH3RMA_ENTRY int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *base)
{
    void *memory = size >= 0 && info == MPI_INFO_NULL && base != NULL
                       ? ch3rma_allocate((size_t)size, 0)
                       : NULL;
    if (CH3RMA_UNLIKELY(memory == NULL))
        return CH3RMA_HOST_CALL(Alloc_mem)(size, info, base);
    *(void **)base = memory;
    return MPI_SUCCESS;
}

CH3RMA_ENTRY int MPI_Free_mem(void *base)
{
    free(base);
    return MPI_SUCCESS;
}
