/* Creates a window: each rank prepares its own part, all exchange rows, each maps its neighbours,
 * and all agree on the outcome. A rank that has failed still takes part in every collective step.
 */
#include "ch3/rma/window.h"

#include "agent/agent.h"
#include "ch3/rma/process.h"
#include "shm/capacity.h"
#include "util/numa.h"
#include "config/settings.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ROWS_ON_STACK = 64 };

struct creation {
    struct ch3rma_team *team;
    const struct ch3rma_window_request *request;
    struct ch3rma_window *window;
    struct ch3rma_window_row mine;
    struct ch3rma_window_row *rows;
    int owner; /* the rank that allocates for all in a contiguous shared window, or -1 */
    uint64_t total;
    char why_unpinned[CH3RMA_MESSAGE_BYTES];
};

static ch3rma_status out_of_memory(const struct ch3rma_team *team)
{
    return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a window of %d ranks", team->size);
}

static ch3rma_status allocate_window(struct creation *creation)
{
    struct ch3rma_team *team = creation->team;
    const bool counts = ch3rma_settings.report != CH3RMA_REPORT_OFF;
    struct ch3rma_window *window = calloc(1, sizeof *window);
    if (window == NULL)
        return out_of_memory(team);
    creation->window = window;
    window->team = team;
    window->flavor = creation->request->flavor;
    window->host = creation->request->host;
    window->quick_ranks = counts ? 0 : (unsigned)team->size;
    window->targets = calloc((size_t)team->size, sizeof *window->targets);
    window->exposure.node_locks = calloc((size_t)team->neighbour_count, sizeof(void *));
    window->tally = counts ? calloc(1, sizeof *window->tally) : NULL;
    if (window->targets == NULL || window->exposure.node_locks == NULL ||
        (counts && window->tally == NULL))
        return out_of_memory(team);
    ch3rma_window_set_hints(window, &creation->request->hints);
    return ch3rma_winlist_add(window, &window->exposure.holdings);
}

static void release_block(void *block)
{
    ch3rma_arena_free(block);
}

static ch3rma_status allocate_block(struct ch3rma_window *window, uint64_t bytes,
                                    uint64_t alignment, char **start, uint64_t *offset)
{
    struct ch3rma_block *block = NULL;
    const ch3rma_status status = ch3rma_arena_allocate(bytes, alignment, &block);
    if (status != CH3RMA_OK)
        return status == CH3RMA_ERR_NO_MEM ? status : CH3RMA_DECLINED;
    *start = block->start;
    *offset = block->offset;
    ch3rma_numa_place(block->start, bytes);
    return ch3rma_winlist_hold(window->exposure.holdings, block, release_block);
}

static ch3rma_status provide_memory(struct creation *creation)
{
    const struct ch3rma_window_request *request = creation->request;
    struct ch3rma_window_row *mine = &creation->mine;
    if (request->flavor == CH3RMA_FLAVOR_CREATE) {
        mine->address = (uintptr_t)request->base;
        mine->heap_offset = ch3rma_segment_offset(&ch3rma_arena, request->base, request->size);
        return CH3RMA_OK;
    }
    uint64_t bytes = request->size;
    if (creation->owner >= 0)
        bytes = creation->owner == creation->team->rank ? creation->total : 0;
    if (request->flavor == CH3RMA_FLAVOR_DYNAMIC || bytes == 0)
        return CH3RMA_OK;
    char *start = NULL;
    const ch3rma_status status = allocate_block(creation->window, bytes, request->hints.alignment,
                                                &start, &mine->heap_offset);
    mine->address = (uintptr_t)start;
    return status;
}

static ch3rma_status expose(struct creation *creation)
{
    struct ch3rma_exposure *exposure = &creation->window->exposure;
    const size_t bytes =
        sizeof *exposure->control + ch3rma_flag_count(creation->team->size) * sizeof(uint64_t);
    char *control = NULL;
    ch3rma_status status =
        allocate_block(creation->window, bytes, 0, &control, &creation->mine.control_offset);
    if (status != CH3RMA_OK)
        return status;
    exposure->control = memset(control, 0, bytes);
    exposure->own_lock = &exposure->control->lock;
    exposure->ranks = (uint32_t)creation->team->size;
    exposure->dynamic = creation->request->flavor == CH3RMA_FLAVOR_DYNAMIC;
    exposure->memory.start = creation->mine.address;
    exposure->memory.size =
        creation->request->flavor == CH3RMA_FLAVOR_SHARED ? 0 : creation->mine.size;
    ch3rma_agent_lock();
    status = ch3rma_exposure_add(exposure);
    ch3rma_agent_unlock();
    creation->mine.exposure = exposure->number;
    return status;
}

/* What the device refuses is served through the agent. */
static ch3rma_status offer_to_other_nodes(struct creation *creation)
{
    const struct ch3rma_team *team = creation->team;
    const struct ch3rma_exposure *exposure = &creation->window->exposure;
    struct ch3rma_window_row *mine = &creation->mine;
    mine->flags_address = (uintptr_t)exposure->control->flags;
    mine->flags_pinned = ch3rma_winlist_pin(exposure->holdings, CH3RMA_PIN_CONTROL,
                                            ch3rma_pointer(mine->flags_address),
                                            ch3rma_flag_count(team->size) * sizeof(uint64_t),
                                            &mine->flags_key) == CH3RMA_OK;
    if (!exposure->dynamic) {
        mine->pinned =
            ch3rma_winlist_pin(exposure->holdings, CH3RMA_PIN_BASE, ch3rma_pointer(mine->address),
                               mine->size, &mine->key) == CH3RMA_OK;
        memcpy(creation->why_unpinned, ch3rma_explanation(), sizeof creation->why_unpinned);
    }
    if (team->neighbours[0] != team->rank)
        return CH3RMA_OK;
    return ch3rma_table_create((size_t)team->size * sizeof *mine, &creation->window->rows,
                               &mine->table_offset);
}

static bool is_private(const struct ch3rma_window_row *row)
{
    return row->size != 0 && row->heap_offset == 0;
}

static ch3rma_status prepare_own_part(struct creation *creation)
{
    const struct ch3rma_window_request *request = creation->request;
    if (request->prepared != CH3RMA_OK)
        return request->prepared;
    if (request->displacement_unit > UINT32_MAX)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "a displacement unit of %" PRIu64 " is too large",
                           request->displacement_unit);
    ch3rma_status status = allocate_window(creation);
    if (status == CH3RMA_OK)
        status = provide_memory(creation);
    if (status == CH3RMA_OK)
        status = expose(creation);
    if (status == CH3RMA_OK && creation->team->neighbour_count > 1 && creation->owner < 0 &&
        is_private(&creation->mine))
        status = ch3rma_or_decline(ch3rma_agent_serve_rings());
    if (status == CH3RMA_OK && ch3rma_team_spans_nodes(creation->team))
        status = offer_to_other_nodes(creation);
    return status;
}

/* `before` is the bytes of the lower ranks, which count in a contiguous shared window. */
static ch3rma_status map_neighbour(const struct creation *creation, int rank, uint64_t before)
{
    const struct ch3rma_team *team = creation->team;
    const struct ch3rma_window_row *row = &creation->rows[rank];
    struct ch3rma_target *target = &creation->window->targets[rank];
    const int owner = creation->owner < 0 ? rank : creation->owner;
    const uint64_t heap_offset = creation->rows[owner].heap_offset;
    char *memory = NULL;
    ch3rma_status status =
        ch3rma_segment_locate(ch3rma_team_segment(team, rank), row->control_offset, &memory);
    target->control = (void *)memory;
    ch3rma_target_describe(target, row, CH3RMA_REACH_MAPPED);
    if (status == CH3RMA_OK && heap_offset != 0) {
        status = ch3rma_segment_locate(ch3rma_team_segment(team, owner), heap_offset, &memory);
        target->address = (uintptr_t)memory + (creation->owner < 0 ? 0 : before);
    } else if (is_private(row)) {
        creation->window->relayed |= team->size > 1;
        if (rank != team->rank)
            target->reach = CH3RMA_REACH_PRIVATE;
        else if (creation->window->exposure.dynamic)
            target->reach = CH3RMA_REACH_OWN_REGIONS;
    }
    return ch3rma_or_decline(status);
}

static ch3rma_status map_neighbours(const struct creation *creation)
{
    const struct ch3rma_team *team = creation->team;
    struct ch3rma_window *window = creation->window;
    uint64_t bytes = 0;
    for (int k = 0; k < team->neighbour_count; k++) {
        const int rank = team->neighbours[k];
        const ch3rma_status status = map_neighbour(creation, rank, bytes);
        if (status != CH3RMA_OK)
            return status;
        window->exposure.node_locks[k] = &window->targets[rank].control->lock;
        bytes += creation->rows[rank].size;
    }
    ch3rma_agent_lock();
    window->exposure.node_ranks = (uint32_t)team->neighbour_count;
    ch3rma_agent_unlock();
    /* Each rank's part may fit where all together do not. */
    const bool allocated =
        window->flavor == CH3RMA_FLAVOR_ALLOCATE || window->flavor == CH3RMA_FLAVOR_SHARED;
    return allocated && !creation->mine.pinned ? ch3rma_capacity_check(bytes) : CH3RMA_OK;
}

static ch3rma_status join_peers(const struct creation *creation)
{
    const struct ch3rma_team *team = creation->team;
    struct ch3rma_window *window = creation->window;
    for (int rank = 0; rank < team->size; rank++)
        if (creation->rows[rank].failed)
            return CH3RMA_OK; /* that rank will say why */
    const ch3rma_status status = map_neighbours(creation);
    if (status != CH3RMA_OK)
        return status;
    if (creation->owner >= 0)
        ch3rma_numa_place(ch3rma_pointer(window->targets[team->rank].address), creation->mine.size);
    if (!ch3rma_team_spans_nodes(team))
        return CH3RMA_OK;
    window->relayed = true;
    return ch3rma_team_share_rows(team, creation->rows, sizeof *creation->rows,
                                  creation->rows[team->neighbours[0]].table_offset, &window->rows);
}

static void advise_on_pinning(const struct creation *creation)
{
    static bool advised;
    const struct ch3rma_window *window = creation->window;
    if (!ch3rma_team_spans_nodes(creation->team) || window->exposure.dynamic)
        return;
    if (window->tally != NULL && !creation->mine.pinned)
        window->tally->unpinned_bytes = creation->mine.size;
    for (int rank = 0; rank < creation->team->size && !advised; rank++) {
        advised = !creation->rows[rank].pinned;
        if (advised && rank == creation->team->rank)
            ch3rma_say("a window of %" PRIu64 " bytes cannot be pinned (%s), so its data is "
                       "copied: raise ulimit -l or CH3RMA_PIN_LIMIT for full speed",
                       creation->mine.size, creation->why_unpinned);
    }
}

static ch3rma_status exchange_rows(const struct creation *creation)
{
    return ch3rma_host_allgather(creation->team->comm, &creation->mine, creation->rows,
                                 sizeof creation->mine);
}

/* The first rank with any memory allocates for all, so the alignment that it asks for holds. */
static void plan_contiguous_memory(struct creation *creation)
{
    bool contiguous = false;
    int first = -1;
    for (int rank = 0; rank < creation->team->size; rank++) {
        const struct ch3rma_window_row *row = &creation->rows[rank];
        contiguous |= !row->noncontiguous;
        if (first < 0 && row->size != 0)
            first = rank;
        if (__builtin_add_overflow(creation->total, row->size, &creation->total))
            creation->total = UINT64_MAX;
    }
    creation->owner = contiguous ? first : -1;
}

static ch3rma_status create(struct creation *creation)
{
    if (creation->request->flavor == CH3RMA_FLAVOR_SHARED) {
        const ch3rma_status status = exchange_rows(creation);
        if (status != CH3RMA_OK)
            return status;
        plan_contiguous_memory(creation);
    }
    ch3rma_status mine = prepare_own_part(creation);
    creation->mine.failed = mine != CH3RMA_OK;
    const ch3rma_status status = exchange_rows(creation);
    if (status != CH3RMA_OK)
        return status;
    if (mine == CH3RMA_OK)
        mine = join_peers(creation);
    return ch3rma_agree(creation->team->comm, creation->team->rank, mine);
}

ch3rma_status ch3rma_window_create(struct ch3rma_team *team,
                                   const struct ch3rma_window_request *request,
                                   struct ch3rma_window **window, void **base)
{
    const bool dynamic = request->flavor == CH3RMA_FLAVOR_DYNAMIC;
    struct ch3rma_window_row few_rows[ROWS_ON_STACK];
    struct creation creation = {.team = team,
                                .request = request,
                                .mine = {.size = dynamic ? UINT64_MAX : request->size,
                                         .unit = dynamic ? 1 : (uint32_t)request->displacement_unit,
                                         .noncontiguous = request->hints.noncontiguous},
                                .rows = few_rows,
                                .owner = -1};
    ch3rma_status status = CH3RMA_OK;
    if (team->size > ROWS_ON_STACK) {
        creation.rows = malloc((size_t)team->size * sizeof *creation.rows);
        status = ch3rma_agree(team->comm, team->rank,
                              creation.rows == NULL ? out_of_memory(team) : CH3RMA_OK);
    }
    if (status == CH3RMA_OK)
        status = create(&creation);
    if (creation.window != NULL && creation.window->relayed)
        ch3rma_process_count_relayed(1);
    if (creation.window != NULL && status == CH3RMA_OK) {
        advise_on_pinning(&creation);
        *window = creation.window;
        *base = ch3rma_pointer(creation.window->targets[team->rank].address);
    } else if (creation.window != NULL) {
        ch3rma_window_destroy(creation.window);
    }
    if (creation.rows != few_rows)
        free(creation.rows);
    return status;
}
