/* Memory for windows and origin buffers, including the kind that traps a registration cache. */
#include "draw.h"
#include "failure.h"
#include "run.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Too small for a huge page, which would have to be cleared at every turn. */
enum { SLOT_BYTES = 1 << 20 };

static struct slot {
    atomic_bool taken;
    char *pages;
} slots[8];

static struct slot *take_slot(void)
{
    for (int i = 0; i < LENGTH(slots); i++)
        if (!atomic_exchange(&slots[i].taken, true))
            return &slots[i];
    return NULL;
}

static char *replace_pages(char *pages, enum housing housing)
{
    if (pages && housing == DISCARDED) {
        if (madvise(pages, SLOT_BYTES, MADV_DONTNEED))
            fail("madvise failed");
        return pages;
    }
    if (pages && housing == UNMAPPED_AND_MAPPED && munmap(pages, SLOT_BYTES))
        fail("munmap failed");
    /* After munmap another thread may take the address, so it is only a hint. */
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (pages && housing == MAPPED_OVER ? MAP_FIXED : 0);
    pages = mmap(pages, SLOT_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED)
        fail("mmap failed");
    return pages;
}

struct memory memory_take(enum housing housing, size_t bytes)
{
    size_t guarded = bytes + 2 * GUARD_BYTES;
    struct slot *slot =
        housing >= UNMAPPED_AND_MAPPED && guarded <= SLOT_BYTES ? take_slot() : NULL;
    char *first = NULL;
    if (slot)
        first = slot->pages = replace_pages(slot->pages, housing);
    else if (housing == ALLOC_MEM)
        MPI_Alloc_mem((MPI_Aint)guarded, MPI_INFO_NULL, &first);
    else
        first = malloc(guarded);
    if (!first)
        fail("out of memory");
    memset(first, GUARD, guarded);
    return (struct memory){first + GUARD_BYTES, bytes, housing, slot};
}

void memory_return(const struct memory *memory)
{
    char guard[GUARD_BYTES];
    char *first = memory->base - GUARD_BYTES;
    memset(guard, GUARD, sizeof guard);
    expect_same("the guard before a buffer", first, guard, sizeof guard);
    expect_same("the guard behind a buffer", memory->base + memory->bytes, guard, sizeof guard);
    if (memory->slot)
        memory->slot->taken = false;
    else if (memory->housing == ALLOC_MEM)
        MPI_Free_mem(first);
    else
        free(first);
}
