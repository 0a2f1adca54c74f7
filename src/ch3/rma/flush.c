#include "ch3/rma/flush.h"

#include "ch3/rma/lock.h"
#include "ch3/rma/wait.h"

#include <inttypes.h>
#include <stdlib.h>

enum { TICKETS_ON_STACK = 32 };

static const char *const AWAITED = "agent or network card";

static ch3rma_status mark_and_wait(struct ch3rma_old_wait *wait, enum ch3rma_level level)
{
    struct ch3rma_ticket ticket;
    const ch3rma_status status =
        ch3rma_link_mark(ch3rma_link_of(wait->window, wait->rank), level, &ticket);
    return status != CH3RMA_OK ? status : ch3rma_wait_for(wait, &ticket);
}

ch3rma_status ch3rma_settle(struct ch3rma_window *window, int rank, enum ch3rma_level level,
                            enum ch3rma_sync_kind kind)
{
    if (!ch3rma_has_link(&window->targets[rank])) {
        atomic_thread_fence(memory_order_seq_cst);
        return CH3RMA_OK;
    }
    if (window->targets[rank].reach == CH3RMA_REACH_PRIVATE && level != CH3RMA_LEVEL_LOCAL &&
        window->tally == NULL && ch3rma_link_drain_soon(ch3rma_link_of(window, rank)))
        return CH3RMA_OK;
    struct ch3rma_old_wait wait = {.window = window, .kind = kind, .what = AWAITED, .rank = rank};
    return mark_and_wait(&wait, level);
}

ch3rma_status ch3rma_await_answer(struct ch3rma_window *window, int rank,
                                  enum ch3rma_sync_kind kind)
{
    struct ch3rma_old_wait wait = {
        .window = window, .kind = kind, .what = AWAITED, .rank = rank, .brief = true};
    return mark_and_wait(&wait, CH3RMA_LEVEL_APPLIED);
}

/* Marks every link before it waits for any, so that their round trips overlap. */
static ch3rma_status settle_links(struct ch3rma_window *window, enum ch3rma_level level,
                                  enum ch3rma_sync_kind kind, struct ch3rma_ticket *tickets)
{
    size_t count = 0;
    for (struct ch3rma_link *link = ch3rma_unflushed_links; link != NULL;
         link = link->next_unflushed)
        (void)ch3rma_link_mark(link, level, &tickets[count++]); /* a failure breaks the link */
    for (size_t k = 0; k < count; k++) {
        struct ch3rma_old_wait wait = {
            .window = window, .kind = kind, .what = AWAITED, .link = tickets[k].link};
        (void)ch3rma_wait_for(&wait, &tickets[k]); /* likewise */
    }
    for (size_t k = 0; k < count; k++)
        if (tickets[k].link->broken)
            return ch3rma_link_health(tickets[k].link);
    if (level == CH3RMA_LEVEL_VISIBLE)
        ch3rma_links_flushed(tickets, count);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_settle_all(struct ch3rma_window *window, enum ch3rma_level level,
                                enum ch3rma_sync_kind kind)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (!window->relayed || ch3rma_unflushed_links == NULL)
        return CH3RMA_OK;
    struct ch3rma_ticket few[TICKETS_ON_STACK];
    size_t count = 0;
    for (const struct ch3rma_link *link = ch3rma_unflushed_links; link != NULL;
         link = link->next_unflushed)
        count++;
    if (count <= TICKETS_ON_STACK)
        return settle_links(window, level, kind, few);
    struct ch3rma_ticket *many = malloc(count * sizeof *many);
    if (many == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory to flush %zu targets", count);
    const ch3rma_status status = settle_links(window, level, kind, many);
    free(many);
    return status;
}

ch3rma_status ch3rma_take_fault(struct ch3rma_window *window)
{
    struct ch3rma_fault *fault = &window->fault;
    fault->pending = false;
    return CH3RMA_FAIL(CH3RMA_ERR_RANGE,
                       "an earlier operation was not applied: %" PRIu64
                       " bytes at address %#" PRIx64 " are not attached at target %d",
                       fault->bytes, fault->address, fault->rank);
}

static ch3rma_status require_passive_epoch(const struct ch3rma_window *window, int rank)
{
    if (ch3rma_in_passive_epoch(window))
        return CH3RMA_OK;
    if (rank == CH3RMA_ALL_RANKS)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no target is locked");
    return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is not locked", rank);
}

static ch3rma_status flush(struct ch3rma_window *window, int rank, enum ch3rma_level level)
{
    const bool all = rank == CH3RMA_ALL_RANKS;
    ch3rma_status status = all ? CH3RMA_OK : ch3rma_target_prepare(window, rank);
    if (status == CH3RMA_OK)
        status = require_passive_epoch(window, rank);
    if (status == CH3RMA_OK && window->pending_locks != 0)
        status = all ? ch3rma_locks_obtain(window) : ch3rma_lock_obtain(window, rank);
    if (status != CH3RMA_OK)
        return status;
    status = all ? ch3rma_settle_all(window, level, CH3RMA_SYNC_FLUSH)
                 : ch3rma_settle(window, rank, level, CH3RMA_SYNC_FLUSH);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}

ch3rma_status ch3rma_flush(struct ch3rma_window *window, int rank)
{
    return flush(window, rank, CH3RMA_LEVEL_VISIBLE);
}

ch3rma_status ch3rma_flush_local(struct ch3rma_window *window, int rank)
{
    return flush(window, rank, CH3RMA_LEVEL_LOCAL);
}

ch3rma_status ch3rma_sync(struct ch3rma_window *window)
{
    const ch3rma_status status = require_passive_epoch(window, CH3RMA_ALL_RANKS);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    atomic_thread_fence(memory_order_seq_cst);
    return status;
}
