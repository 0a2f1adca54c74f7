/* The host's private headers, and one set of names for what the hosts spell differently. */
#ifndef CH3RMA_HOST_INTERNALS_H
#define CH3RMA_HOST_INTERNALS_H

/* clang-tidy reads headers that were configured for GCC, and may lack a type that they name. */
#if defined(__clang_analyzer__) && !defined(__FLT16_MAX__)
#define _Float16 short
#endif

#include <mpidimpl.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/uio.h>

/* A host that traces its memory bans these names. The engine's memory is not the host's. */
#undef calloc
#undef free
#undef malloc
#undef realloc
#undef snprintf

#include "mpi/type.h"

/* The linker sends the host's calls of NAME to OURS(NAME); STOCK(NAME) is the host's own. Both
 * take the host's prototype, so a signature that drifts fails to compile. */
#define OURS(name) __wrap_##name
#define STOCK(name) __real_##name
#define DIVERT(name) __typeof__(name) OURS(name), STOCK(name)

/* QMPI calls its tools from inside the host's MPI functions. */
#ifdef ENABLE_QMPI
#define HOST_MAY_BE_BYPASSED 0
#else
#define HOST_MAY_BE_BYPASSED 1
#endif

#if defined(MVAPICH2_NUMVERSION)
#include "ch3/host/mvapich2.h"
#elif MPICH_NUMVERSION / 100000 == 400
#include "ch3/host/mpich4.h"
#elif MPICH_NUMVERSION / 100000 == 500
#include "ch3/host/mpich5.h"
#else
#error "ch3rma has no adapter for this MPI"
#endif

/* Whether other threads may be inside MPI. */
static inline bool host_is_threaded(void)
{
#ifdef MPICH_IS_THREADED
    return MPIR_ThreadInfo.isThreaded;
#else
    return false;
#endif
}

static inline bool host_is_builtin(int handle)
{
    return HANDLE_GET_KIND(handle) == HANDLE_KIND_BUILTIN;
}

#endif
