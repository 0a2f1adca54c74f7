/* Creates a window: each rank prepares its own part, all exchange rows, each maps its neighbours,
 * and all agree on the outcome. A rank that has failed still takes part in every collective step.
 */
#include "ch3/rma/win_create.h"

#include "agent/agent.h"
#include "ch3/rma/op_nic.h"
#include "ch3/rma/sync_lock.h"
#include "ch3/rma/win_share.h"
#include "config/settings.h"
#include "share/share.h"
#include "share/view.h"
#include "shm/cma.h"
#include "util/sparse.h"

#include <stdlib.h>

enum { ROWS_ON_STACK = 32 };

static ch3rma_status out_of_memory(int ranks)
{
    return CH3RMA_FAIL(CH3RMA_DECLINED, "out of memory for a window of %d ranks", ranks);
}

static bool is_allocated(enum ch3rma_flavor flavor)
{
    return flavor == CH3RMA_FLAVOR_ALLOCATE || flavor == CH3RMA_FLAVOR_SHARED;
}

/* Whether the rank's neighbours need its agent. Loose checks reach even past a size of 0. */
static bool is_private(enum ch3rma_flavor flavor, const struct ch3rma_window_row *row)
{
    return !is_allocated(flavor) &&
           (row->size != 0 || ch3rma_settings.checks == CH3RMA_CHECKS_LOOSE);
}

/* ---- This rank's part ---- */

/* In one block with its list of control blocks and, on one node, its targets: further calls of
 * calloc would be a tenth of a short-lived window's time. Other targets may be NULL. */
static struct ch3rma_window *allocate_with_targets(const struct ch3rma_comm *comm)
{
    const size_t each = sizeof(struct ch3rma_target);
    const size_t neighbours = (size_t)comm->neighbour_count;
    const bool sparse = ch3rma_comm_spans_nodes(comm);
    struct ch3rma_window *window =
        calloc(1, sizeof *window + neighbours * (sizeof(void *) + (sparse ? 0 : each)));
    if (window == NULL)
        return NULL;
    window->exposure.node.controls = (void *)(window + 1);
    window->targets = sparse ? ch3rma_sparse_allocate((size_t)comm->size * each,
                                                      (size_t)comm->neighbours[0] * each)
                             : (void *)(window->exposure.node.controls + neighbours);
    return window;
}

static size_t control_bytes(const struct ch3rma_comm *comm)
{
    return ch3rma_control_bytes(comm->size, comm->neighbour_count);
}

static size_t table_bytes(const struct ch3rma_comm *comm)
{
    return (size_t)comm->size * (sizeof(struct ch3rma_table_row) + sizeof(struct ch3rma_shape));
}

static ch3rma_status allocate_window(struct ch3rma_creation *creation)
{
    struct ch3rma_comm *comm = creation->comm;
    const bool counts = ch3rma_settings.report != CH3RMA_REPORT_OFF;
    struct ch3rma_window *window = allocate_with_targets(comm);
    if (window == NULL)
        return out_of_memory(comm->size);
    creation->window = window;
    window->comm = comm;
    window->flavor = creation->params->flavor;
    window->host = creation->params->host;
    window->fast_ranks = ch3rma_count_fast_ranks(window);
    window->first_unflushed = CH3RMA_LIST_END;
    window->tally = counts ? calloc(1, sizeof *window->tally) : NULL;
    if (window->targets == NULL || creation->rows == NULL || (counts && window->tally == NULL))
        return out_of_memory(comm->size);
    ch3rma_window_set_hints(window, &creation->params->hints);
    return CH3RMA_OK;
}

static ch3rma_status list_window(struct ch3rma_creation *creation)
{
    const struct ch3rma_comm *comm = creation->comm;
    struct ch3rma_exposure *exposure = &creation->window->exposure;
    struct ch3rma_block control;
    ch3rma_status status = ch3rma_creation_hold(
        creation,
        ch3rma_block_allocate(&ch3rma_context.heap, control_bytes(comm), 0, CH3RMA_SHARE, &control),
        &control);
    if (status != CH3RMA_OK)
        return status;
    exposure->ranks = (uint32_t)comm->size;
    exposure->secret = comm->secret;
    exposure->serial = comm->windows_made;
    exposure->flag_count = ch3rma_flag_count(comm->size, comm->neighbour_count);
    exposure->next_pair = ch3rma_pscw_pair(comm->size, comm->neighbour_count);
    exposure->dynamic = creation->params->flavor == CH3RMA_FLAVOR_DYNAMIC;
    exposure->control = (void *)control.start;
    exposure->own_lock = &exposure->control->lock;
    exposure->control->member.rank = comm->rank;
    exposure->control->gate.obstacle = CH3RMA_NO_OBSTACLE;
    status = ch3rma_winlist_add(exposure);
    creation->mine.control_name = control.name;
    creation->mine.flags_address = (uintptr_t)exposure->control->flags;
    creation->mine.number = exposure->number;
    return ch3rma_or_decline(status);
}

/* Once its address is known. */
static void expose_memory(const struct ch3rma_creation *creation)
{
    struct ch3rma_exposure *exposure = &creation->window->exposure;
    const struct ch3rma_window_row *mine = &creation->mine;
    if (exposure->dynamic || creation->params->flavor == CH3RMA_FLAVOR_SHARED ||
        ch3rma_waits_for_leader(mine))
        return;
    ch3rma_share_settle((struct ch3rma_span){mine->address, mine->address + mine->size});
    ch3rma_winlist_lock();
    exposure->start = mine->address;
    exposure->size = mine->size;
    ch3rma_winlist_unlock();
}

static ch3rma_status offer_to_other_nodes(struct ch3rma_creation *creation)
{
    struct ch3rma_window *window = creation->window;
    struct ch3rma_window_row *mine = &creation->mine;
    struct ch3rma_block table;
    mine->flags_pinned = ch3rma_winlist_pin_flags(&window->exposure, &mine->flags_key) == CH3RMA_OK;
    if (mine->flags_pinned)
        window->own_flags = (struct ch3rma_remote_address){mine->flags_address, mine->flags_key};
    if (!window->exposure.dynamic)
        ch3rma_creation_pin_or_defer(creation);
    if (!ch3rma_comm_leads_node(creation->comm))
        return CH3RMA_OK;
    const ch3rma_status status =
        ch3rma_comm_allocate_table(creation->comm, table_bytes(creation->comm), &table);
    mine->table_name = table.name;
    window->table = (void *)table.start;
    return ch3rma_creation_hold(creation, status, &table);
}

static ch3rma_status prepare_own_part(struct ch3rma_creation *creation)
{
    const struct ch3rma_window_params *params = creation->params;
    const struct ch3rma_comm *comm = creation->comm;
    ch3rma_status status =
        params->prepared != CH3RMA_OK ? params->prepared : allocate_window(creation);
    if (status == CH3RMA_OK)
        status = list_window(creation);
    if (status == CH3RMA_OK && is_allocated(params->flavor))
        status = ch3rma_memory_allocate_own(creation);
    if (status == CH3RMA_OK)
        ch3rma_memory_plan_ahead(creation);
    if (status == CH3RMA_OK && comm->neighbour_count > 1 &&
        is_private(params->flavor, &creation->mine))
        status = ch3rma_or_decline(
            ch3rma_agent_start_rings(&ch3rma_context.heap.segment, ch3rma_context.job.node_size));
    if (status == CH3RMA_OK && comm->neighbour_count > 1 && !is_allocated(params->flavor))
        ch3rma_cma_admit_neighbours();
    if (status == CH3RMA_OK)
        expose_memory(creation);
    if (status == CH3RMA_OK && ch3rma_comm_spans_nodes(comm))
        status = offer_to_other_nodes(creation);
    return status;
}

/* ---- The other ranks' parts ---- */

static void describe(struct ch3rma_target *target, const struct ch3rma_window_row *row,
                     enum ch3rma_locality locality)
{
    target->address = row->address;
    target->size = row->size;
    target->unit = row->unit;
    target->number = row->number;
    target->locality = (uint8_t)locality;
}

static ch3rma_status meet_neighbour(const struct ch3rma_creation *creation, int place)
{
    struct ch3rma_window *window = creation->window;
    const struct ch3rma_comm *comm = creation->comm;
    const int rank = comm->neighbours[place];
    const struct ch3rma_window_row *row = &creation->rows[place];
    const bool private = is_private(window->flavor, row);
    struct ch3rma_target *target = &window->targets[rank];
    window->needs_agent |= private && comm->size > 1;
    if (rank == comm->rank) {
        target->control = window->exposure.control;
        target->view = window->exposure.dynamic ? CH3RMA_OWN_VIEW : CH3RMA_NO_VIEW;
        describe(target, row,
                 window->exposure.dynamic ? CH3RMA_TARGET_OWN_REGIONS : CH3RMA_TARGET_MAPPED);
        return CH3RMA_OK;
    }
    describe(target, row, private ? CH3RMA_TARGET_PRIVATE : CH3RMA_TARGET_MAPPED);
    struct ch3rma_block control = {0};
    ch3rma_status status = private ? ch3rma_ep_map_ring(comm->endpoints[rank]) : CH3RMA_OK;
    if (status == CH3RMA_OK)
        status =
            ch3rma_comm_map_block(comm, rank, row->control_name, control_bytes(comm), 0, &control);
    target->control = (void *)control.start;
    return ch3rma_creation_hold(creation, status, &control);
}

static ch3rma_status meet_neighbours(struct ch3rma_creation *creation)
{
    const struct ch3rma_comm *comm = creation->comm;
    struct ch3rma_window *window = creation->window;
    for (int k = 0; k < comm->neighbour_count; k++) {
        const ch3rma_status status = meet_neighbour(creation, k);
        if (status != CH3RMA_OK)
            return status;
        window->exposure.node.controls[k] = window->targets[comm->neighbours[k]].control;
    }
    window->exposure.node.count = (uint32_t)comm->neighbour_count;
    return is_allocated(window->flavor) ? ch3rma_memory_map_node(creation) : CH3RMA_OK;
}

static ch3rma_status join_other_nodes(const struct ch3rma_creation *creation)
{
    const struct ch3rma_comm *comm = creation->comm;
    creation->window->needs_agent = true;
    if (ch3rma_comm_leads_node(comm))
        return ch3rma_gate_join_tree(creation->window);
    struct ch3rma_block table;
    const ch3rma_status status = ch3rma_comm_map_block(
        comm, comm->neighbours[0], creation->rows[0].table_name, table_bytes(comm), 0, &table);
    creation->window->table = (void *)table.start;
    return ch3rma_creation_hold(creation, status, &table);
}

/* ---- The collective steps ---- */

static bool all_prepared(struct ch3rma_creation *creation, ch3rma_status *mine)
{
    return ch3rma_creation_exchange(creation, CH3RMA_ROW_PREPARED, mine) == CH3RMA_ROW_PREPARED;
}

/* After an exchange in which all were prepared. A rank that sees another fail returns OK, and
 * leaves it to that one to say why. */
static ch3rma_status join_peers(struct ch3rma_creation *creation)
{
    const bool by_leader = creation->all.needs_leader && creation->all.unplanned;
    const bool pins_later = creation->all.pins_later;
    ch3rma_status mine = by_leader ? ch3rma_memory_allocate_for_node(creation) : CH3RMA_OK;
    if (by_leader && !all_prepared(creation, &mine))
        return mine;
    const bool had_memory = !ch3rma_waits_for_leader(&creation->mine);
    mine = meet_neighbours(creation);
    if (mine == CH3RMA_OK && !had_memory)
        expose_memory(creation);
    if (mine == CH3RMA_OK && pins_later)
        ch3rma_creation_pin_deferred(creation);
    if (pins_later && !all_prepared(creation, &mine))
        return mine;
    return mine == CH3RMA_OK && ch3rma_comm_spans_nodes(creation->comm) ? join_other_nodes(creation)
                                                                        : mine;
}

/* On one node, ranks that have mapped each other's control blocks can see there that all have done
 * so, and spare the host's collective. If any has failed, this is false on every rank. */
static bool all_joined(const struct ch3rma_creation *creation, ch3rma_status mine)
{
    const struct ch3rma_exposure *exposure = &creation->window->exposure;
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_SYNC};
    if (ch3rma_comm_spans_nodes(creation->comm) || creation->all.needs_leader)
        return false;
    atomic_store(&exposure->control->outcome, (uint32_t)mine + 1);
    bool joined = mine == CH3RMA_OK;
    for (uint32_t k = 0; joined && k < exposure->node.count; k++) {
        uint32_t outcome = 0;
        while ((outcome = atomic_load(&exposure->node.controls[k]->outcome)) == 0)
            ch3rma_wait_round(&wait);
        joined = outcome == CH3RMA_OK + 1;
    }
    return joined;
}

/* All ranks come to the same choice. */
static void choose_atomics(const struct ch3rma_creation *creation)
{
    struct ch3rma_window *window = creation->window;
    window->nic_atomics = ch3rma_comm_spans_nodes(creation->comm) && !window->exposure.dynamic &&
                          !creation->all.refuses_nic_atomics && creation->all.first_unpinned < 0;
    window->promises_plain_ops =
        creation->promise.says[CH3RMA_PROMISE_PLAIN_OPS] == CH3RMA_PROMISED;
    window->fast_ranks = ch3rma_count_fast_ranks(window);
}

static void commit(const struct ch3rma_creation *creation)
{
    struct ch3rma_window *window = creation->window;
    for (size_t k = 0; k < window->exposure.block_count; k++)
        ch3rma_block_seal(&window->exposure.blocks[k]);
    ch3rma_comm_establish(creation->comm);
    ch3rma_context_count_agent_window(window->needs_agent);
    ch3rma_window_offer_sharing(window);
    choose_atomics(creation);
    if (window->tally != NULL)
        window->tally->number = creation->number;
    if (ch3rma_comm_spans_nodes(creation->comm) && !window->exposure.dynamic)
        ch3rma_creation_advise_on_pinning(creation);
}

/* Gives the window the reference to the context, or else releases it. Each rank decides alone which
 * contexts it keeps, so if `stale` comes back true, all must build a new one and try again. */
static ch3rma_status try_to_create(struct ch3rma_creation *creation, bool *stale)
{
    const struct ch3rma_window_params *params = creation->params;
    const bool dynamic = params->flavor == CH3RMA_FLAVOR_DYNAMIC;
    struct ch3rma_comm *comm = creation->comm;
    struct ch3rma_window_row few_rows[ROWS_ON_STACK];
    const size_t neighbours = comm == NULL ? 0 : (size_t)comm->neighbour_count;
    creation->rows = neighbours > ROWS_ON_STACK ? malloc(neighbours * sizeof *few_rows) : few_rows;
    creation->mine = (struct ch3rma_window_row){
        .address = params->flavor == CH3RMA_FLAVOR_CREATE ? (uintptr_t)params->base : 0,
        .size = dynamic ? UINT64_MAX : params->size,
        .unit = params->displacement_unit,
        .allocates = is_allocated(params->flavor),
        .refuses_nic_atomics = !ch3rma_nic_atomics_suit(&creation->promise),
        .noncontiguous = params->hints.noncontiguous,
        .alignment_bits = (uint8_t)__builtin_ctzll(ch3rma_max(params->hints.alignment, 1))};
    enum ch3rma_row_state own = CH3RMA_ROW_WITHOUT_CONTEXT;
    if (params->is_for_host)
        own = CH3RMA_ROW_FOR_HOST;
    else if (comm != NULL)
        own = comm->declined ? CH3RMA_ROW_DECLINED_BEFORE : CH3RMA_ROW_PREPARED;
    ch3rma_status status = own == CH3RMA_ROW_PREPARED ? prepare_own_part(creation) : CH3RMA_OK;
    const enum ch3rma_row_state worst = ch3rma_creation_exchange(creation, own, &status);
    const bool prepared = own == CH3RMA_ROW_PREPARED && worst == CH3RMA_ROW_PREPARED;
    if (prepared)
        status = join_peers(creation);
    if (creation->rows != few_rows)
        free(creation->rows);
    creation->rows = NULL;
    if (!prepared || !all_joined(creation, status))
        status = worst <= CH3RMA_ROW_FAILED ? ch3rma_agree(params->comm, params->rank, status)
                                            : CH3RMA_DECLINED;
    *stale = worst == CH3RMA_ROW_WITHOUT_CONTEXT;
    if (status == CH3RMA_OK) {
        commit(creation);
        return status;
    }
    if (creation->window != NULL)
        ch3rma_window_destroy(creation->window, false);
    creation->window = NULL;
    if (comm != NULL)
        ch3rma_comm_release(comm,
                            worst == CH3RMA_ROW_DECLINED_BEFORE || worst == CH3RMA_ROW_FOR_HOST);
    return status;
}

ch3rma_status ch3rma_window_create(const struct ch3rma_window_params *params,
                                   struct ch3rma_window **window, void **base)
{
    struct ch3rma_exchange exchange;
    struct ch3rma_creation creation = {.params = params,
                                       .exchange = &exchange,
                                       .number = ++ch3rma_context.windows_begun,
                                       .promise = params->hints.promise};
    (void)ch3rma_promise_add_defaults(&creation.promise, ch3rma_settings.hints, creation.number,
                                      &(struct ch3rma_suggestion){""}); /* the setting is valid */
    ch3rma_status status =
        ch3rma_exchange_open(&exchange, params->comm, params->rank, params->ranks);
    bool stale = false;
    if (status == CH3RMA_OK) {
        creation.comm = ch3rma_comm_find(params);
        status = try_to_create(&creation, &stale);
    }
    if (stale && (status = ch3rma_comm_create(params, &exchange, &creation.comm)) == CH3RMA_OK)
        status = try_to_create(&creation, &stale);
    ch3rma_exchange_close(&exchange);
    if (status != CH3RMA_OK) {
        ch3rma_context_release_unused();
        return status;
    }
    *window = creation.window;
    *base = ch3rma_pointer(creation.window->targets[params->rank].address);
    return CH3RMA_OK;
}
