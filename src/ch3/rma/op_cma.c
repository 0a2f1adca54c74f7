/* A long put or get on a neighbour's private memory: each of the two copies a half. */
#include "ch3/rma/op_transport.h"

#include "ch3/rma/sync.h"
#include "shm/cma.h"

enum { LONGEST_HALF = 2 << 20 }; /* so that the target is soon free again */

/* If the target is away or declines, this rank copies both halves. */
static ch3rma_status copy_halves(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                 uint64_t offset, uint64_t bytes, bool *done)
{
    struct ch3rma_ep *ep = ch3rma_ep_of(window, op->rank);
    const pid_t process = ep->segment.name.process;
    const bool put = op->kind == CH3RMA_PUT;
    const uint64_t here = (uintptr_t)ch3rma_origin_of(op)->base + offset;
    const uint64_t there = (uintptr_t)op->target.base + offset;
    const uint64_t mine = bytes / 2;
    const uint64_t operand = here + mine;
    const struct ch3rma_command command = {.kind = put ? CH3RMA_COMMAND_PULL : CH3RMA_COMMAND_PUSH,
                                           .length = (uint32_t)(bytes - mine),
                                           .address = there + mine};
    enum ch3rma_am_status reply = CH3RMA_AM_PENDING;
    ch3rma_status status = ch3rma_open_am(window, op->rank);
    if (status != CH3RMA_OK)
        return status;
    ep->channel.open->status = &reply; /* the wait ends with a reply or with the channel failed */
    memcpy(ch3rma_am_append(&ep->channel, command, NULL), &operand, sizeof operand);
    status = ch3rma_am_post(&ep->channel);
    *done = ch3rma_cma_move_block(process, put, here, there, mine);
    if (status == CH3RMA_OK)
        status = ch3rma_await_replies(window, op->rank);
    if (status == CH3RMA_OK && reply == CH3RMA_AM_REFUSED)
        *done =
            *done && ch3rma_cma_move_block(process, put, operand, command.address, command.length);
    return status;
}

ch3rma_status ch3rma_op_by_cma(struct ch3rma_window *window, const struct ch3rma_operation *op,
                               bool *done)
{
    ch3rma_status status = CH3RMA_OK;
    *done = true;
    for (uint64_t at = 0, bytes = 0; status == CH3RMA_OK && *done && at < op->bytes; at += bytes) {
        bytes = ch3rma_min(op->bytes - at, UINT64_C(2) * LONGEST_HALF);
        status = copy_halves(window, op, at, bytes, done);
    }
    return status;
}
