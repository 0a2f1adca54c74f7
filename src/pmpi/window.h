/* The handle of an engine's window is that of an empty window of the host, on this rank alone. That
 * holds its name, attributes and error handler, and gives it a Fortran handle. */
#ifndef CH3RMA_PMPI_WINDOW_H
#define CH3RMA_PMPI_WINDOW_H

#include "pmpi/handle_map.h"
#include "pmpi/process.h"

/* Under the host lock, but for what never changes. */
struct ch3rma_host_window {
    struct ch3rma_map_entry entry;
    struct ch3rma_window *engine; /* NULL before its creation and after its end */
    MPI_Win handle;
    MPI_Group group;
    bool errors_abort;

    /* The predefined attributes. */
    void *base;
    MPI_Aint size;
    int unit, flavor, model;

    struct ch3rma_hints hints;
    /* The hints that the engine only echoes; see info.c. */
    unsigned switches, orderings;
    bool same_op;
};

/* NULL for a window of the host's. Takes the host lock, unless it can tell without. */
struct ch3rma_host_window *ch3rma_window_look_up(MPI_Win win);

/* The same for one on which the engine can be called. */
struct ch3rma_window *ch3rma_engine_of(MPI_Win win);

/* Whether the program asks for the host's own window. */
bool ch3rma_info_declines(MPI_Info info);

/* Gives a new window its default hints, then those in `info`. */
void ch3rma_info_start(struct ch3rma_host_window *window, MPI_Info info);

/* Where the predefined attribute with this key of C's is, or NULL. */
void *ch3rma_window_attribute(struct ch3rma_host_window *window, int key);

#endif
