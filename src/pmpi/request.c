#include "pmpi/request.h"

#include "mpi/error_class.h"
#include "pmpi/error.h"

#include <stdlib.h>

struct ch3rma_host_request {
    MPI_Request handle;
    int error;
    atomic_int owners; /* the engine until it is complete, and the host until it is freed */
    char *explanation; /* of the error, or NULL */
};

atomic_int ch3rma_open_requests;

/* Not complete until MPI_Finalize, and never released by the engine. */
static struct ch3rma_host_request endless = {.owners = 2};

/* The error that this thread's current call has had from a request of ours. */
static _Thread_local int reported_class;

static int query(void *state, MPI_Status *status)
{
    const struct ch3rma_host_request *request = state;
    *status = ch3rma_handles.empty_status;
    status->MPI_ERROR = request->error;
    if (request->error)
        reported_class = request->error;
    if (request->explanation != NULL) {
        ch3rma_explain("%s", request->explanation);
        ch3rma_error_note(request->error, "one-sided request", ch3rma_host_request_errors_abort());
    }
    return request->error;
}

int ch3rma_restore_classes(int code, int count, MPI_Status *statuses)
{
    const int ours = reported_class;
    reported_class = MPI_SUCCESS;
    if (ours == MPI_SUCCESS || !ch3rma_has_class(code, MPI_ERR_IN_STATUS))
        return ours != MPI_SUCCESS && ch3rma_has_class(code, MPI_ERR_OTHER) ? ours : code;
    for (int k = 0; statuses != MPI_STATUSES_IGNORE && k < count; k++)
        if (ch3rma_has_class(statuses[k].MPI_ERROR, MPI_ERR_OTHER))
            statuses[k].MPI_ERROR = ours;
    return code;
}

/* MPICH calls this as soon as the program frees the request, complete or not. */
static int release(void *state)
{
    struct ch3rma_host_request *request = state;
    if (--request->owners == 0) {
        free(request->explanation);
        free(request);
    }
    return MPI_SUCCESS;
}

static int go_on_anyway(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

struct ch3rma_host_request *ch3rma_host_request_create(void *handle)
{
    struct ch3rma_host_request *request = malloc(sizeof *request);
    if (request == NULL)
        return NULL;
    *request = (struct ch3rma_host_request){.owners = 2};
    if (PMPI_Grequest_start(query, release, go_on_anyway, request, &request->handle)) {
        free(request);
        return NULL;
    }
    ch3rma_open_requests++;
    *(MPI_Request *)handle = request->handle;
    return request;
}

void ch3rma_host_request_complete(struct ch3rma_host_request *request, ch3rma_status status)
{
    if (status != CH3RMA_OK) {
        request->error = ch3rma_error_class(status);
        request->explanation = strdup(ch3rma_explanation());
    }
    (void)PMPI_Grequest_complete(request->handle); /* fails only in a callback of ours */
    ch3rma_open_requests--;
    (void)release(request);
}

void ch3rma_host_request_free(MPI_Request request)
{
    (void)ch3rma_next.Request_free(&request);
}

/* Asking after a request that is not complete makes any host run its progress. A probe would not
 * do: MPICH answers one on our communicator without. */
void ch3rma_run_host_progress(void)
{
    (void)ch3rma_next.Request_get_status(endless.handle, &(int){0}, MPI_STATUS_IGNORE);
}

int ch3rma_requests_start(void)
{
    MPI_Request *done = &ch3rma_handles.done_request;
    int flag = 0;
    int error = PMPI_Recv_init(NULL, 0, MPI_BYTE, 0, 0, ch3rma_process.self, done);
    if (!error)
        error = ch3rma_next.Test(done, &flag, &ch3rma_handles.empty_status);
    ch3rma_handles.empty_status.MPI_ERROR = MPI_SUCCESS;
    if (!error)
        error = PMPI_Grequest_start(query, release, go_on_anyway, &endless, &endless.handle);
    if (!error)
        CH3RMA_WRITE_ONCE(ch3rma_handles.inline_request, *done);
    return error;
}

int ch3rma_requests_stop(void)
{
    CH3RMA_WRITE_ONCE(ch3rma_handles.inline_request, (MPI_Request)-1); /* sessions may go on */
    int error = PMPI_Grequest_complete(endless.handle);
    if (!error)
        error = ch3rma_next.Request_free(&endless.handle);
    return error ? error : ch3rma_next.Request_free(&ch3rma_handles.done_request);
}
