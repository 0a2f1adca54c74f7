/* What the engine asks of the MPI that it lives in. The adapter defines these. Only a thread of
 * the application calls them, from inside an MPI call. */
#ifndef CH3RMA_RMA_HOST_H
#define CH3RMA_RMA_HOST_H

#include "util/status.h"

#include <stddef.h>
#include <stdint.h>

struct ch3rma_host_comm;
struct ch3rma_host_window;
struct ch3rma_host_request;

ch3rma_status ch3rma_host_allgather(struct ch3rma_host_comm *comm, const void *mine, void *all,
                                    size_t bytes_each);
ch3rma_status ch3rma_host_broadcast(struct ch3rma_host_comm *comm, void *data, size_t bytes,
                                    int root);

/* In place, value by value. */
ch3rma_status ch3rma_host_maximum(struct ch3rma_host_comm *comm, int64_t *values, size_t count);

/* Rank 0 receives everybody's bytes, end to end in rank order, in memory that it must free. */
ch3rma_status ch3rma_host_gather(struct ch3rma_host_comm *comm, const void *mine, size_t bytes,
                                 void **all, size_t *all_bytes);

/* Runs the host's progress once, without blocking, and lets other threads into MPI. */
void ch3rma_host_poll(void);

/* A status other than OK, such as a lost peer, becomes the error of the request. */
void ch3rma_host_complete(struct ch3rma_host_request *request, ch3rma_status status);

/* What MPI_Win_set_name gave it; empty if nothing. */
const char *ch3rma_host_window_name(const struct ch3rma_host_window *window);

#endif
