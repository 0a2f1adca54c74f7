/* The engine, as an adapter calls it with the host lock held. ch3/rma/fast_path.h has the calls
 * that need no lock.
 *
 * A status other than OK comes with a message in ch3rma_explanation(), before which the adapter
 * puts the name of the MPI call. MPI_PROC_NULL never gets here. */
#ifndef CH3RMA_API_ENGINE_H
#define CH3RMA_API_ENGINE_H

#include "api/host.h"
#include "util/compiler.h"

/* ---- The process ---- */

/* Before anything else; local and cheap. */
void ch3rma_start(const struct ch3rma_job *job);

/* Collective, while MPI still works: closes unfreed windows, prints the warnings and the report,
 * ends the threads and closes the device. `world` is NULL if there is no MPI_COMM_WORLD. */
void ch3rma_finish(struct ch3rma_host_comm *world);

/* While this is true, the host's progress loop must call ch3rma_progress and must not block. */
extern CH3RMA_HIDDEN bool ch3rma_wants_progress;

/* True if it completed a request. */
bool ch3rma_progress(void);

/* For a turn of a loop of the host's that cannot call that: whether to leave the loop for it. */
bool ch3rma_progress_is_due(void);

/* The host is destroying this communicator. Its windows live on. */
void ch3rma_comm_forget(const struct ch3rma_host_comm *host);

/* ---- Windows ---- */

/* Collective; all ranks get the same status. DECLINED leaves the window to the host. */
ch3rma_status ch3rma_window_create(const struct ch3rma_window_params *params,
                                   struct ch3rma_window **window, void **base);

/* Collective. After an error the window is still there. */
ch3rma_status ch3rma_window_free(struct ch3rma_window *window);

void ch3rma_window_set_hints(struct ch3rma_window *window, const struct ch3rma_hints *hints);

/* "shm", "verbs" or "mixed". */
const char *ch3rma_window_transport(const struct ch3rma_window *window);

bool ch3rma_window_has_nic_atomics(const struct ch3rma_window *window);

/* For any flavor; memory that this rank cannot reach has size 0. A negative rank stands for
 * MPI_PROC_NULL: the first rank that has any. */
ch3rma_status ch3rma_window_query(struct ch3rma_window *window, int rank, void **base,
                                  uint64_t *size, uint64_t *displacement_unit);

ch3rma_status ch3rma_attach(struct ch3rma_window *window, void *base, uint64_t size);
ch3rma_status ch3rma_detach(struct ch3rma_window *window, const void *base);

/* Whether a call that breaks this rule goes ahead. If so, the job's one warning will name it. */
bool ch3rma_tolerate(const struct ch3rma_window *window, enum ch3rma_violation violation);

/* Whether such calls go ahead outside a window, given whether their error would end the job. Never
 * before the engine has served a window. */
bool ch3rma_job_is_tolerant(bool errors_abort);

/* ---- Operations ---- */

/* It may change `op`. */
ch3rma_status ch3rma_issue_locked(struct ch3rma_window *window, struct ch3rma_operation *op);

/* A wait or test call has returned an error, so no flush need repeat what a request reported. */
void ch3rma_request_errors_seen(void);

/* ---- Synchronisation ---- */

ch3rma_status ch3rma_fence(struct ch3rma_window *window, unsigned assertions);

/* The groups are given as ranks of MPI_COMM_WORLD. */
ch3rma_status ch3rma_post(struct ch3rma_window *window, const int *job_ranks, int count,
                          unsigned assertions);
ch3rma_status ch3rma_start_access(struct ch3rma_window *window, const int *job_ranks, int count,
                                  unsigned assertions);
ch3rma_status ch3rma_complete(struct ch3rma_window *window);
ch3rma_status ch3rma_wait_exposure(struct ch3rma_window *window);
ch3rma_status ch3rma_test_exposure(struct ch3rma_window *window, bool *done);

ch3rma_status ch3rma_lock_locked(struct ch3rma_window *window, int rank, bool exclusive,
                                 unsigned assertions);
ch3rma_status ch3rma_unlock_locked(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_lock_all(struct ch3rma_window *window, unsigned assertions);
ch3rma_status ch3rma_unlock_all(struct ch3rma_window *window);

/* The rank may be CH3RMA_ALL_RANKS. */
ch3rma_status ch3rma_flush_locked(struct ch3rma_window *window, int rank, enum ch3rma_level level);
ch3rma_status ch3rma_sync_locked(struct ch3rma_window *window);

#endif
