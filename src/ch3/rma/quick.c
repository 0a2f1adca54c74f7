/* The shortcuts of quick.h that are not worth inlining. A failure on a link sends nothing, or
 * breaks it, so the ordinary way may try again. */
#include "ch3/rma/quick.h"

#include "ch3/rma/relay.h"
#include "ch3/rma/requests.h"

static bool is_sendable(const struct ch3rma_window *window, int rank, uint64_t bytes)
{
    return ch3rma_has_link(&window->targets[rank]) && bytes <= CH3RMA_SHORT_BYTES;
}

static bool goes_by_rdma(const struct ch3rma_window *window, int rank)
{
    return window->targets[rank].reach == CH3RMA_REACH_REMOTE &&
           ch3rma_row_of(window, rank)->pinned;
}

static bool send_by_rdma(const struct ch3rma_window *window, int rank, enum ch3rma_kind kind,
                         uint64_t address, const void *here, uint64_t bytes)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_remote_address there = {address, ch3rma_row_of(window, rank)->key};
    return link->connection != NULL && !link->broken &&
           ch3rma_rdma_block(link, kind, (char *)here, there, bytes) == CH3RMA_OK;
}

/* A loop that fills an array element by element makes one request. Joined puts fail together, so
 * in a dynamic window their memory must be known to be attached. */
static bool join_last_put(struct ch3rma_window *window, int rank, uint64_t address,
                          const void *from, uint32_t bytes)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_request *last =
        ch3rma_link_adjacent_put(link, &window->fault, address, bytes);
    if (last == NULL)
        return false;
    const struct ch3rma_region_list *regions = link->open->to.regions;
    if (window->exposure.dynamic &&
        (regions == NULL ||
         !ch3rma_region_list_covers(regions, last->address, last->length + bytes)))
        return false;
    ch3rma_copy(ch3rma_link_lengthen_put(link, bytes), from, bytes);
    ch3rma_link_note_work(link);
    return true;
}

bool ch3rma_quick_send_put(struct ch3rma_window *window, int rank, uint64_t address,
                           const void *from, uint64_t bytes)
{
    const struct ch3rma_request request = {
        .kind = CH3RMA_REQUEST_PUT, .length = (uint32_t)bytes, .address = address};
    if (!is_sendable(window, rank, bytes))
        return false;
    if (goes_by_rdma(window, rank))
        return send_by_rdma(window, rank, CH3RMA_PUT, address, from, bytes);
    return join_last_put(window, rank, address, from, request.length) ||
           ch3rma_relay_short(window, rank, request, from, NULL, NULL) == CH3RMA_OK;
}

bool ch3rma_quick_send_get(struct ch3rma_window *window, int rank, uint64_t address, void *to,
                           uint64_t bytes)
{
    const struct ch3rma_request request = {
        .kind = CH3RMA_REQUEST_GET, .length = (uint32_t)bytes, .address = address};
    if (!is_sendable(window, rank, bytes))
        return false;
    if (goes_by_rdma(window, rank))
        return send_by_rdma(window, rank, CH3RMA_GET, address, to, bytes);
    return ch3rma_relay_short(window, rank, request, NULL, NULL, to) == CH3RMA_OK;
}

bool ch3rma_quick_send_rget(struct ch3rma_window *window, int rank, int64_t displacement, void *to,
                            uint64_t bytes, struct ch3rma_host_request *request)
{
    if (!ch3rma_in_passive_epoch(window) || (unsigned)rank >= window->quick_ranks ||
        !is_sendable(window, rank, bytes) || ch3rma_requests_reserve() != CH3RMA_OK ||
        !ch3rma_quick_get(window, rank, displacement, to, bytes) ||
        ch3rma_requests_add(ch3rma_link_of(window, rank), request) != CH3RMA_OK)
        return false;
    if ((ch3rma_polling_credit -= CH3RMA_DRAIN_POLL) <= 0)
        ch3rma_breathe();
    return true;
}

bool ch3rma_quick_send_atomic(struct ch3rma_window *window, int rank, struct ch3rma_request request,
                              const void *from, const void *compare, void *result)
{
    return is_sendable(window, rank, request.length) &&
           ch3rma_relay_short(window, rank, request, from, compare, result) == CH3RMA_OK;
}

bool ch3rma_quick_accumulate_array(struct ch3rma_window *window, int rank, int64_t displacement,
                                   enum ch3rma_op op, enum ch3rma_element element, uint64_t bytes,
                                   const void *from, void *result)
{
    ch3rma_kernel *kernel = ch3rma_kernels[op][element];
    uint64_t address = 0;
    const struct ch3rma_target *target =
        ch3rma_quick_aim(window, rank, displacement, bytes, &address);
    if (target == NULL || kernel == NULL)
        return false;
    if (!ch3rma_is_mapped(target))
        return bytes <= CH3RMA_SHORT_BYTES &&
               ch3rma_send_accumulate(window, rank, address, op, element, (uint32_t)bytes, from,
                                      result);
    const uint64_t chunk = ch3rma_chunk_for(window, element, bytes);
    for (uint64_t done = 0; done < bytes; done += chunk) {
        char *memory = ch3rma_pointer(address + done);
        const uint64_t part = ch3rma_min(chunk, bytes - done);
        /* A dead holder keeps the lock, so the ordinary way stops at it too, and repeats nothing.
         */
        if (ch3rma_guard_take(target->control) != CH3RMA_OK)
            return false;
        if (result != NULL)
            memmove((char *)result + done, memory, part);
        if (op != CH3RMA_OP_NO_OP)
            kernel(memory, 0, (const char *)from + done, 0, part, 1);
        ch3rma_guard_release(target->control);
    }
    return true;
}
