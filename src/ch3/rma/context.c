/* The engine's start and end. */
#include "ch3/rma/context.h"

#include "agent/agent.h"
#include "ch3/rma/op_batch.h"
#include "ch3/rma/progress.h"
#include "ch3/rma/request.h"
#include "config/settings.h"
#include "report/violations.h"
#include "share/share.h"
#include "share/view.h"
#include "util/memcheck.h"
#include "util/memory_left.h"

#include <stdlib.h>
#include <unistd.h>

struct ch3rma_context ch3rma_context = {.comms = TAILQ_HEAD_INITIALIZER(ch3rma_context.comms)};
bool ch3rma_wants_progress;

void ch3rma_start(const struct ch3rma_job *job)
{
    ch3rma_context.job = *job;
    ch3rma_context.first_thread = ch3rma_thread_pointer();
    ch3rma_context.memcheck = ch3rma_memcheck_is_active();
    ch3rma_context.endpoints.node_rank = job->node_rank;
    ch3rma_process_id = getpid();
    (void)ch3rma_settings_load(job->rank == 0); /* a bad value fails the first window */
    ch3rma_views_prepare();
    ch3rma_memory_set_ranks(job->node_size);
    ch3rma_net_describe_job(job->size, job->node_size);
    ch3rma_wait_configure(ch3rma_progress_in_wait, ch3rma_settings.stall_after);
}

ch3rma_status ch3rma_context_open_segment(void)
{
    const int node_size = ch3rma_context.job.node_size;
    if (ch3rma_context.heap.segment.header != NULL)
        return CH3RMA_OK;
    if (node_size > CH3RMA_MAX_NODE_RANKS)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "a node has at most %d ranks", CH3RMA_MAX_NODE_RANKS);
    return ch3rma_heap_open(&ch3rma_context.heap, ch3rma_ring_position(node_size),
                            ch3rma_host_invalidate);
}

void ch3rma_context_release_unused(void)
{
    bool segment_needed = ch3rma_context.segment_established;
    bool network_needed = ch3rma_context.network_established;
    const struct ch3rma_comm *comm = NULL;
    TAILQ_FOREACH(comm, &ch3rma_context.comms, link)
    { /* other threads may be creating windows */
        segment_needed |= !comm->declined;
        network_needed |= !comm->declined && ch3rma_comm_spans_nodes(comm);
    }
    if (!network_needed)
        ch3rma_agent_stop_network();
    if (!segment_needed) {
        ch3rma_agent_stop_rings();
        ch3rma_heap_close(&ch3rma_context.heap, ch3rma_context.keeps_memory);
    }
}

void ch3rma_context_count_agent_window(int change)
{
    ch3rma_context.agent_windows += change;
    ch3rma_wants_progress = ch3rma_context.agent_windows > 0;
}

/* True if the ranks agree on whether to report. */
static bool warn(struct ch3rma_host_comm *world)
{
    enum { MOST_REPORT = CH3RMA_VIOLATIONS, LEAST_REPORT, VALUES };
    const bool speaks = world == NULL || ch3rma_context.job.rank == 0;
    int64_t values[VALUES] = {
        [MOST_REPORT] = ch3rma_settings.report, [LEAST_REPORT] = -(int64_t)ch3rma_settings.report};
    ch3rma_violations_take(values);
    if (world != NULL && ch3rma_host_maximum(world, values, VALUES) != CH3RMA_OK)
        return false;
    const bool agreed = values[MOST_REPORT] == -values[LEAST_REPORT];
    if (speaks)
        ch3rma_violations_warn(values);
    if (speaks && !agreed)
        ch3rma_say("no report: ranks disagree on CH3RMA_REPORT");
    return agreed;
}

void ch3rma_finish(struct ch3rma_host_comm *world)
{
    ch3rma_windows_quiesce();
    const bool agreed = warn(world);
    ch3rma_windows_sweep();
    ch3rma_batch_stop();
    ch3rma_share_stop();
    if (agreed)
        ch3rma_report_job(world, &ch3rma_context.job);
    ch3rma_comms_sweep();
    ch3rma_context.segment_established = false;
    ch3rma_context.network_established = false;
    ch3rma_context_release_unused();
    ch3rma_ep_table_close(&ch3rma_context.endpoints, ch3rma_context.keeps_memory);
    ch3rma_requests_free_spares();
}
