/* The memory of MPI_Win_allocate and MPI_Win_allocate_shared. */
#include "ch3/rma/win_create.h"

#include "config/settings.h"
#include "report/violations.h"
#include "shm/capacity.h"
#include "util/numa.h"

#include <unistd.h>

/* Where the parts lie in the leader's block. */
struct plan {
    bool contiguous;
    uint64_t alignment; /* of the block */
    uint64_t bytes;     /* so far; UINT64_MAX if that overflows */
};

/* Stock CH3 grants any size, which works for as long as the program touches little of it. */
static ch3rma_status check_capacity(const struct ch3rma_creation *creation, uint64_t bytes)
{
    const ch3rma_status status = ch3rma_capacity_check(bytes);
    if (status == CH3RMA_OK || ch3rma_settings.checks == CH3RMA_CHECKS_STRICT ||
        (ch3rma_settings.checks == CH3RMA_CHECKS_AUTO && !creation->params->errors_abort))
        return status;
    ch3rma_violation_note(CH3RMA_VIOLATION_OVERCOMMIT);
    return CH3RMA_OK;
}

static ch3rma_status allocate(const struct ch3rma_creation *creation, uint64_t bytes,
                              uint64_t alignment, struct ch3rma_block *block)
{
    const bool alone = creation->comm->neighbour_count == 1;
    const ch3rma_status status = check_capacity(creation, bytes);
    if (status != CH3RMA_OK)
        return status;
    return ch3rma_creation_hold(creation,
                                ch3rma_block_allocate(&ch3rma_context.heap, bytes, alignment,
                                                      alone ? CH3RMA_SHARE_NOT : CH3RMA_SHARE,
                                                      block),
                                block);
}

ch3rma_status ch3rma_memory_allocate_own(struct ch3rma_creation *creation)
{
    const struct ch3rma_window_params *params = creation->params;
    const bool small = params->flavor == CH3RMA_FLAVOR_ALLOCATE &&
                       ch3rma_block_fits_heap(params->size, params->hints.alignment);
    if (params->size == 0 || (!small && creation->comm->neighbour_count > 1))
        return CH3RMA_OK;
    struct ch3rma_block block = {0};
    const ch3rma_status status = allocate(creation, params->size, params->hints.alignment, &block);
    creation->mine.address = (uintptr_t)block.start;
    creation->mine.memory_name = block.name;
    return status;
}

static struct plan start_plan(const struct ch3rma_creation *creation)
{
    struct plan plan = {0};
    for (int k = 0; k < creation->comm->neighbour_count; k++) {
        const struct ch3rma_window_row *row = &creation->rows[k];
        plan.contiguous |= creation->params->flavor == CH3RMA_FLAVOR_SHARED && !row->noncontiguous;
        if (ch3rma_waits_for_leader(row))
            plan.alignment = ch3rma_max(plan.alignment, UINT64_C(1) << row->alignment_bits);
    }
    return plan;
}

/* Returns the offset of a part that waits for the leader. Unless they are contiguous, parts share
 * no page, so that each can lie on its own rank's NUMA node. */
static uint64_t plan_part(struct plan *plan, const struct ch3rma_window_row *row)
{
    const uint64_t alignment =
        plan->contiguous ? 1
                         : ch3rma_max((uint64_t)getpagesize(), UINT64_C(1) << row->alignment_bits);
    const uint64_t offset = ch3rma_round_up(plan->bytes, alignment);
    if (offset < plan->bytes || __builtin_add_overflow(offset, row->size, &plan->bytes))
        plan->bytes = UINT64_MAX;
    return offset;
}

static struct plan plan_node(const struct ch3rma_creation *creation)
{
    struct plan plan = start_plan(creation);
    for (int k = 0; k < creation->comm->neighbour_count; k++)
        if (ch3rma_waits_for_leader(&creation->rows[k]))
            (void)plan_part(&plan, &creation->rows[k]);
    return plan;
}

ch3rma_status ch3rma_memory_allocate_for_node(struct ch3rma_creation *creation)
{
    const struct plan plan = plan_node(creation);
    if (plan.bytes == 0 || !ch3rma_comm_leads_node(creation->comm))
        return CH3RMA_OK;
    const ch3rma_status status =
        allocate(creation, plan.bytes, plan.alignment, &creation->node_memory);
    creation->mine.node_memory_name = creation->node_memory.name;
    return status;
}

void ch3rma_memory_plan_ahead(struct ch3rma_creation *creation)
{
    struct ch3rma_window_row *mine = &creation->mine;
    mine->planned = !ch3rma_comm_leads_node(creation->comm) || !ch3rma_waits_for_leader(mine);
    if (mine->planned || !creation->params->hints.same_size)
        return;
    for (int k = 0; k < creation->comm->neighbour_count; k++)
        creation->rows[k] = *mine;
    mine->planned = ch3rma_memory_allocate_for_node(creation) == CH3RMA_OK;
}

static ch3rma_status map_leaders_block(struct ch3rma_creation *creation)
{
    const int leader = creation->comm->neighbours[0];
    const uint32_t name = creation->rows[0].node_memory_name;
    if (name == 0 || leader == creation->comm->rank)
        return CH3RMA_OK;
    const struct plan plan = plan_node(creation);
    return ch3rma_creation_hold(creation,
                                ch3rma_comm_map_block(creation->comm, leader, name, plan.bytes,
                                                      plan.alignment, &creation->node_memory),
                                &creation->node_memory);
}

ch3rma_status ch3rma_memory_map_node(struct ch3rma_creation *creation)
{
    const struct ch3rma_comm *comm = creation->comm;
    struct ch3rma_window *window = creation->window;
    ch3rma_status status = map_leaders_block(creation);
    const uintptr_t node_start = (uintptr_t)creation->node_memory.start;
    struct plan plan = start_plan(creation);
    for (int k = 0; k < comm->neighbour_count && status == CH3RMA_OK; k++) {
        const int rank = comm->neighbours[k];
        const struct ch3rma_window_row *row = &creation->rows[k];
        struct ch3rma_block part = {.start = ch3rma_pointer(row->address)};
        if (ch3rma_waits_for_leader(row) || (plan.contiguous && node_start != 0))
            part.start = ch3rma_pointer(node_start + plan_part(&plan, row));
        else if (row->size != 0 && rank != comm->rank)
            status = ch3rma_comm_map_block(comm, rank, row->memory_name, row->size, 0, &part);
        window->targets[rank].address = (uintptr_t)part.start;
    }
    if (status != CH3RMA_OK)
        return CH3RMA_DECLINED;
    window->contiguous_end = plan.contiguous && node_start != 0 ? node_start + plan.bytes : 0;
    window->shows_neighbours = window->flavor == CH3RMA_FLAVOR_SHARED;
    creation->mine.address = window->targets[comm->rank].address;
    ch3rma_numa_place(ch3rma_pointer(creation->mine.address), creation->mine.size);
    return CH3RMA_OK;
}
