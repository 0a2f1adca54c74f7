#include "util/memcheck.h"

#if __has_include(<valgrind/memcheck.h>)
#undef NVALGRIND /* MVAPICH2 compiles with it, and so would hide valgrind from the engine */
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, bytes) ((void)(start), (bytes))
#endif

/* NULL unless the program links AddressSanitizer's runtime. */
extern void asan_load(const void *start, size_t bytes) __asm__("__asan_loadN")
    __attribute__((weak, visibility("default")));
extern void asan_store(const void *start, size_t bytes) __asm__("__asan_storeN")
    __attribute__((weak, visibility("default")));
extern void *asan_first_poisoned(const void *start,
                                 size_t bytes) __asm__("__asan_region_is_poisoned")
    __attribute__((weak, visibility("default")));

bool ch3rma_memcheck_is_active(void)
{
#ifdef __SANITIZE_ADDRESS__
    return false; /* the engine itself is under test, so it must use its usual routes */
#else
    return RUNNING_ON_VALGRIND || asan_load != NULL;
#endif
}

void ch3rma_memcheck_received(const void *start, size_t bytes)
{
    (void)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, bytes);
}

void ch3rma_memcheck_access(const void *start, size_t bytes, bool writes)
{
    /* Its report names the kind of misuse by the first byte of the access. */
    const void *wrong = asan_load == NULL ? NULL : asan_first_poisoned(start, bytes);
    if (wrong != NULL)
        (writes ? asan_store : asan_load)(wrong, 1);
}
