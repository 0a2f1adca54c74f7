/* The host's bindings cost more than a small operation on mapped memory. The entry_*.c files
 * replace its weak MPI_ aliases: they take the common, valid case straight to the engine, and leave
 * all else to PMPI_. A profiling tool's own MPI_ functions replace them in turn. */
#ifndef CH3RMA_HOST_ENTRY_H
#define CH3RMA_HOST_ENTRY_H

#include "ch3/host/error.h"
#include "ch3/host/window.h"
#include "ch3/rma/quick.h"

/* For what a shortcut declines, so that the shortcut pays for none of its registers or stack. */
#define OUT_OF_LINE static __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

static inline bool is_open(MPI_Win win)
{
    return LIKELY(ch3rma_open_window_at(win)->handle == win);
}

static inline struct ch3rma_window *engine_of(MPI_Win win)
{
    return ch3rma_open_window_at(win)->engine;
}

__attribute__((cold)) static inline int fail(ch3rma_status status, MPI_Win win, const char *name)
{
    return ch3rma_error_raise(ch3rma_window_find(win)->win, status, name);
}

static inline int result_of(ch3rma_status status, MPI_Win win, const char *name)
{
    return status ? fail(status, win, name) : MPI_SUCCESS;
}

#endif
