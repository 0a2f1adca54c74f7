/* The wait and test calls that src/mpi passes on. The host takes our done request for an inactive
 * one, so these calls report it. No host runs the engine's progress, so while that is needed, a
 * wait is a loop of tests. */
#include "pmpi/error.h"
#include "pmpi/request.h"

/* A request of ours needs the engine to finish, and so does a peer's active message. */
CH3RMA_INLINE bool must_serve(void)
{
    return atomic_load_explicit(&ch3rma_open_requests, memory_order_relaxed) != 0 ||
           CH3RMA_READ_ONCE(ch3rma_wants_progress);
}

CH3RMA_INLINE void serve_if_needed(void)
{
    if (must_serve())
        ch3rma_process_serve();
}

static bool is_done(MPI_Request request)
{
    return request == CH3RMA_READ_ONCE(ch3rma_handles.inline_request);
}

/* `count` if there is none. */
static int find_done(int count, const MPI_Request *requests)
{
    int index = 0;
    while (requests != NULL && index < count && !is_done(requests[index]))
        index++;
    return requests != NULL && index < count ? index : count;
}

static void set_empty(MPI_Status *statuses, int index)
{
    if (statuses != MPI_STATUS_IGNORE && statuses != NULL)
        statuses[index] = ch3rma_handles.empty_status;
}

/* After another request's error, not every host would set these statuses' own. */
static void release_done(int count, MPI_Request *requests, MPI_Status *statuses)
{
    for (int index = find_done(count, requests); index < count; index++) {
        if (!is_done(requests[index]))
            continue;
        requests[index] = MPI_REQUEST_NULL;
        set_empty(statuses, index);
    }
}

/* Adds the done requests to what the host has found, unless it has refused the call. */
static bool add_done(int error, int count, const MPI_Request *requests, int *done_count,
                     int *indices, MPI_Status *statuses)
{
    if (error && !ch3rma_has_class(error, MPI_ERR_IN_STATUS))
        return false;
    for (int index = find_done(count, requests); index < count; index++) {
        if (!is_done(requests[index]))
            continue;
        if (*done_count == MPI_UNDEFINED)
            *done_count = 0;
        set_empty(statuses, *done_count);
        indices[(*done_count)++] = index;
    }
    return true;
}

/* True if it has reported a done request. */
static bool pick_done(int count, const MPI_Request *requests, int *index, int *flag,
                      MPI_Status *status)
{
    const int done = find_done(count, requests);
    if (done == count || index == NULL || flag == NULL)
        return false;
    *index = done;
    *flag = true;
    set_empty(status, 0);
    return true;
}

CH3RMA_INLINE int result(int error)
{
    return CH3RMA_LIKELY(!error) ? error : ch3rma_restore_classes(error, 0, MPI_STATUSES_IGNORE);
}

/* `count` points to the number of statuses that the call has filled. */
CH3RMA_INLINE int results(int error, const int *count, MPI_Status *statuses)
{
    return CH3RMA_LIKELY(!error) ? error
                                 : ch3rma_restore_classes(error, count ? *count : 0, statuses);
}

/* ---- Tests ---- */

int CH3RMA_HOST_CALL(Test)(MPI_Request *request, int *flag, MPI_Status *status)
{
    serve_if_needed();
    return result(ch3rma_next.Test(request, flag, status));
}

int CH3RMA_HOST_CALL(Testall)(int count, MPI_Request *requests, int *flag, MPI_Status *statuses)
{
    serve_if_needed();
    const int error = ch3rma_next.Testall(count, requests, flag, statuses);
    if (error || *flag)
        release_done(count, requests, error ? statuses : MPI_STATUSES_IGNORE);
    return results(error, &count, statuses);
}

int CH3RMA_HOST_CALL(Testany)(int count, MPI_Request *requests, int *index, int *flag,
                              MPI_Status *status)
{
    if (pick_done(count, requests, index, flag, status)) {
        requests[*index] = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    serve_if_needed();
    return result(ch3rma_next.Testany(count, requests, index, flag, status));
}

int CH3RMA_HOST_CALL(Testsome)(int count, MPI_Request *requests, int *done_count, int *indices,
                               MPI_Status *statuses)
{
    serve_if_needed();
    const int error = ch3rma_next.Testsome(count, requests, done_count, indices, statuses);
    if (add_done(error, count, requests, done_count, indices, statuses))
        release_done(count, requests, MPI_STATUSES_IGNORE);
    return results(error, done_count, statuses);
}

/* ---- Waits. Each tests before it serves, since a message is often there already. ---- */

int CH3RMA_HOST_CALL(Wait)(MPI_Request *request, MPI_Status *status)
{
    for (int done = 0; must_serve(); ch3rma_process_serve()) {
        const int error = ch3rma_next.Test(request, &done, status);
        if (error || done)
            return result(error);
    }
    return result(ch3rma_next.Wait(request, status));
}

/* After an error, MPICH 5's MPI_Testall frees no request, where its MPI_Waitall would. */
static void release_finished(int error, int count, MPI_Request *requests,
                             const MPI_Status *statuses)
{
    if (!ch3rma_has_class(error, MPI_ERR_IN_STATUS))
        return;
    for (int k = 0; k < count; k++)
        if (requests[k] != MPI_REQUEST_NULL &&
            (statuses == MPI_STATUSES_IGNORE ||
             !ch3rma_has_class(statuses[k].MPI_ERROR, MPI_ERR_PENDING)))
            (void)ch3rma_next.Test(&requests[k], &(int){0},
                                   MPI_STATUS_IGNORE); /* reported already */
}

int CH3RMA_HOST_CALL(Waitall)(int count, MPI_Request *requests, MPI_Status *statuses)
{
    release_done(count, requests, statuses);
    for (int done = 0; must_serve(); ch3rma_process_serve()) {
        const int error = ch3rma_next.Testall(count, requests, &done, statuses);
        if (error)
            release_finished(error, count, requests, statuses);
        if (error || done)
            return results(error, &count, statuses);
    }
    return results(ch3rma_next.Waitall(count, requests, statuses), &count, statuses);
}

int CH3RMA_HOST_CALL(Waitany)(int count, MPI_Request *requests, int *index, MPI_Status *status)
{
    int done = 0;
    if (find_done(count, requests) != count)
        return CH3RMA_HOST_CALL(Testany)(count, requests, index, &done, status);
    for (; must_serve(); ch3rma_process_serve()) {
        const int error = ch3rma_next.Testany(count, requests, index, &done, status);
        if (error || done)
            return result(error);
    }
    return result(ch3rma_next.Waitany(count, requests, index, status));
}

int CH3RMA_HOST_CALL(Waitsome)(int count, MPI_Request *requests, int *done_count, int *indices,
                               MPI_Status *statuses)
{
    if (find_done(count, requests) != count)
        return CH3RMA_HOST_CALL(Testsome)(count, requests, done_count, indices, statuses);
    for (; must_serve(); ch3rma_process_serve()) {
        const int error = ch3rma_next.Testsome(count, requests, done_count, indices, statuses);
        if (error || *done_count != 0)
            return results(error, done_count, statuses);
    }
    return results(ch3rma_next.Waitsome(count, requests, done_count, indices, statuses), done_count,
                   statuses);
}

/* ---- The other calls on requests ---- */

CH3RMA_ENTRY int MPI_Request_free(MPI_Request *request)
{
    if (request == NULL || !is_done(*request))
        return ch3rma_next.Request_free(request);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

CH3RMA_ENTRY int MPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    serve_if_needed();
    return result(ch3rma_next.Request_get_status(request, flag, status));
}

#if CH3RMA_HAS_MPI_4_1

/* Hosts differ on whether the array is const, so these cannot have the names that mpi.h declares.
 */
CH3RMA_ENTRY __typeof__(*ch3rma_next.Request_get_status_all)
    ch3rma_get_status_all __asm__("PMPI_Request_get_status_all");
CH3RMA_ENTRY __typeof__(*ch3rma_next.Request_get_status_any)
    ch3rma_get_status_any __asm__("PMPI_Request_get_status_any");
CH3RMA_ENTRY __typeof__(*ch3rma_next.Request_get_status_some)
    ch3rma_get_status_some __asm__("PMPI_Request_get_status_some");

int ch3rma_get_status_all(int count, const MPI_Request *requests, int *flag, MPI_Status *statuses)
{
    serve_if_needed();
    return ch3rma_next.Request_get_status_all(count, requests, flag, statuses);
}

int ch3rma_get_status_any(int count, const MPI_Request *requests, int *index, int *flag,
                          MPI_Status *status)
{
    if (pick_done(count, requests, index, flag, status))
        return MPI_SUCCESS;
    serve_if_needed();
    return ch3rma_next.Request_get_status_any(count, requests, index, flag, status);
}

int ch3rma_get_status_some(int count, const MPI_Request *requests, int *done_count, int *indices,
                           MPI_Status *statuses)
{
    serve_if_needed();
    const int error =
        ch3rma_next.Request_get_status_some(count, requests, done_count, indices, statuses);
    (void)add_done(error, count, requests, done_count, indices, statuses);
    return error;
}

#endif
