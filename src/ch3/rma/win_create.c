/* Creates a window: each rank prepares its own part, all exchange rows, each maps its neighbours,
 * and all agree on the outcome. A rank that has failed still takes part in every collective step.
 */
#include "ch3/rma/win_create.h"

#include "agent/agent.h"
#include "ch3/rma/win_share.h"
#include "config/settings.h"
#include "share/share.h"
#include "share/view.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ROWS_ON_STACK = 64 };

/* Of a row, from the best to the worst. */
enum state { PREPARED, FAILED, DECLINED_BEFORE, WITHOUT_CONTEXT };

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

static ch3rma_status allocate_window(struct ch3rma_creation *creation)
{
    struct ch3rma_comm *comm = creation->comm;
    const bool counts = ch3rma_settings.report != CH3RMA_REPORT_OFF;
    struct ch3rma_window *window = calloc(1, sizeof *window);
    if (window == NULL)
        return out_of_memory(comm->size);
    creation->window = window;
    window->comm = comm;
    window->flavor = creation->params->flavor;
    window->host = creation->params->host;
    window->fast_ranks = ch3rma_context.memcheck ? 0 : (unsigned)comm->size;
    window->first_unflushed = CH3RMA_LIST_END;
    window->targets = calloc((size_t)comm->size, sizeof *window->targets);
    window->exposure.node_locks = calloc((size_t)comm->neighbour_count, sizeof(void *));
    window->tally = counts ? calloc(1, sizeof *window->tally) : NULL;
    if (window->targets == NULL || window->exposure.node_locks == NULL ||
        (counts && window->tally == NULL))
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
        ch3rma_block_allocate(&ch3rma_context.heap, ch3rma_control_bytes(comm->size), 0,
                              CH3RMA_SHARE, &control),
        &control);
    if (status != CH3RMA_OK)
        return status;
    exposure->ranks = (uint32_t)comm->size;
    exposure->secret = comm->secret;
    exposure->dynamic = creation->params->flavor == CH3RMA_FLAVOR_DYNAMIC;
    exposure->control = (void *)control.start;
    exposure->own_lock = &exposure->control->lock;
    status = ch3rma_winlist_add(exposure);
    creation->mine.control_name = control.name;
    creation->mine.flags_address = (uintptr_t)exposure->control->flags;
    creation->mine.number = exposure->number;
    return ch3rma_or_decline(status);
}

/* Once its address is known. What the device refuses is served through the agent. */
static void expose_memory(struct ch3rma_creation *creation)
{
    struct ch3rma_exposure *exposure = &creation->window->exposure;
    struct ch3rma_window_row *mine = &creation->mine;
    if (exposure->dynamic || creation->params->flavor == CH3RMA_FLAVOR_SHARED ||
        (is_allocated(creation->params->flavor) && mine->address == 0 && mine->size != 0))
        return;
    ch3rma_share_settle((struct ch3rma_span){mine->address, mine->address + mine->size});
    ch3rma_winlist_lock();
    exposure->start = mine->address;
    exposure->size = mine->size;
    ch3rma_winlist_unlock();
    if (!ch3rma_comm_spans_nodes(creation->comm))
        return;
    mine->pinned = (ch3rma_context.memcheck
                        ? CH3RMA_FAIL(CH3RMA_DECLINED, "a memory checker would not see RDMA")
                        : ch3rma_winlist_pin_memory(exposure, &mine->key)) == CH3RMA_OK;
    memcpy(creation->why_unpinned, ch3rma_explanation(), sizeof creation->why_unpinned);
}

static ch3rma_status offer_to_other_nodes(struct ch3rma_creation *creation)
{
    struct ch3rma_window_row *mine = &creation->mine;
    struct ch3rma_block table;
    mine->flags_pinned =
        ch3rma_winlist_pin_flags(&creation->window->exposure, &mine->flags_key) == CH3RMA_OK;
    if (!ch3rma_comm_leads_node(creation->comm))
        return CH3RMA_OK;
    const ch3rma_status status = ch3rma_comm_allocate_table(
        creation->comm, (size_t)creation->comm->size * sizeof *mine, &table);
    mine->table_name = table.name;
    creation->window->rows = (void *)table.start;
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
    if (status == CH3RMA_OK && comm->neighbour_count > 1 &&
        is_private(params->flavor, &creation->mine))
        status = ch3rma_or_decline(
            ch3rma_agent_start_rings(&ch3rma_context.heap.segment, ch3rma_context.job.node_size));
    if (status == CH3RMA_OK && ch3rma_comm_spans_nodes(comm))
        status = offer_to_other_nodes(creation);
    if (status == CH3RMA_OK)
        expose_memory(creation);
    return status;
}

/* ---- The other ranks' parts ---- */

static ch3rma_status meet_neighbour(const struct ch3rma_creation *creation, int rank)
{
    struct ch3rma_window *window = creation->window;
    const struct ch3rma_comm *comm = creation->comm;
    const struct ch3rma_window_row *row = &creation->rows[rank];
    const bool private = is_private(window->flavor, row);
    struct ch3rma_target *target = &window->targets[rank];
    window->needs_agent |= private && comm->size > 1;
    if (rank == comm->rank) {
        target->control = window->exposure.control;
        target->view = window->exposure.dynamic ? CH3RMA_OWN_VIEW : CH3RMA_NO_VIEW;
        ch3rma_target_describe(target, row,
                               window->exposure.dynamic ? CH3RMA_TARGET_OWN_REGIONS
                                                        : CH3RMA_TARGET_MAPPED);
        return CH3RMA_OK;
    }
    ch3rma_target_describe(target, row, private ? CH3RMA_TARGET_PRIVATE : CH3RMA_TARGET_MAPPED);
    struct ch3rma_block control = {0};
    ch3rma_status status = private ? ch3rma_ep_map_ring(comm->endpoints[rank]) : CH3RMA_OK;
    if (status == CH3RMA_OK)
        status = ch3rma_comm_map_block(comm, rank, row->control_name,
                                       ch3rma_control_bytes(comm->size), 0, &control);
    target->control = (void *)control.start;
    return ch3rma_creation_hold(creation, status, &control);
}

static ch3rma_status meet_neighbours(struct ch3rma_creation *creation)
{
    const struct ch3rma_comm *comm = creation->comm;
    struct ch3rma_window *window = creation->window;
    for (int k = 0; k < comm->neighbour_count; k++) {
        const ch3rma_status status = meet_neighbour(creation, comm->neighbours[k]);
        if (status != CH3RMA_OK)
            return status;
        window->exposure.node_locks[k] = &window->targets[comm->neighbours[k]].control->lock;
    }
    ch3rma_winlist_lock();
    window->exposure.node_ranks = (uint32_t)comm->neighbour_count;
    ch3rma_winlist_unlock();
    return is_allocated(window->flavor) ? ch3rma_memory_map_node(creation) : CH3RMA_OK;
}

/* The leader fills the table, and the others may read it after the final agreement. */
static ch3rma_status share_rows(const struct ch3rma_creation *creation)
{
    const struct ch3rma_comm *comm = creation->comm;
    const size_t bytes = (size_t)comm->size * sizeof *creation->rows;
    const int leader = comm->neighbours[0];
    creation->window->needs_agent = true;
    if (leader == comm->rank) {
        memcpy((void *)creation->window->rows, creation->rows, bytes);
        return CH3RMA_OK;
    }
    struct ch3rma_block table;
    const ch3rma_status status =
        ch3rma_comm_map_block(comm, leader, creation->rows[leader].table_name, bytes, 0, &table);
    creation->window->rows = (void *)table.start;
    return ch3rma_creation_hold(creation, status, &table);
}

/* ---- The collective steps ---- */

/* Returns the worst of all ranks' states. If the host fails, `mine` becomes that failure. */
static enum state exchange_rows(struct ch3rma_creation *creation, enum state own,
                                ch3rma_status *mine)
{
    creation->mine.state = (uint8_t)(*mine != CH3RMA_OK ? FAILED : own);
    const ch3rma_status status = ch3rma_host_allgather(creation->params->comm, &creation->mine,
                                                       creation->rows, sizeof creation->mine);
    if (status != CH3RMA_OK) {
        *mine = status;
        return FAILED;
    }
    uint64_t worst = creation->mine.state;
    for (int rank = 0; rank < creation->params->ranks; rank++)
        worst = ch3rma_max(worst, creation->rows[rank].state);
    return (enum state)worst;
}

/* After an exchange in which all were prepared. A rank that sees another fail returns OK, and
 * leaves it to that one to say why. */
static ch3rma_status join_peers(struct ch3rma_creation *creation)
{
    const bool spans_nodes = ch3rma_comm_spans_nodes(creation->comm);
    const bool by_leader =
        is_allocated(creation->params->flavor) && ch3rma_memory_needs_leader(creation);
    ch3rma_status mine = by_leader ? ch3rma_memory_allocate_for_node(creation) : CH3RMA_OK;
    if (by_leader && exchange_rows(creation, PREPARED, &mine) != PREPARED)
        return mine;
    const bool had_memory = creation->mine.address != 0;
    mine = meet_neighbours(creation);
    if (mine == CH3RMA_OK && by_leader && !had_memory)
        expose_memory(creation);
    if (by_leader && spans_nodes && exchange_rows(creation, PREPARED, &mine) != PREPARED)
        return mine;
    return mine == CH3RMA_OK && spans_nodes ? share_rows(creation) : mine;
}

static void advise_on_pinning(const struct ch3rma_creation *creation)
{
    const struct ch3rma_window *window = creation->window;
    if (!ch3rma_comm_spans_nodes(creation->comm) || window->exposure.dynamic)
        return;
    if (window->tally != NULL && !creation->mine.pinned)
        window->tally->unpinned_bytes = creation->mine.size;
    for (int rank = 0; rank < creation->comm->size && !ch3rma_context.advised_on_pinning; rank++) {
        ch3rma_context.advised_on_pinning = !creation->rows[rank].pinned;
        if (!creation->rows[rank].pinned && rank == creation->comm->rank &&
            !ch3rma_context.memcheck)
            ch3rma_say("a window of %" PRIu64 " bytes cannot be pinned (%s), so its data is "
                       "copied: raise ulimit -l or CH3RMA_PIN_LIMIT for full speed",
                       creation->mine.size, creation->why_unpinned);
    }
}

static void commit(const struct ch3rma_creation *creation)
{
    struct ch3rma_window *window = creation->window;
    for (size_t k = 0; k < window->exposure.block_count; k++)
        ch3rma_block_seal(&window->exposure.blocks[k]);
    ch3rma_comm_establish(creation->comm);
    ch3rma_context_count_agent_window(window->needs_agent);
    ch3rma_window_offer_sharing(window);
    advise_on_pinning(creation);
}

/* Gives the window the reference to the context, or else releases it. Each rank decides alone which
 * contexts it keeps, so if `stale` comes back true, all must build a new one and try again. */
static ch3rma_status try_to_create(struct ch3rma_creation *creation, bool *stale)
{
    const struct ch3rma_window_params *params = creation->params;
    const bool dynamic = params->flavor == CH3RMA_FLAVOR_DYNAMIC;
    struct ch3rma_comm *comm = creation->comm;
    creation->mine = (struct ch3rma_window_row){
        .address = params->flavor == CH3RMA_FLAVOR_CREATE ? (uintptr_t)params->base : 0,
        .size = dynamic ? UINT64_MAX : params->size,
        .unit = params->displacement_unit,
        .noncontiguous = params->hints.noncontiguous,
        .alignment_bits = (uint8_t)__builtin_ctzll(ch3rma_max(params->hints.alignment, 1))};
    const enum state own =
        comm == NULL ? WITHOUT_CONTEXT : (comm->declined ? DECLINED_BEFORE : PREPARED);
    ch3rma_status status = own == PREPARED ? prepare_own_part(creation) : CH3RMA_OK;
    const enum state worst = exchange_rows(creation, own, &status);
    if (worst == PREPARED)
        status = join_peers(creation);
    status = worst <= FAILED ? ch3rma_agree(params->comm, params->rank, status) : CH3RMA_DECLINED;
    *stale = worst == WITHOUT_CONTEXT;
    if (status == CH3RMA_OK) {
        commit(creation);
        return status;
    }
    if (creation->window != NULL)
        ch3rma_window_destroy(creation->window, false);
    creation->window = NULL;
    if (comm != NULL)
        ch3rma_comm_release(comm, worst == DECLINED_BEFORE);
    return status;
}

ch3rma_status ch3rma_window_create(const struct ch3rma_window_params *params,
                                   struct ch3rma_window **window, void **base)
{
    struct ch3rma_window_row few_rows[ROWS_ON_STACK];
    struct ch3rma_creation creation = {.params = params, .rows = few_rows};
    ch3rma_status status = CH3RMA_OK;
    bool stale = false;
    if (params->ranks > ROWS_ON_STACK) {
        creation.rows = malloc((size_t)params->ranks * sizeof *creation.rows);
        status = ch3rma_agree(params->comm, params->rank,
                              creation.rows == NULL ? out_of_memory(params->ranks) : CH3RMA_OK);
    }
    if (status == CH3RMA_OK) {
        creation.comm = ch3rma_comm_find(params);
        status = try_to_create(&creation, &stale);
    }
    if (stale && (status = ch3rma_comm_create(params, &creation.comm)) == CH3RMA_OK)
        status = try_to_create(&creation, &stale);
    if (creation.rows != few_rows)
        free(creation.rows);
    if (status != CH3RMA_OK) {
        ch3rma_context_release_unused();
        return status;
    }
    *window = creation.window;
    *base = ch3rma_pointer(creation.window->targets[params->rank].address);
    return CH3RMA_OK;
}
