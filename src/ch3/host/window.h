/* The host's window objects that stand for the engine's windows. */
#ifndef CH3RMA_HOST_WINDOW_H
#define CH3RMA_HOST_WINDOW_H

#include "ch3/host/comm.h"

struct ch3rma_host_window {
    struct ch3rma_window *engine;
    host_win *win;
    struct ch3rma_comm *comm;
    struct ch3rma_hints hints;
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

/* The same for any handle from the application. The caller holds the host's mutex. */
struct ch3rma_host_window *ch3rma_window_find(MPI_Win handle);

/* Releases all but the engine's window. */
void ch3rma_window_forget(struct ch3rma_host_window *window);

/* A live window that may be used without the host's binding: no thread needs locking out. */
struct ch3rma_open_window {
    MPI_Win handle;
    int ranks;
    struct ch3rma_window *engine;
};

enum { CH3RMA_OPEN_WINDOWS = 1024 };

/* An unused entry has a handle that does not lead to it. A window whose entry is taken does
 * without. */
extern HIDDEN struct ch3rma_open_window ch3rma_open_windows[CH3RMA_OPEN_WINDOWS];

static inline struct ch3rma_open_window *ch3rma_open_window_at(MPI_Win handle)
{
    /* The top two bits tell the host's two series of handles apart. */
    unsigned rotated = (unsigned)handle << 2 | (unsigned)handle >> 30;
    return &ch3rma_open_windows[rotated % CH3RMA_OPEN_WINDOWS];
}

#endif
