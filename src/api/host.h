/* What the engine asks of the MPI that it lives in. The adapter defines these. Only a thread of the
 * application calls them, from inside an MPI call, and but for the first with the host lock held.
 */
#ifndef CH3RMA_API_HOST_H
#define CH3RMA_API_HOST_H

#include "api/types.h"

/* The host lock keeps all but one of the application's threads out of the engine. It is not
 * recursive, and does nothing unless the job is threaded. */
void ch3rma_host_lock(void);
void ch3rma_host_unlock(void);

/* Runs the host's progress once, without blocking, and lets other threads have the host lock. */
void ch3rma_host_poll(void);

/* ---- Communicators. The collectives let other threads in too. ---- */

/* Why the engine cannot serve this communicator, or NULL. */
const char *ch3rma_host_comm_obstacle(struct ch3rma_host_comm *comm);

ch3rma_status ch3rma_host_allgather(struct ch3rma_host_comm *comm, const void *mine, void *all,
                                    size_t bytes_each);
ch3rma_status ch3rma_host_broadcast(struct ch3rma_host_comm *comm, void *data, size_t bytes,
                                    int root);

/* In place, value by value. */
ch3rma_status ch3rma_host_maximum(struct ch3rma_host_comm *comm, int64_t *values, size_t count);

/* Rank 0 receives everybody's bytes, end to end in rank order, in memory that it must free. */
ch3rma_status ch3rma_host_gather(struct ch3rma_host_comm *comm, const void *mine, size_t bytes,
                                 void **all, size_t *all_bytes);

/* ---- Windows ---- */

/* What MPI_Win_set_name gave it; empty if nothing. */
const char *ch3rma_host_window_name(const struct ch3rma_host_window *window);

/* Whether an error in a call on this window, or else in a wait for a request, ends the job. */
bool ch3rma_host_window_errors_abort(const struct ch3rma_host_window *window);
bool ch3rma_host_request_errors_abort(void);

/* The engine has closed a window that the application never freed. */
void ch3rma_host_window_forget(struct ch3rma_host_window *window);

/* ---- Requests ---- */

/* Stores the new request's handle in `handle`. NULL if the host has no more. */
struct ch3rma_host_request *ch3rma_host_request_create(void *handle);

/* A status other than OK becomes the error of the request. */
void ch3rma_host_request_complete(struct ch3rma_host_request *request, ch3rma_status status);

/* ---- Memory ---- */

/* The pages behind these addresses are about to change: the host must drop its registrations. */
void ch3rma_host_invalidate(const void *start, size_t bytes);

#endif
