/* A copy of the engine has each libc call that can fail, and each release, renamed from X to
 * faulty_X. The host's calls stay as they are.
 *
 * FAULT_AT=N fails the Nth of those calls, on rank FAULT_RANK. Of each call site only the first
 * FAULT_PER_SITE calls count, so that polling loops do not make a sweep endless. */
#ifndef CH3RMA_TEST_SHIM_H
#define CH3RMA_TEST_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For test programs, through dlsym. The first prints what the engine holds, and counts it. */
__attribute__((visibility("default"))) int faulty_leaks(void);
__attribute__((visibility("default"))) uint64_t faulty_peak_bytes(void);

/* Whether this call is the one to fail. If so, errno is set. */
bool strikes(const char *name, const void *site, int error);

enum holding { HEAP, MAPPING, DESCRIPTOR, STREAM, THREAD, HOLDINGS };

void hold(enum holding kind, uintptr_t id, size_t bytes, const void *site);

/* Ignores what libc handed out behind the shim's back. */
void let_go(enum holding kind, uintptr_t id);
void let_go_pages(uintptr_t start, size_t bytes);

#endif
