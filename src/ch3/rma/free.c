/* Frees a window, or at MPI_Finalize all that are left. */
#include "ch3/rma/window.h"

#include "agent/agent.h"
#include "agent/grants.h"
#include "ch3/rma/barrier.h"
#include "ch3/rma/deferred.h"
#include "ch3/rma/flush.h"
#include "ch3/rma/lock.h"
#include "ch3/rma/process.h"
#include "ch3/rma/requests.h"
#include "ch3/rma/wait.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAMES_BYTES = 600, NAME_BYTES = 160 };

void ch3rma_window_destroy(struct ch3rma_window *window)
{
    ch3rma_agent_lock();
    ch3rma_grants_cancel(&window->exposure);
    ch3rma_exposure_remove(&window->exposure);
    ch3rma_agent_unlock();
    if (window->exposure.holdings != NULL)
        ch3rma_winlist_remove(window->exposure.holdings);
    if (window->relayed)
        ch3rma_process_count_relayed(-1);
    ch3rma_lock_forget(window);
    ch3rma_deferred_discard(&window->deferred);
    ch3rma_table_release(&window->rows);
    free(window->access_group.ranks);
    free(window->exposure_group.ranks);
    free(window->exposure.node_locks);
    free(window->keys);
    free(window->tally);
    free(window->targets);
    free(window);
}

static void close_window(struct ch3rma_window *window)
{
    (void)ch3rma_requests_advance();
    if (window->tally != NULL)
        ch3rma_report_window(ch3rma_host_window_name(window->host), window->flavor,
                             ch3rma_window_transport(window), window->tally);
    ch3rma_window_destroy(window);
}

ch3rma_status ch3rma_window_free(struct ch3rma_window *window)
{
    ch3rma_status status = ch3rma_require_no_epoch(window);
    if (status == CH3RMA_OK)
        status = ch3rma_settle_all(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FREE);
    if (status == CH3RMA_OK)
        status = ch3rma_barrier(window, CH3RMA_SYNC_FREE);
    if (status == CH3RMA_OK)
        close_window(window);
    return status;
}

static struct ch3rma_window *next_window(const struct ch3rma_window *window)
{
    return ch3rma_winlist_next(window == NULL ? NULL : window->exposure.holdings);
}

/* Each window is named by its rank 0, so that it is named once. */
static void name_unfreed_windows(void)
{
    char names[NAMES_BYTES] = "";
    size_t used = 0;
    int count = 0;
    int named = 0;
    for (const struct ch3rma_window *window = next_window(NULL); window != NULL;
         window = next_window(window)) {
        const char *name = ch3rma_host_window_name(window->host);
        if (window->team->rank != 0)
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
    struct ch3rma_old_wait wait = {.kind = CH3RMA_SYNC_FREE, .what = "MPI_Finalize"};
    for (struct ch3rma_window *window = next_window(NULL); window != NULL;
         window = next_window(window)) {
        (void)ch3rma_settle_all(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FREE);
        ch3rma_barrier_begin(window);
    }
    do {
        wait.window = NULL;
        for (struct ch3rma_window *window = next_window(NULL); window != NULL;
             window = next_window(window)) {
            int awaited = CH3RMA_NOBODY;
            if (ch3rma_barrier_step(window, &awaited) == CH3RMA_OK && awaited != CH3RMA_NOBODY) {
                wait.window = window;
                wait.rank = awaited;
            }
        }
    } while (wait.window != NULL && ch3rma_old_wait_round(&wait) == CH3RMA_OK);
}

void ch3rma_windows_sweep(void (*forget)(struct ch3rma_host_window *))
{
    name_unfreed_windows();
    outwait_peers();
    for (struct ch3rma_window *window = next_window(NULL); window != NULL;
         window = next_window(NULL)) {
        struct ch3rma_host_window *host = window->host;
        close_window(window);
        forget(host);
    }
}
