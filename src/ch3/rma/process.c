/* The engine's start and end, and its turn in the host's progress loop. */
#include "ch3/rma/process.h"

#include "agent/agent.h"
#include "ch3/rma/requests.h"
#include "ch3/rma/window.h"
#include "shm/arena.h"
#include "util/pace.h"
#include "config/settings.h"

#include <unistd.h>

struct ch3rma_job ch3rma_job;
bool ch3rma_wants_progress;

void ch3rma_start(const struct ch3rma_job *job)
{
    if (ch3rma_job.size != 0)
        return;
    ch3rma_job = *job;
    ch3rma_process_id = getpid();
    (void)ch3rma_settings_load(job->rank == 0); /* a bad value fails the first window */
}

ch3rma_status ch3rma_process_open_arena(void)
{
    return ch3rma_arena_open((uint32_t)ch3rma_max((uint64_t)ch3rma_job.node_ranks, 1));
}

void ch3rma_process_count_relayed(int change)
{
    static int windows;
    windows += change;
    ch3rma_wants_progress = windows > 0;
}

bool ch3rma_progress(void)
{
    enum { TURNS_PER_CLOCK = 8, TURNS_PER_YIELD = 1024, CROWDED_TURNS_PER_YIELD = 32 };
    static unsigned turns;
    const bool expects_answers = ch3rma_requests_pending();
    ch3rma_links_progress(++turns % TURNS_PER_CLOCK == 0);
    if (expects_answers && ch3rma_requests_advance())
        return true;
    ch3rma_agent_poll(!expects_answers);
    /* The host yields only in its blocking loop, which it leaves out for our sake. */
    if (turns % CROWDED_TURNS_PER_YIELD == 0 && (turns % TURNS_PER_YIELD == 0 || ch3rma_crowded()))
        ch3rma_yield();
    return false;
}

static void report(struct ch3rma_host_comm *world)
{
    int64_t bounds[2] = {ch3rma_settings.report, -(int64_t)ch3rma_settings.report};
    if (world != NULL && ch3rma_host_maximum(world, bounds, 2) != CH3RMA_OK)
        return;
    if (bounds[0] != -bounds[1] && ch3rma_job.rank == 0)
        ch3rma_say("no report: ranks disagree on CH3RMA_REPORT");
    if (bounds[0] == -bounds[1] && bounds[0] != CH3RMA_REPORT_OFF)
        ch3rma_report_job(world, &ch3rma_job);
}

void ch3rma_finish(struct ch3rma_host_comm *world, void (*forget)(struct ch3rma_host_window *))
{
    ch3rma_windows_sweep(forget);
    report(world);
}

void ch3rma_stop(void)
{
    ch3rma_agent_stop();
    ch3rma_tables_sweep(true);
    ch3rma_requests_close();
    ch3rma_links_close();
    /* With the host's allocator, a program can read MPI_Alloc_mem memory after MPI_Finalize. */
    if (!ch3rma_memory_in_use())
        ch3rma_arena_close();
}
