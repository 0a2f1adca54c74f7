/* The host's window objects that stand for the engine's windows. */
#ifndef CH3RMA_HOST_WINDOW_H
#define CH3RMA_HOST_WINDOW_H

#include "ch3/host/internals.h"
#include "mpi/host.h"

struct ch3rma_host_window {
    struct ch3rma_window *engine;
    host_win *win;
    struct ch3rma_hints hints;
    /* The host's MPI functions ask a window's communicator only for its size and its group. A real
     * copy would use up a context id, and a reference would put off the attribute callbacks of
     * MPI_Comm_free. */
    host_comm comm;
};

/* Stock CH3's fields are idle in our windows, and it resets these two first in its own. */
enum { CH3RMA_WINDOW_MARK = -1 };

/* NULL for a stock window. */
static inline struct ch3rma_host_window *ch3rma_window_of(const host_win *win)
{
    return win->start_grp_size == CH3RMA_WINDOW_MARK
               ? (struct ch3rma_host_window *)(void *)win->start_ranks_in_win_grp
               : NULL;
}

static inline struct ch3rma_window *ch3rma_engine_of(const host_win *win)
{
    const struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? window->engine : NULL;
}

/* The same for any handle from the application, under the host lock. */
struct ch3rma_host_window *ch3rma_window_find(MPI_Win handle);

#endif
