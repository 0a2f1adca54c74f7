/* The host's request objects, for operations that are not complete on return. */
#include "ch3/host/error.h"
#include "mpi/host.h"

struct ch3rma_host_request *ch3rma_host_request_create(void *handle)
{
    host_request *request = host_request_create();
    if (request)
        *(MPI_Request *)handle = request->handle;
    return (struct ch3rma_host_request *)request;
}

void ch3rma_host_request_complete(struct ch3rma_host_request *request, ch3rma_status status)
{
    host_request *completed = (host_request *)request;
    completed->status.MPI_ERROR = ch3rma_result(status, "one-sided request");
    (void)MPID_Request_complete(completed); /* fails only in a callback, and it has none */
    MPIDI_CH3_Progress_signal_completion();
}

void ch3rma_host_request_free(MPI_Request request)
{
    host_request *freed = NULL;
    HOST_GET_REQUEST(request, freed);
    if (freed != NULL)
        host_request_release(freed);
}
