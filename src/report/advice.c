/* Advice that follows from a report's figures. Each kind speaks once, of its worst window. */
#include "report/report.h"

#include "util/clock.h"
#include "util/format.h"

#include <inttypes.h>

/* Below these counts a change would not be worth a user's time. */
enum { MANY_OPERATIONS = 1000, MANY_EVENTS = 100, SMALL_BYTES = 64 };

struct advice {
    /* For advice about a window: how much it applies, or 0 if it does not. */
    uint64_t (*weigh)(const struct ch3rma_window_group *group);
    void (*write_for_window)(FILE *stream, const struct ch3rma_window_group *group);
    /* For advice about pinned memory. */
    bool (*applies)(const struct ch3rma_figures *figures);
    void (*write)(FILE *stream, const struct ch3rma_dreg_counts *dreg);
};

static uint64_t weigh_private(const struct ch3rma_window_group *group)
{
    const uint64_t operations = group->tally.routed[CH3RMA_ROUTE_PRIVATE];
    const bool helps = !group->others && group->flavor == CH3RMA_FLAVOR_CREATE;
    return helps && operations >= MANY_OPERATIONS ? operations : 0;
}

static void advise_private(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fprintf(stream,
                  "%" PRIu64 " operations went to private memory on the same node; with memory "
                  "from MPI_Win_allocate they are plain loads and stores",
                  group->tally.routed[CH3RMA_ROUTE_PRIVATE]);
}

static uint64_t weigh_unpinned(const struct ch3rma_window_group *group)
{
    return group->tally.unpinned_bytes;
}

static void advise_unpinned(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fprintf(stream,
                  "%s could not be pinned and went without RDMA; raise the memlock limit "
                  "(ulimit -l), or CH3RMA_PIN_LIMIT if it is set",
                  ch3rma_format_size(group->tally.unpinned_bytes).text);
}

static uint64_t weigh_contention(const struct ch3rma_window_group *group)
{
    const uint64_t contended = group->tally.contended_locks;
    return contended >= MANY_EVENTS && contended >= group->tally.locks / 4 ? contended : 0;
}

static void advise_contention(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fprintf(stream,
                  "%" PRIu64 " of %" PRIu64 " locks had to wait; accumulates and atomics need "
                  "only a shared lock or MPI_Win_lock_all",
                  group->tally.contended_locks, group->tally.locks);
}

static uint64_t weigh_imbalance(const struct ch3rma_window_group *group)
{
    const uint64_t spread = group->longest_fence_wait - group->shortest_fence_wait;
    return !group->others && spread >= CH3RMA_SECOND && spread > group->shortest_fence_wait ? spread
                                                                                            : 0;
}

static void advise_imbalance(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fprintf(stream,
                  "one rank waited %s in fences and another %s; even out their work, or "
                  "synchronise only neighbours with MPI_Win_post and MPI_Win_start",
                  ch3rma_format_time(group->longest_fence_wait).text,
                  ch3rma_format_time(group->shortest_fence_wait).text);
}

static uint64_t transfers(const struct ch3rma_tally *tally)
{
    return tally->operations[CH3RMA_PUT] + tally->operations[CH3RMA_GET];
}

static uint64_t mean_transfer(const struct ch3rma_tally *tally)
{
    const uint64_t count = transfers(tally);
    return count > 0 ? (tally->bytes[CH3RMA_PUT] + tally->bytes[CH3RMA_GET]) / count : 0;
}

static uint64_t weigh_small_transfers(const struct ch3rma_window_group *group)
{
    const struct ch3rma_tally *tally = &group->tally;
    const uint64_t remote = tally->routed[CH3RMA_ROUTE_RDMA];
    const bool mostly_remote = remote >= MANY_OPERATIONS && remote >= transfers(tally) / 2;
    return mostly_remote && mean_transfer(tally) < SMALL_BYTES ? remote : 0;
}

static void advise_small_transfers(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fprintf(stream,
                  "puts and gets average %s, and %" PRIu64 " crossed the network; where several "
                  "go to one rank, a derived datatype sends them together",
                  ch3rma_format_size(mean_transfer(&group->tally)).text,
                  group->tally.routed[CH3RMA_ROUTE_RDMA]);
}

/* Only if its accumulates are no longer than a word, as far as their sum shows. */
static uint64_t weigh_atomics(const struct ch3rma_window_group *group)
{
    const struct ch3rma_tally *tally = &group->tally;
    uint64_t operations = 0;
    uint64_t bytes = 0;
    for (int kind = CH3RMA_ACCUMULATE; kind < CH3RMA_KINDS; kind++) {
        operations += tally->operations[kind];
        bytes += tally->bytes[kind];
    }
    const bool qualifies = !group->others && bytes <= operations * sizeof(uint64_t);
    return qualifies && tally->word_atomics >= MANY_OPERATIONS ? tally->word_atomics : 0;
}

static void advise_atomics(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fprintf(stream,
                  "%" PRIu64
                  " atomics needed a CPU on another node; the NIC does them by itself with "
                  "CH3RMA_HINTS=%" PRIu64 ":acc_single_intrinsic=true",
                  group->tally.word_atomics, group->tally.number);
}

static bool is_short_of_pins(const struct ch3rma_figures *figures)
{
    const struct ch3rma_dreg_counts *dreg = &figures->dreg;
    for (size_t i = 0; i < figures->group_count; i++)
        if (weigh_unpinned(&figures->groups[i]) > 0)
            return false; /* that window's advice has the same remedy */
    return dreg->refusals > 0 || (dreg->evictions >= MANY_EVENTS && dreg->evictions > dreg->hits);
}

static void advise_pin_limit(FILE *stream, const struct ch3rma_dreg_counts *dreg)
{
    (void)fprintf(stream,
                  "%" PRIu64 " registrations were refused and %" PRIu64 " evicted under a limit of "
                  "%s; raise the memlock limit (ulimit -l), or CH3RMA_PIN_LIMIT if it is set",
                  dreg->refusals, dreg->evictions, ch3rma_format_size(dreg->limit_bytes).text);
}

static bool lacks_a_cache(const struct ch3rma_figures *figures)
{
    const struct ch3rma_dreg_counts *dreg = &figures->dreg;
    return !dreg->watching && dreg->misses >= MANY_EVENTS;
}

static void advise_watcher(FILE *stream, const struct ch3rma_dreg_counts *dreg)
{
    (void)fprintf(stream,
                  "%" PRIu64 " large transfers found no cached registration, because userfaultfd "
                  "is off or denied; ch3rma-info says how to allow it",
                  dreg->misses);
}

static bool loses_buffers(const struct ch3rma_figures *figures)
{
    const struct ch3rma_dreg_counts *dreg = &figures->dreg;
    return dreg->invalidations >= MANY_EVENTS && dreg->invalidations > dreg->hits;
}

static void advise_reuse(FILE *stream, const struct ch3rma_dreg_counts *dreg)
{
    (void)fprintf(stream,
                  "%" PRIu64 " registrations were lost when their memory was freed; keep large "
                  "origin buffers and use them again",
                  dreg->invalidations);
}

static const struct advice advice_table[CH3RMA_ADVICE_KINDS] = {
    {.weigh = weigh_private, .write_for_window = advise_private},
    {.weigh = weigh_unpinned, .write_for_window = advise_unpinned},
    {.weigh = weigh_contention, .write_for_window = advise_contention},
    {.weigh = weigh_imbalance, .write_for_window = advise_imbalance},
    {.weigh = weigh_small_transfers, .write_for_window = advise_small_transfers},
    {.weigh = weigh_atomics, .write_for_window = advise_atomics},
    {.applies = is_short_of_pins, .write = advise_pin_limit},
    {.applies = lacks_a_cache, .write = advise_watcher},
    {.applies = loses_buffers, .write = advise_reuse},
};

static const struct ch3rma_window_group *worst_group(const struct ch3rma_figures *figures,
                                                     const struct advice *advice)
{
    const struct ch3rma_window_group *worst = NULL;
    for (size_t i = 0; i < figures->group_count; i++)
        if (advice->weigh(&figures->groups[i]) > (worst ? advice->weigh(worst) : 0))
            worst = &figures->groups[i];
    return worst;
}

bool ch3rma_write_advice(FILE *stream, const char *prefix, const struct ch3rma_figures *figures,
                         int index)
{
    const struct advice *advice = &advice_table[index];
    if (!advice->weigh) {
        if (!advice->applies(figures))
            return false;
        (void)fputs(prefix, stream);
        advice->write(stream, &figures->dreg);
        return true;
    }
    const struct ch3rma_window_group *group = worst_group(figures, advice);
    if (!group)
        return false;
    (void)fputs(prefix, stream);
    ch3rma_write_group_name(stream, group);
    (void)fputs(": ", stream);
    advice->write_for_window(stream, group);
    return true;
}
