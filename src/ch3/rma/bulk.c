/* Long contiguous puts and gets on a neighbour's private memory. Both cores work on one either way:
 * in turn through the ring, or each on a half with cross-memory attach. The ring wins where the
 * cores share a cache and loses severalfold where they do not, so each link times both now and
 * then. */
#include "ch3/rma/transfer.h"

#include "agent/stand_in.h"
#include "ch3/rma/flush.h"
#include "shm/cma.h"
#include "util/clock.h"

enum way { BY_HALVES, BY_RING, WAYS };

enum {
    SHORTEST = 128 << 10,
    LONGEST_HALF = 2 << 20, /* so that the target is soon free again */
    /* A trial makes two copies each way, and times the second, whose caches have settled. */
    TRIAL_COPIES = 2 * WAYS,
    EARLY_TRIAL_EVERY = 16,
    TRIAL_EVERY = 128,
};

static bool copy_here(const struct ch3rma_link *link, bool put, uint64_t here, uint64_t there,
                      uint64_t bytes)
{
    return ch3rma_cma_move_block(link->segment.name.process, put, here, there, bytes);
}

/* If the target is away or declines, this rank copies both halves. */
static ch3rma_status copy_halves(struct ch3rma_window *window, int rank, bool put, uint64_t here,
                                 uint64_t there, uint64_t bytes, bool *done)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    const uint64_t mine = bytes / 2;
    const uint64_t operand = here + mine;
    const struct ch3rma_request request = {.kind = put ? CH3RMA_REQUEST_PULL : CH3RMA_REQUEST_PUSH,
                                           .length = (uint32_t)(bytes - mine),
                                           .address = there + mine};
    enum ch3rma_am_status verdict = CH3RMA_AM_PENDING;
    ch3rma_status status = ch3rma_link_open_frame(link, &to);
    if (status != CH3RMA_OK)
        return status;
    link->open->verdict = &verdict; /* the wait ends with an answer or with the link broken */
    memcpy(ch3rma_link_append(link, request, NULL), &operand, sizeof operand);
    status = ch3rma_link_publish(link);
    *done = copy_here(link, put, here, there, mine);
    if (status == CH3RMA_OK)
        status = ch3rma_await_answer(window, rank, CH3RMA_SYNC_FLUSH);
    if (status == CH3RMA_OK && verdict == CH3RMA_AM_REFUSED)
        *done = *done && copy_here(link, put, operand, request.address, request.length);
    return status;
}

/* The kernel refuses some mappings, such as a device's: then the ring takes it from the start. */
static ch3rma_status copy_by_halves(struct ch3rma_window *window,
                                    const struct ch3rma_transfer *transfer, bool *done)
{
    const uint64_t here = (uintptr_t)ch3rma_first_byte(ch3rma_origin_of(transfer));
    const uint64_t there = (uintptr_t)ch3rma_first_byte(&transfer->target);
    ch3rma_status status = CH3RMA_OK;
    *done = true;
    for (uint64_t at = 0, bytes = 0; status == CH3RMA_OK && *done && at < transfer->bytes;
         at += bytes) {
        bytes = ch3rma_min(transfer->bytes - at, UINT64_C(2) * LONGEST_HALF);
        status = copy_halves(window, transfer->rank, transfer->kind == CH3RMA_PUT, here + at,
                             there + at, bytes, done);
    }
    if (*done)
        ch3rma_count_route(window, CH3RMA_ROUTE_PRIVATE);
    return status;
}

static bool qualifies(struct ch3rma_window *window, const struct ch3rma_transfer *transfer)
{
    if (transfer->bytes < SHORTEST || ch3rma_block_count(&transfer->target) != 1 ||
        ch3rma_block_count(ch3rma_origin_of(transfer)) != 1)
        return false;
    const struct ch3rma_region_list *regions = ch3rma_addressee_of(window, transfer->rank).regions;
    const uint64_t there = (uintptr_t)ch3rma_first_byte(&transfer->target);
    const uint64_t span = transfer->target.count * transfer->target.layout->size;
    return (regions == NULL || ch3rma_region_list_covers(regions, there, span)) &&
           ch3rma_link_has_cma(ch3rma_link_of(window, transfer->rank));
}

static ch3rma_status try_way(struct ch3rma_window *window, const struct ch3rma_transfer *transfer,
                             enum way way, struct ch3rma_copy_costs *costs)
{
    const uint64_t began = ch3rma_now();
    bool done = false;
    ch3rma_status status = way == BY_HALVES ? copy_by_halves(window, transfer, &done) : CH3RMA_OK;
    if (status == CH3RMA_OK && !done)
        status = ch3rma_relay(window, transfer);
    if (status == CH3RMA_OK)
        status = ch3rma_await_answer(window, transfer->rank, CH3RMA_SYNC_FLUSH);
    costs->nanoseconds_per_byte[way] = (double)(ch3rma_now() - began) / (double)transfer->bytes;
    return status;
}

ch3rma_status ch3rma_try_bulk(struct ch3rma_window *window, const struct ch3rma_transfer *transfer,
                              bool *done)
{
    if (!qualifies(window, transfer))
        return CH3RMA_OK;
    struct ch3rma_link *link = ch3rma_link_of(window, transfer->rank);
    struct ch3rma_copy_costs *costs =
        transfer->kind == CH3RMA_PUT ? &link->put_costs : &link->get_costs;
    const uint64_t number = costs->copies++;
    const uint64_t phase =
        number % (number < UINT64_C(2) * EARLY_TRIAL_EVERY ? EARLY_TRIAL_EVERY : TRIAL_EVERY);
    if (phase < TRIAL_COPIES) {
        *done = true;
        return try_way(window, transfer, (enum way)(phase / 2), costs);
    }
    if (costs->nanoseconds_per_byte[BY_RING] < costs->nanoseconds_per_byte[BY_HALVES])
        return CH3RMA_OK;
    return copy_by_halves(window, transfer, done);
}
