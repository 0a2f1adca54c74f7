/* The wait and test calls. On mapped memory every request is born complete, as one constant handle,
 * and a call that needs no other is answered here. */
#include "mpi/entry.h"

CH3RMA_REPLACES(Test);
CH3RMA_REPLACES(Testall);
CH3RMA_REPLACES(Testany);
CH3RMA_REPLACES(Testsome);
CH3RMA_REPLACES(Wait);
CH3RMA_REPLACES(Waitall);
CH3RMA_REPLACES(Waitany);
CH3RMA_REPLACES(Waitsome);

CH3RMA_INLINE bool is_done(MPI_Request request)
{
    return request == CH3RMA_READ_ONCE(ch3rma_handles.inline_request);
}

/* MPI leaves a status's error alone unless the call fails. */
CH3RMA_INLINE void complete(MPI_Request *request, MPI_Status *statuses, int index)
{
    *request = MPI_REQUEST_NULL;
    if (statuses == MPI_STATUS_IGNORE)
        return;
    const int error = statuses[index].MPI_ERROR;
    statuses[index] = ch3rma_handles.empty_status;
    statuses[index].MPI_ERROR = error;
}

/* The index of the first request that is not null, if that one is done; otherwise negative. */
CH3RMA_INLINE int first_if_done(int count, const MPI_Request *requests, const MPI_Status *statuses)
{
    if (requests == NULL || (statuses == NULL && statuses != MPI_STATUS_IGNORE))
        return -1;
    int index = 0;
    while (index < count && requests[index] == MPI_REQUEST_NULL)
        index++;
    return index < count && is_done(requests[index]) ? index : -1;
}

CH3RMA_INLINE bool are_all_done(int count, const MPI_Request *requests, const MPI_Status *statuses)
{
    int index = first_if_done(count, requests, statuses);
    if (index < 0)
        return false;
    while (index < count && (is_done(requests[index]) || requests[index] == MPI_REQUEST_NULL))
        index++;
    return index == count;
}

CH3RMA_INLINE bool complete_all(int count, MPI_Request *requests, MPI_Status *statuses)
{
    if (!are_all_done(count, requests, statuses))
        return false;
    for (int index = 0; index < count; index++)
        complete(&requests[index], statuses, index);
    return true;
}

CH3RMA_INLINE bool complete_any(int count, MPI_Request *requests, int *index, MPI_Status *status)
{
    const int first = first_if_done(count, requests, status);
    if (first < 0 || index == NULL)
        return false;
    *index = first;
    complete(&requests[first], status, 0);
    return true;
}

CH3RMA_INLINE bool complete_some(int count, MPI_Request *requests, int *done_count, int *indices,
                                 MPI_Status *statuses)
{
    if (!are_all_done(count, requests, statuses) || done_count == NULL || indices == NULL)
        return false;
    *done_count = 0;
    for (int index = 0; index < count; index++) {
        if (requests[index] == MPI_REQUEST_NULL)
            continue;
        indices[*done_count] = index;
        complete(&requests[index], statuses, (*done_count)++);
    }
    return true;
}

CH3RMA_INLINE int succeed(int *flag)
{
    *flag = true;
    return MPI_SUCCESS;
}

CH3RMA_OUT_OF_LINE int after_failure(int error)
{
    ch3rma_enter();
    ch3rma_request_errors_seen();
    (void)ch3rma_leave(CH3RMA_OK);
    return error;
}

CH3RMA_INLINE int after_host(int error)
{
    return CH3RMA_LIKELY(error == MPI_SUCCESS) ? error : after_failure(error);
}

CH3RMA_OUT_OF_LINE int wait_in_host(MPI_Request *request, MPI_Status *status)
{
    ch3rma_before_waiting();
    return after_host(CH3RMA_HOST_CALL(Wait)(request, status));
}

CH3RMA_ENTRY int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    return complete_all(1, request, status) ? MPI_SUCCESS : wait_in_host(request, status);
}

CH3RMA_ENTRY int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    if (flag != NULL && complete_all(1, request, status))
        return succeed(flag);
    return after_host(CH3RMA_HOST_CALL(Test)(request, flag, status));
}

CH3RMA_ENTRY int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    if (complete_all(count, requests, statuses))
        return MPI_SUCCESS;
    ch3rma_before_waiting();
    return after_host(CH3RMA_HOST_CALL(Waitall)(count, requests, statuses));
}

CH3RMA_ENTRY int MPI_Testall(int count, MPI_Request *requests, int *flag, MPI_Status *statuses)
{
    if (flag != NULL && complete_all(count, requests, statuses))
        return succeed(flag);
    return after_host(CH3RMA_HOST_CALL(Testall)(count, requests, flag, statuses));
}

CH3RMA_ENTRY int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status)
{
    if (complete_any(count, requests, index, status))
        return MPI_SUCCESS;
    ch3rma_before_waiting();
    return after_host(CH3RMA_HOST_CALL(Waitany)(count, requests, index, status));
}

CH3RMA_ENTRY int MPI_Testany(int count, MPI_Request *requests, int *index, int *flag,
                             MPI_Status *status)
{
    if (flag != NULL && complete_any(count, requests, index, status))
        return succeed(flag);
    return after_host(CH3RMA_HOST_CALL(Testany)(count, requests, index, flag, status));
}

CH3RMA_ENTRY int MPI_Waitsome(int count, MPI_Request *requests, int *done_count, int *indices,
                              MPI_Status *statuses)
{
    if (complete_some(count, requests, done_count, indices, statuses))
        return MPI_SUCCESS;
    ch3rma_before_waiting();
    return after_host(CH3RMA_HOST_CALL(Waitsome)(count, requests, done_count, indices, statuses));
}

CH3RMA_ENTRY int MPI_Testsome(int count, MPI_Request *requests, int *done_count, int *indices,
                              MPI_Status *statuses)
{
    if (complete_some(count, requests, done_count, indices, statuses))
        return MPI_SUCCESS;
    return after_host(CH3RMA_HOST_CALL(Testsome)(count, requests, done_count, indices, statuses));
}
