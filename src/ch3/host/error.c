#include "ch3/host/error.h"

#include "ch3/host/window.h"
#include "mpi/error_class.h"

int ch3rma_error_code(ch3rma_status status, const char *call)
{
    /* The hosts take a message that is not in their catalogue as a format. */
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, "ch3rma", 0,
                                ch3rma_error_class(status), "**other", "%s: %s", call,
                                ch3rma_explanation());
}

int ch3rma_host_raise(MPI_Win win, ch3rma_status status, const char *call)
{
    ch3rma_host_lock();
    const int error =
        MPIR_Err_return_win(ch3rma_window_find(win)->win, call, ch3rma_error_code(status, call));
    ch3rma_host_unlock();
    return error;
}

bool ch3rma_handler_aborts(const host_errhandler *handler)
{
    if (!handler && HOST_DEFAULTS_TO_SELF && MPIR_Process.comm_self)
        handler = MPIR_Process.comm_self->errhandler;
    if (!handler && MPIR_Process.comm_world)
        handler = MPIR_Process.comm_world->errhandler;
#ifdef MPI_ERRORS_ABORT
    if (handler && handler->handle == MPI_ERRORS_ABORT)
        return true;
#endif
    return !handler || handler->handle == MPI_ERRORS_ARE_FATAL;
}

bool ch3rma_host_window_errors_abort(const struct ch3rma_host_window *window)
{
    return ch3rma_handler_aborts(window->win->errhandler);
}

bool ch3rma_host_request_errors_abort(void)
{
    return ch3rma_handler_aborts(NULL);
}

ch3rma_status ch3rma_error_from_host(int error, const char *task)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int error_class = MPIR_ERR_GET_CLASS(error);
    MPIR_Err_get_string(error, text, sizeof text, NULL);
    /* The host's stack of messages ends with the cause. */
    const char *cause = strrchr(text, '\n');
    return CH3RMA_FAIL(error_class == MPI_ERR_NO_MEM ? CH3RMA_ERR_NO_MEM : CH3RMA_ERR_OTHER,
                       "the host failed to %s: %s", task, cause ? cause + 1 : text);
}
