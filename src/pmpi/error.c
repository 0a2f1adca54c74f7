/* Errors are returned as their classes. A code from MPI_Add_error_code could carry a message, but
 * it is never freed, and MPICH does not map it back to a predefined class. */
#include "pmpi/error.h"

#include "mpi/error_class.h"
#include "pmpi/window.h"

#include <stdio.h>

static _Thread_local struct {
    int error_class;
    char text[MPI_MAX_ERROR_STRING];
} latest;

void ch3rma_error_note(int error_class, const char *call, bool aborts)
{
    latest.error_class = error_class;
    (void)snprintf(latest.text, sizeof latest.text, "%s: %s", call, ch3rma_explanation());
    if (aborts)
        ch3rma_say("%s: %s", call, ch3rma_explanation());
}

/* The host returns the same numbers for errors of its own, hence "latest". */
CH3RMA_ENTRY int MPI_Error_string(int code, char *text, int *length)
{
    if (ch3rma_next.Error_string == NULL)
        ch3rma_interpose();
    const int error = ch3rma_next.Error_string(code, text, length);
    if (error || code == MPI_SUCCESS || code != latest.error_class)
        return error;
    const size_t used = strlen(text);
    if (snprintf(text + used, MPI_MAX_ERROR_STRING - used, "; latest in %s", latest.text) > 0)
        *length = (int)strlen(text);
    return MPI_SUCCESS;
}

int ch3rma_raise_on_window(MPI_Win win, int error_class, const char *call)
{
    const struct ch3rma_host_window *window = ch3rma_window_look_up(win);
    ch3rma_error_note(error_class, call, window != NULL && ch3rma_host_window_errors_abort(window));
    (void)PMPI_Win_call_errhandler(win, error_class);
    return error_class;
}

int ch3rma_raise_on_comm(MPI_Comm comm, int error_class, const char *call)
{
    ch3rma_error_note(error_class, call, ch3rma_comm_errors_abort(comm));
    (void)PMPI_Comm_call_errhandler(comm, error_class);
    return error_class;
}

int ch3rma_host_raise(MPI_Win win, ch3rma_status status, const char *call)
{
    return ch3rma_raise_on_window(win, ch3rma_error_class(status), call);
}

bool ch3rma_has_class(int code, int wanted)
{
    int found = MPI_SUCCESS;
    return PMPI_Error_class(code, &found) == MPI_SUCCESS && found == wanted;
}

bool ch3rma_handler_aborts(MPI_Errhandler handler)
{
#ifdef MPI_ERRORS_ABORT
    if (handler == MPI_ERRORS_ABORT)
        return true;
#endif
    return handler == MPI_ERRORS_ARE_FATAL;
}

bool ch3rma_comm_errors_abort(MPI_Comm comm)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS)
        return true;
    const bool aborts = ch3rma_handler_aborts(handler);
    (void)PMPI_Errhandler_free(&handler); /* the host has just given it out */
    return aborts;
}

/* MPICH 4.1 and later take MPI_COMM_SELF's handler, if the program has set one. */
bool ch3rma_host_request_errors_abort(void)
{
    return ch3rma_comm_errors_abort(MPI_COMM_WORLD) &&
           (!CH3RMA_HAS_MPI_4_1 || ch3rma_comm_errors_abort(MPI_COMM_SELF));
}

ch3rma_status ch3rma_host_status(int error, const char *task)
{
    if (error == MPI_SUCCESS)
        return CH3RMA_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    (void)ch3rma_next.Error_string(error, text, &length);
    /* MPICH's stack of messages ends with the cause. */
    const char *cause = strrchr(text, '\n');
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "the host failed to %s: %s", task,
                       cause != NULL ? cause + 1 : text);
}
