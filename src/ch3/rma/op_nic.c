#include "ch3/rma/op_nic.h"

#include <inttypes.h>

enum { WORD = sizeof(uint64_t) };

/* The NIC is slower than an agent at many elements, and at what it has no atomic for. */
bool ch3rma_nic_atomics_suit(const struct ch3rma_promise *promise)
{
    return ch3rma_net_has_atomics() && promise->says[CH3RMA_PROMISE_PLAIN_OPS] != CH3RMA_DENIED &&
           (promise->says[CH3RMA_PROMISE_SINGLE] == CH3RMA_PROMISED ||
            promise->says[CH3RMA_PROMISE_ONE_WORD] == CH3RMA_PROMISED);
}

static bool takes_one_atomic(const struct ch3rma_operation *op)
{
    return op->kind == CH3RMA_COMPARE_AND_SWAP || op->op == CH3RMA_OP_SUM ||
           op->op == CH3RMA_OP_NO_OP;
}

ch3rma_status ch3rma_nic_check(const struct ch3rma_window *window, struct ch3rma_operation *op,
                               uint64_t target_bytes)
{
    op->by_nic = window->nic_atomics && ch3rma_is_on_words(op);
    if (!op->by_nic)
        return CH3RMA_OK;
    if (target_bytes > WORD && !ch3rma_tolerate(window, CH3RMA_VIOLATION_PROMISE))
        return CH3RMA_FAIL(CH3RMA_ERR_COUNT,
                           "an accumulate of %" PRIu64 " elements to target %d breaks the window's "
                           "hints, which promise one",
                           target_bytes / WORD, op->rank);
    if (window->promises_plain_ops && !takes_one_atomic(op) && op->op != CH3RMA_OP_REPLACE &&
        !ch3rma_tolerate(window, CH3RMA_VIOLATION_PROMISE))
        return CH3RMA_FAIL(CH3RMA_ERR_OP, "%s is not among the window's which_accumulate_ops",
                           ch3rma_op_name(op->op));
    return CH3RMA_OK;
}

bool ch3rma_nic_could_do(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    return !window->nic_atomics && !window->exposure.dynamic && ch3rma_net_has_atomics() &&
           ch3rma_is_on_words(op) && op->bytes == WORD && takes_one_atomic(op);
}

static uint64_t offset_of(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    return (uintptr_t)op->target.base - ch3rma_target_of(window, op->rank)->address;
}

bool ch3rma_nic_reaches(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    const uint64_t size = ch3rma_target_of(window, op->rank)->size;
    const uint64_t offset = offset_of(window, op);
    return size >= WORD && offset <= size - WORD &&
           (window->table[op->rank].address + offset) % WORD == 0;
}

static ch3rma_status post(struct ch3rma_ep *ep, const struct ch3rma_net_atomic *atomic)
{
    return ch3rma_channel_check(&ep->channel, ch3rma_net_atomic(ep->channel.connection, atomic));
}

/* Only the devices have to act, and the watchdog ends a wait for those. */
static ch3rma_status complete(struct ch3rma_ep *ep, enum ch3rma_completion level)
{
    struct ch3rma_connection *connection = ep->channel.connection;
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_OPERATION};
    uint64_t ticket = 0;
    ch3rma_status status = ch3rma_net_mark(connection, level, &ticket);
    while (status == CH3RMA_OK && !ch3rma_net_reached(connection, ticket)) {
        ch3rma_wait_round(&wait);
        if (ch3rma_wait_has_stalled(&wait))
            ch3rma_wait_tell_stall(&wait, "an atomic in the network card of MPI_COMM_WORLD rank %d",
                                   ep->channel.job_rank);
        status = ch3rma_net_health(connection);
    }
    return ch3rma_channel_check(&ep->channel, status);
}

/* Any other operation, as swaps until one finds the value that it was computed from. */
static ch3rma_status swap_until_done(struct ch3rma_ep *ep, const struct ch3rma_operation *op,
                                     struct ch3rma_net_atomic atomic)
{
    const uint64_t operand = atomic.operand;
    void *result = atomic.result;
    uint64_t found = 0;
    ch3rma_status status = CH3RMA_OK;
    atomic.swaps = true;
    atomic.result = &found;
    do {
        atomic.expected = atomic.operand = found;
        ch3rma_single_kernels[op->op][op->element]((char *)&atomic.operand, (const char *)&operand);
        status = post(ep, &atomic);
        if (status == CH3RMA_OK)
            status = complete(ep, CH3RMA_COMPLETE_LOCAL);
    } while (status == CH3RMA_OK && found != atomic.expected);
    if (status == CH3RMA_OK && result != NULL)
        memcpy(result, &found, WORD);
    return status;
}

ch3rma_status ch3rma_op_by_nic(const struct ch3rma_window *window,
                               const struct ch3rma_operation *op, struct ch3rma_ep *ep)
{
    const struct ch3rma_table_row *row = &window->table[op->rank];
    struct ch3rma_net_atomic atomic = {.word = {row->address + offset_of(window, op), row->key},
                                       .swaps = op->kind == CH3RMA_COMPARE_AND_SWAP,
                                       .unordered = window->unordered,
                                       .result = ch3rma_has_result(op) ? op->result.base : NULL};
    if (ch3rma_has_source(op))
        memcpy(&atomic.operand, op->source.base, WORD);
    if (atomic.swaps)
        memcpy(&atomic.expected, op->compare, WORD);
    return takes_one_atomic(op) ? post(ep, &atomic) : swap_until_done(ep, op, atomic);
}

ch3rma_status ch3rma_op_by_nic_on_node(const struct ch3rma_window *window,
                                       const struct ch3rma_operation *op)
{
    struct ch3rma_ep *ep = NULL;
    ch3rma_status status = ch3rma_comm_network_endpoint(window->comm, op->rank, &ep);
    if (status == CH3RMA_OK)
        status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = ch3rma_op_by_nic(window, op, ep);
    if (status == CH3RMA_OK)
        status = complete(ep, CH3RMA_COMPLETE_REMOTE);
    ch3rma_ep_unlock(ep);
    return status;
}
