/* The part of a communication call's body that is not inlined. */
#include "mpi/operation.h"

CH3RMA_INLINE ch3rma_status describe(const struct ch3rma_side *side, struct ch3rma_buffer *buffer)
{
    if (side->count < 0)
        return CH3RMA_FAIL(CH3RMA_ERR_COUNT, "count %lld is negative", (long long)side->count);
    buffer->count = (uint64_t)side->count;
    const ch3rma_status status = ch3rma_host_layout(side->type, &buffer->layout);
    /* MPICH 5 accepts any handle beside a count of 0. */
    if (status == CH3RMA_ERR_TYPE && side->count == 0)
        return ch3rma_host_layout(MPI_BYTE, &buffer->layout);
    return status;
}

/* The bytes of a buffer that is one block of that element, from its base on; otherwise 0. */
static uint64_t block_bytes(const struct ch3rma_buffer *buffer, enum ch3rma_element element)
{
    const struct ch3rma_layout *layout = buffer->layout;
    return layout->dense && layout->low == 0 && layout->element == element &&
                   (buffer->count | layout->size) <= INT32_MAX
               ? buffer->count * layout->size
               : 0;
}

/* Derived types that are only so many of one builtin type need no more checks than that has. */
static void drop_plain_layouts(struct ch3rma_operation *op)
{
    const enum ch3rma_element element = op->target.layout->element;
    const uint64_t bytes = block_bytes(&op->target, element);
    if (bytes == 0 || element == CH3RMA_ELEMENT_MIXED || element >= CH3RMA_ELEMENT_SHORT_INT ||
        (op->source.layout != NULL && block_bytes(&op->source, element) != bytes) ||
        (op->result.layout != NULL && block_bytes(&op->result, element) != bytes))
        return;
    op->element = element;
    op->bytes = bytes;
    op->source.layout = op->result.layout = op->target.layout = NULL;
}

static ch3rma_status issue(struct ch3rma_window *window, const struct ch3rma_call *call)
{
    if (call->rank == MPI_PROC_NULL)
        return CH3RMA_OK;
    if (!ch3rma_is_op(call->op))
        return CH3RMA_FAIL(CH3RMA_ERR_OP, "%#zx is not a predefined operation",
                           CH3RMA_HANDLE_BITS(call->op));
    struct ch3rma_operation op;
    ch3rma_describe_call(*call, &op);
    ch3rma_status status = CH3RMA_OK;
    if (!ch3rma_call_is_contiguous(*call)) {
        status = describe(&call->target, &op.target);
        if (status == CH3RMA_OK && ch3rma_call_has_source(*call))
            status = describe(&call->source, &op.source);
        if (status == CH3RMA_OK && ch3rma_call_has_result(*call))
            status = describe(&call->result, &op.result);
        if (status == CH3RMA_OK && !call->needs_builtin)
            drop_plain_layouts(&op);
    }
    return status != CH3RMA_OK ? status : ch3rma_issue_locked(window, &op);
}

/* A request that the engine made before it failed has the same error, and nobody will wait for it.
 */
static ch3rma_status withdraw_request_after(ch3rma_status status, MPI_Request *request)
{
    if (status == CH3RMA_OK || request == NULL)
        return status;
    if (*request != ch3rma_handles.done_request)
        ch3rma_host_request_free(*request);
    *request = MPI_REQUEST_NULL;
    return status;
}

ch3rma_status ch3rma_call_locked(struct ch3rma_window *window, const struct ch3rma_call *call)
{
    if (call->has_request)
        *call->request = ch3rma_handles.done_request;
    return withdraw_request_after(issue(window, call), call->request);
}

/* Gives a side at MPI_BOTTOM the address of its first byte. */
static void resolve_bottom(struct ch3rma_side *side)
{
    struct ch3rma_layout *layout = NULL;
    if (side->base == MPI_BOTTOM && side->count > 0 &&
        ch3rma_host_layout(side->type, &layout) == CH3RMA_OK)
        side->base = ch3rma_pointer((uint64_t)layout->low);
}

bool ch3rma_call_is_from_bottom(struct ch3rma_call call)
{
    ch3rma_enter();
    if (ch3rma_call_has_source(call))
        resolve_bottom(&call.source);
    if (ch3rma_call_has_result(call))
        resolve_bottom(&call.result);
    (void)ch3rma_leave(CH3RMA_OK);
    return ch3rma_call_is_ordinary(call);
}

int ch3rma_call_with_layouts(MPI_Win win, const struct ch3rma_call *call, const char *name)
{
    ch3rma_enter();
    struct ch3rma_window *window =
        ch3rma_is_published(win) ? ch3rma_published_window(win) : ch3rma_host_find_window(win);
    return ch3rma_entry_result(ch3rma_leave(ch3rma_call_locked(window, call)), win, name);
}

int ch3rma_call_go_on(MPI_Win win, struct ch3rma_operation *op, const char *name)
{
    struct ch3rma_window *window = ch3rma_published_window(win);
    ch3rma_enter();
    const ch3rma_status status = ch3rma_issue_locked(window, op);
    return ch3rma_entry_result(ch3rma_leave(withdraw_request_after(status, op->request)), win,
                               name);
}
