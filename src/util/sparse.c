#include "util/sparse.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void *ch3rma_sparse_allocate(size_t bytes, size_t busiest)
{
    const size_t before = -busiest % (size_t)getpagesize();
    char *pages = mmap(NULL, before + bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    (void)madvise(pages, before + bytes, MADV_NOHUGEPAGE); /* it fails where there are none */
    return pages + before;
}

void ch3rma_sparse_free(void *array, size_t bytes)
{
    const size_t before = (uintptr_t)array % (size_t)getpagesize();
    if (array != NULL)
        (void)munmap((char *)array - before, before + bytes); /* or only address space is lost */
}
