/* Frees a window, or at MPI_Finalize all that are left. */
#include "ch3/rma/window.h"

#include "agent/lock_queue.h"
#include "ch3/rma/op_queue.h"
#include "ch3/rma/request.h"
#include "ch3/rma/sync_lock.h"
#include "ch3/rma/wait.h"
#include "share/share.h"
#include "util/sparse.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAMES_BYTES = 600, NAME_BYTES = 160 };

static void withdraw_neighbours(const struct ch3rma_window *window)
{
    const struct ch3rma_comm *comm = window->comm;
    for (int k = 0; k < comm->neighbour_count; k++) {
        const struct ch3rma_target *target = &window->targets[comm->neighbours[k]];
        if (target->size != 0 && target->size <= CH3RMA_HEAP_BLOCK_BYTES)
            ch3rma_block_withdraw(&ch3rma_context.heap, ch3rma_pointer(target->address),
                                  target->size);
    }
}

void ch3rma_window_destroy(struct ch3rma_window *window, bool keep_memory)
{
    ch3rma_winlist_lock();
    ch3rma_lock_queue_cancel(&window->exposure);
    ch3rma_winlist_unlock();
    ch3rma_gate_leave_tree(window);
    if (window->shows_neighbours && !keep_memory)
        withdraw_neighbours(window);
    ch3rma_winlist_remove(&window->exposure, keep_memory ? NULL : &ch3rma_context.heap);
    free(window->access_group.ranks);
    free(window->exposure_group.ranks);
    free(window->keys);
    free(window->queues);
    free(window->tally);
    ch3rma_rank_map_free(&window->remote_targets);
    if (ch3rma_comm_spans_nodes(window->comm))
        ch3rma_sparse_free(window->targets, (size_t)window->comm->size * sizeof *window->targets);
    free(window);
}

static void close_window(struct ch3rma_window *window, bool keep_memory)
{
    struct ch3rma_comm *comm = window->comm;
    (void)ch3rma_requests_advance();
    if (window->tally != NULL)
        ch3rma_report_window(ch3rma_host_window_name(window->host), window->flavor,
                             ch3rma_window_transport(window), window->tally);
    if (window->has_asked_to_share)
        ch3rma_share_release(window->exposure.number);
    ch3rma_context_count_agent_window(-(int)window->needs_agent);
    ch3rma_window_destroy(window, keep_memory);
    ch3rma_comm_release(comm, true);
}

ch3rma_status ch3rma_window_free(struct ch3rma_window *window)
{
    ch3rma_status status = ch3rma_require_no_epoch(window);
    if (status == CH3RMA_OK)
        status = ch3rma_flush_targets(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FREE);
    if (status == CH3RMA_OK)
        status = ch3rma_barrier(window, CH3RMA_SYNC_FREE);
    if (status == CH3RMA_OK)
        status = ch3rma_gate_retire(window);
    if (status == CH3RMA_OK)
        close_window(window, false);
    return status;
}

/* Each window is named by its rank 0, so that it is named once. */
static void name_unfreed_windows(void)
{
    char names[NAMES_BYTES] = "";
    size_t used = 0;
    int count = 0;
    int named = 0;
    for (const struct ch3rma_window *window = NULL;
         (window = ch3rma_window_after(window)) != NULL;) {
        const char *name = ch3rma_host_window_name(window->host);
        if (window->comm->rank != 0)
            continue;
        count++;
        if (name[0] != '\0' && used + NAME_BYTES < sizeof names)
            used += (size_t)snprintf(names + used, NAME_BYTES, "%s\"%.150s\"",
                                     named++ == 0 ? ": " : ", ", name);
    }
    if (count > 0)
        ch3rma_say("%d window%s not freed before MPI_Finalize%s%s", count,
                   count == 1 ? " was" : "s were", names,
                   named > 0 && named < count ? " and others" : "");
}

/* Peers may still be using these windows. Ranks need not list them in the same order, so all the
 * barriers advance together. Past a lost peer there is nothing left to wait for. */
static void outwait_peers(void)
{
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(NULL, CH3RMA_SYNC_FREE, "MPI_Finalize", 0);
    for (struct ch3rma_window *window = NULL; (window = ch3rma_window_after(window)) != NULL;) {
        ch3rma_pending_locks_cancel(window);
        ch3rma_op_queues_drop(window);
        (void)ch3rma_flush_targets(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FREE);
        ch3rma_barrier_begin(window);
    }
    do {
        wait.window = NULL;
        for (struct ch3rma_window *window = NULL; (window = ch3rma_window_after(window)) != NULL;) {
            int awaited = CH3RMA_NOBODY;
            if (ch3rma_barrier_step(window, &awaited) == CH3RMA_OK && awaited != CH3RMA_NOBODY) {
                wait.window = window;
                wait.rank = awaited;
            }
        }
    } while (wait.window != NULL && ch3rma_peer_wait_round(&wait) == CH3RMA_OK);
}

void ch3rma_windows_quiesce(void)
{
    name_unfreed_windows();
    outwait_peers();
    for (struct ch3rma_window *window = NULL; (window = ch3rma_window_after(window)) != NULL;) {
        ch3rma_gate_leave_tree(window);
        ch3rma_barrier_settle(window);
    }
}

/* As on the stock host, memory that the program never freed stays readable. */
void ch3rma_windows_sweep(void)
{
    for (struct ch3rma_window *window = NULL; (window = ch3rma_window_after(NULL)) != NULL;) {
        struct ch3rma_host_window *host = window->host;
        const bool keep_memory =
            window->flavor == CH3RMA_FLAVOR_ALLOCATE || window->flavor == CH3RMA_FLAVOR_SHARED;
        ch3rma_context.keeps_memory |= keep_memory;
        close_window(window, keep_memory);
        ch3rma_host_window_forget(host);
    }
}
