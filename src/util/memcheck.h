/* For a program that runs under valgrind or was built with AddressSanitizer. Neither tool sees what
 * the kernel or a NIC copies on another process's behalf, so such a process asks for CPU copies. */
#ifndef CH3RMA_UTIL_MEMCHECK_H
#define CH3RMA_UTIL_MEMCHECK_H

#include <stdbool.h>
#include <stddef.h>

bool ch3rma_memcheck_is_active(void);

/* Tells valgrind that another process has written these bytes. */
void ch3rma_memcheck_received(const void *start, size_t bytes);

/* Has AddressSanitizer check an access that the engine, which it did not compile, will make. */
void ch3rma_memcheck_access(const void *start, size_t bytes, bool writes);

#endif
