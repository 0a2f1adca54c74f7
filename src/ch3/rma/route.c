#include "ch3/rma/route.h"

#include "ch3/rma/op_nic.h"
#include "ch3/rma/op_transport.h"
#include "ch3/rma/request.h"
#include "ch3/rma/sync.h"
#include "ep/cma.h"
#include "util/clock.h"

enum transport { BY_CMA, BY_AM, BY_RDMA, BY_NIC_ATOMIC };

enum {
    /* RDMA takes a work request for each block. Blocks that are smaller on average go packed. */
    SHORTEST_RDMA_BLOCKS = 2048,
    /* Shorter transfers to a dynamic window are not worth the round trip for a key. */
    SHORTEST_DYNAMIC_RDMA = 64 << 10,
    SHORTEST_CMA = 128 << 10,
    /* From this size, an operation starts at once instead of waiting for others in its batch. */
    SHORTEST_PUSHED = 1024,
    /* From this many blocks, each a small part of its cache line, a put counts as sparse. */
    FEWEST_SPARSE_BLOCKS = 32,
    /* A trial makes two copies each way, and times the second, whose caches have settled. */
    TRIAL_COPIES = 4,
    EARLY_TRIAL_EVERY = 16,
    TRIAL_EVERY = 128,
};

struct choice {
    enum transport transport;
    struct ch3rma_rdma_keys keys;
    double *cost; /* or NULL; where a trial's time for each byte goes */
};

/* At most this many. */
static uint64_t blocks_of(const struct ch3rma_buffer *buffer)
{
    return buffer->layout == NULL || buffer->layout->dense ? 1
                                                           : buffer->count * buffer->layout->blocks;
}

static ch3rma_status choose_for_remote(struct ch3rma_window *window,
                                       const struct ch3rma_operation *op, struct choice *choice)
{
    const uint64_t blocks = blocks_of(ch3rma_origin_of(op)) + blocks_of(&op->target) - 1;
    if (blocks > 1 && op->bytes / blocks < SHORTEST_RDMA_BLOCKS)
        return CH3RMA_OK;
    bool has_key = !window->exposure.dynamic && window->table[op->rank].pinned;
    ch3rma_status status = CH3RMA_OK;
    choice->keys.first_rail = window->table[op->rank].key;
    if (window->exposure.dynamic && op->bytes >= SHORTEST_DYNAMIC_RDMA)
        status = ch3rma_find_region_key(window, op, &choice->keys, &has_key);
    else if (has_key && op->bytes >= CH3RMA_SHORTEST_STRIPED)
        status = ch3rma_find_rail_keys(window, op->rank, &choice->keys.further);
    if (has_key)
        choice->transport = BY_RDMA;
    return status;
}

/* Both cores work on a long copy either way: in turn through the ring, or each on a half with CMA.
 * The ring wins where the cores share a cache and loses severalfold where they do not, so each
 * endpoint times both now and then. */
static void choose_for_neighbour(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                 struct choice *choice)
{
    struct ch3rma_ep *ep = ch3rma_ep_of(window, op->rank);
    if (op->bytes < SHORTEST_CMA || !ch3rma_is_contiguous(op) || !ch3rma_ep_has_cma(ep) ||
        (window->exposure.dynamic &&
         !ch3rma_region_list_covers(&window->targets[op->rank].control->regions,
                                    (uintptr_t)op->target.base, op->bytes)))
        return;
    struct ch3rma_copy_costs *costs = op->kind == CH3RMA_PUT ? &ep->put_costs : &ep->get_costs;
    const uint64_t number = costs->copies++;
    const uint64_t phase =
        number % (number < UINT64_C(2) * EARLY_TRIAL_EVERY ? EARLY_TRIAL_EVERY : TRIAL_EVERY);
    if (phase < TRIAL_COPIES) {
        choice->transport = phase < TRIAL_COPIES / 2 ? BY_CMA : BY_AM;
        choice->cost = &costs->nanoseconds_per_byte[choice->transport];
    } else if (costs->nanoseconds_per_byte[BY_CMA] <= costs->nanoseconds_per_byte[BY_AM]) {
        choice->transport = BY_CMA;
    }
}

/* Accumulates that are not the NIC's go to the agent, which keeps them in order. So does what only
 * the target can check, and what a memory checker must see. */
static ch3rma_status choose(struct ch3rma_window *window, const struct ch3rma_operation *op,
                            struct choice *choice)
{
    *choice = (struct choice){.transport = op->by_nic ? BY_NIC_ATOMIC : BY_AM};
    if (ch3rma_is_atomic(op) || op->past_end || ch3rma_context.memcheck)
        return CH3RMA_OK;
    if (ch3rma_target_of(window, op->rank)->locality == CH3RMA_TARGET_REMOTE)
        return choose_for_remote(window, op, choice);
    choose_for_neighbour(window, op, choice);
    return CH3RMA_OK;
}

static ch3rma_status run(struct ch3rma_window *window, const struct ch3rma_operation *op,
                         const struct choice *choice)
{
    if (choice->transport == BY_RDMA)
        return ch3rma_op_by_rdma(window, op, &choice->keys);
    if (choice->transport == BY_NIC_ATOMIC)
        return ch3rma_op_by_nic(window, op, ch3rma_ep_of(window, op->rank));
    bool done = false;
    const ch3rma_status status =
        choice->transport == BY_CMA ? ch3rma_op_by_cma(window, op, &done) : CH3RMA_OK;
    return status != CH3RMA_OK || done ? status : ch3rma_op_by_am(window, op);
}

CH3RMA_OUT_OF_LINE ch3rma_status run_trial(struct ch3rma_window *window,
                                           const struct ch3rma_operation *op,
                                           const struct choice *choice)
{
    const uint64_t began = ch3rma_now();
    ch3rma_status status = run(window, op, choice);
    if (status == CH3RMA_OK)
        status = ch3rma_await_replies(window, op->rank);
    *choice->cost = (double)(ch3rma_now() - began) / (double)op->bytes;
    return status;
}

CH3RMA_OUT_OF_LINE void count_sent(const struct ch3rma_window *window,
                                   const struct ch3rma_operation *op, enum transport transport,
                                   bool remote)
{
    enum ch3rma_route route = remote ? CH3RMA_ROUTE_REMOTE_AGENT : CH3RMA_ROUTE_PRIVATE;
    if (transport >= BY_RDMA)
        route = transport == BY_RDMA ? CH3RMA_ROUTE_RDMA : CH3RMA_ROUTE_NIC_ATOMIC;
    ch3rma_count_route(window, route, 1);
    window->tally->word_atomics += remote && ch3rma_nic_could_do(window, op);
}

static ch3rma_status send_on(struct ch3rma_ep *ep, struct ch3rma_window *window,
                             const struct ch3rma_operation *op)
{
    struct choice choice;
    ch3rma_status status = choose(window, op, &choice);
    if (status == CH3RMA_OK)
        status = choice.cost == NULL ? run(window, op, &choice) : run_trial(window, op, &choice);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_note_unflushed(window, op->rank, ep);
    ch3rma_count_detour(window, op, ep);
    if (window->tally != NULL)
        count_sent(window, op, choice.transport, ep->remote);
    if (op->bytes >= SHORTEST_PUSHED)
        status = ch3rma_ep_push(ep);
    if (status == CH3RMA_OK && op->pending != NULL)
        status = ch3rma_ep_mark_request(ep, &op->pending->ticket);
    return status;
}

static ch3rma_status send(struct ch3rma_ep *ep, struct ch3rma_window *window,
                          const struct ch3rma_operation *op)
{
    ch3rma_status status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = send_on(ep, window, op);
    ch3rma_ep_unlock(ep);
    return status;
}

CH3RMA_OUT_OF_LINE ch3rma_status send_with_request(struct ch3rma_ep *ep,
                                                   struct ch3rma_window *window,
                                                   struct ch3rma_operation *op)
{
    const ch3rma_status status = ch3rma_request_prepare(window, op, ch3rma_has_result(op));
    return status != CH3RMA_OK ? status : ch3rma_request_track(op, send(ep, window, op));
}

static ch3rma_status run_here(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    const bool bounded =
        !window->exposure.dynamic && !(op->past_end && window->flavor == CH3RMA_FLAVOR_CREATE);
    const ch3rma_status status = bounded ? CH3RMA_OK : ch3rma_check_own_memory(window, op);
    if (!bounded)
        ch3rma_views_enrol(); /* for the fast path to this rank's own regions */
    return status != CH3RMA_OK ? status : ch3rma_op_by_loads_and_stores(window, op);
}

/* Stores through a view would take every line of a sparse put from the target's cache, and it would
 * fetch them all back. In a fence or PSCW epoch it comes to wait for the data anyway, so the blocks
 * go packed, in a fraction of the lines, and it scatters them itself. */
static bool is_better_packed(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    const uint64_t blocks = blocks_of(&op->target);
    return op->kind == CH3RMA_PUT && blocks >= FEWEST_SPARSE_BLOCKS &&
           !ch3rma_in_passive_epoch(window) && op->bytes / blocks <= CH3RMA_CACHE_LINE / 4 &&
           ch3rma_span_bytes(ch3rma_op_span(op)) / blocks >= CH3RMA_CACHE_LINE;
}

static ch3rma_status route_whole(struct ch3rma_window *window, struct ch3rma_operation *op)
{
    if (ch3rma_is_atomic(op) && !op->by_nic)
        ch3rma_burst_observe(window, op);
    struct ch3rma_ep *ep = ch3rma_ep_of(window, op->rank);
    bool mapped = !ch3rma_has_endpoint(ch3rma_target_of(window, op->rank));
    ch3rma_status status = mapped ? run_here(window, op) : CH3RMA_OK;
    if (!mapped && window->shares &&
        atomic_load_explicit(&ep->segment.header->published, memory_order_relaxed) != 0 &&
        !is_better_packed(window, op))
        status = ch3rma_op_by_view(window, op, &mapped);
    if (mapped || status != CH3RMA_OK) {
        ch3rma_count_route(window, CH3RMA_ROUTE_MAPPED, status == CH3RMA_OK);
        return status;
    }
    /* An operation that was queued has its request already. */
    return op->request != NULL && op->pending == NULL ? send_with_request(ep, window, op)
                                                      : send(ep, window, op);
}

/* ---- Elements that get the NIC's atomics (op_nic.h) ---- */

static ch3rma_status route_word(struct ch3rma_window *window, struct ch3rma_operation *op)
{
    op->by_nic = ch3rma_nic_reaches(window, op);
    if (!op->by_nic || ch3rma_target_of(window, op->rank)->locality == CH3RMA_TARGET_REMOTE)
        return route_whole(window, op);
    ch3rma_count_route(window, CH3RMA_ROUTE_NIC_ATOMIC, 1);
    return ch3rma_op_by_nic_on_node(window, op);
}

static struct ch3rma_buffer next_word(struct ch3rma_cursor *cursor)
{
    struct ch3rma_run run = {0};
    (void)ch3rma_cursor_next(cursor, sizeof(uint64_t), &run); /* the sizes are checked */
    return (struct ch3rma_buffer){.base = ch3rma_displace(cursor->base, run.offset)};
}

/* A request would have to cover all the parts, so they are locally complete on return. */
static ch3rma_status complete_words(struct ch3rma_window *window, int rank)
{
    struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    ch3rma_status status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = ch3rma_await_replies(window, rank);
    ch3rma_ep_unlock(ep);
    return status;
}

/* For a call that breaks its window's promise, and is tolerated. */
CH3RMA_OUT_OF_LINE ch3rma_status route_words(struct ch3rma_window *window,
                                             const struct ch3rma_operation *op)
{
    struct ch3rma_cursor source;
    struct ch3rma_cursor result;
    struct ch3rma_cursor target;
    struct ch3rma_operation word = {.kind = op->kind,
                                    .op = op->op,
                                    .element = op->element,
                                    .rank = op->rank,
                                    .bytes = sizeof(uint64_t),
                                    .compare = op->compare,
                                    .past_end = op->past_end};
    const bool has_source = ch3rma_has_source(op);
    const bool has_result = ch3rma_has_result(op);
    ch3rma_status status = CH3RMA_OK;
    ch3rma_op_cursor(op, &op->target, &target);
    if (has_source)
        ch3rma_op_cursor(op, &op->source, &source);
    if (has_result)
        ch3rma_op_cursor(op, &op->result, &result);
    for (uint64_t left = op->bytes; left > 0 && status == CH3RMA_OK; left -= word.bytes) {
        word.target = next_word(&target);
        if (has_source)
            word.source = next_word(&source);
        if (has_result)
            word.result = next_word(&result);
        status = route_word(window, &word);
    }
    if (status != CH3RMA_OK || op->request == NULL ||
        !ch3rma_has_endpoint(ch3rma_target_of(window, op->rank)))
        return status;
    return complete_words(window, op->rank);
}

ch3rma_status ch3rma_route(struct ch3rma_window *window, struct ch3rma_operation *op)
{
    if (CH3RMA_LIKELY(!op->by_nic))
        return route_whole(window, op);
    return ch3rma_is_contiguous(op) && op->bytes == sizeof(uint64_t) ? route_word(window, op)
                                                                     : route_words(window, op);
}
