/* Keeps the tallies of closed windows, and at the end brings the ranks' figures together. */
#include "report/report.h"

#include "config/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Under the host lock. The last two are too large for a thread's stack. */
static struct {
    struct ch3rma_figures mine, one_rank, whole_job;
} figures_of;

static void add_each(uint64_t *sums, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += values[i];
}

static void add_tally(struct ch3rma_tally *sum, const struct ch3rma_tally *tally)
{
    add_each(sum->operations, tally->operations, CH3RMA_KINDS);
    add_each(sum->bytes, tally->bytes, CH3RMA_KINDS);
    add_each(sum->routed, tally->routed, CH3RMA_ROUTES);
    add_each(sum->waited, tally->waited, CH3RMA_SYNC_KINDS);
    sum->locks += tally->locks;
    sum->contended_locks += tally->contended_locks;
    sum->unpinned_bytes += tally->unpinned_bytes;
    sum->word_atomics += tally->word_atomics;
    if (tally->number != 0 && (sum->number == 0 || tally->number < sum->number))
        sum->number = tally->number;
}

static bool same_group(const struct ch3rma_window_group *a, const struct ch3rma_window_group *b)
{
    return a->others == b->others && a->flavor == b->flavor && strcmp(a->name, b->name) == 0 &&
           strcmp(a->transport, b->transport) == 0;
}

/* A new group has no windows. The last place is kept for the others. */
static struct ch3rma_window_group *find_group(struct ch3rma_figures *figures,
                                              const struct ch3rma_window_group *like)
{
    for (size_t i = 0; i < figures->group_count; i++)
        if (same_group(&figures->groups[i], like))
            return &figures->groups[i];
    if (figures->group_count == CH3RMA_REPORT_GROUPS)
        return &figures->groups[CH3RMA_REPORT_GROUPS - 1];
    struct ch3rma_window_group *group = &figures->groups[figures->group_count++];
    group->others = figures->group_count == CH3RMA_REPORT_GROUPS;
    if (!group->others) {
        memcpy(group->name, like->name, sizeof group->name);
        memcpy(group->transport, like->transport, sizeof group->transport);
        group->flavor = like->flavor;
    }
    return group;
}

void ch3rma_report_window(const char *name, enum ch3rma_flavor flavor, const char *transport,
                          const struct ch3rma_tally *tally)
{
    struct ch3rma_window_group like = {.flavor = flavor};
    (void)snprintf(like.name, sizeof like.name, "%s", name);
    (void)snprintf(like.transport, sizeof like.transport, "%s", transport);
    struct ch3rma_window_group *group = find_group(&figures_of.mine, &like);
    group->windows++;
    add_tally(&group->tally, tally);
}

static void add_group(struct ch3rma_figures *job, const struct ch3rma_window_group *group)
{
    /* A rank has others only after it has filled every other place, in the job's table too. */
    struct ch3rma_window_group *sum = find_group(job, group);
    const uint64_t fence_wait = group->tally.waited[CH3RMA_SYNC_FENCE];
    if (sum->windows == 0 || fence_wait < sum->shortest_fence_wait)
        sum->shortest_fence_wait = fence_wait;
    if (fence_wait > sum->longest_fence_wait)
        sum->longest_fence_wait = fence_wait;
    if (group->windows > sum->windows)
        sum->windows = group->windows;
    add_tally(&sum->tally, &group->tally);
}

static void add_rank(struct ch3rma_figures *job, const struct ch3rma_figures *rank)
{
    job->dreg.hits += rank->dreg.hits;
    job->dreg.misses += rank->dreg.misses;
    job->dreg.evictions += rank->dreg.evictions;
    job->dreg.invalidations += rank->dreg.invalidations;
    job->dreg.refusals += rank->dreg.refusals;
    job->dreg.watching &= rank->dreg.watching || rank->dreg.misses == 0;
    if (rank->dreg.peak_pinned_bytes > job->dreg.peak_pinned_bytes || job->dreg.limit_bytes == 0) {
        job->dreg.peak_pinned_bytes = rank->dreg.peak_pinned_bytes;
        job->dreg.limit_bytes = rank->dreg.limit_bytes;
    }
    job->sharing.moves_in += rank->sharing.moves_in;
    job->sharing.bytes_in += rank->sharing.bytes_in;
    job->sharing.moves_out += rank->sharing.moves_out;
    job->sharing.refusals += rank->sharing.refusals;
    if (rank->sharing.last_refusal != CH3RMA_REFUSAL_NONE)
        job->sharing.last_refusal = rank->sharing.last_refusal;
    job->net.connections_made += rank->net.connections_made;
    job->net.inline_bytes += rank->net.inline_bytes;
    job->net.bounced_bytes += rank->net.bounced_bytes;
    job->net.zero_copy_bytes += rank->net.zero_copy_bytes;
    for (size_t i = 0; i < rank->group_count; i++)
        add_group(job, &rank->groups[i]);
}

static size_t used_bytes(size_t group_count)
{
    return offsetof(struct ch3rma_figures, groups) +
           group_count * sizeof(struct ch3rma_window_group);
}

/* The figures of some ranks, end to end. */
struct records {
    const char *bytes;
    size_t size;
};

static bool take_record(struct records *records, struct ch3rma_figures *figures)
{
    if (records->size < used_bytes(0))
        return false;
    memcpy(figures, records->bytes, used_bytes(0));
    const size_t size = used_bytes(figures->group_count);
    if (figures->group_count > CH3RMA_REPORT_GROUPS || size > records->size)
        return false;
    memcpy(figures, records->bytes, size);
    records->bytes += size;
    records->size -= size;
    return true;
}

static void print_summary(struct records records, int ranks)
{
    memset(&figures_of.whole_job, 0, sizeof figures_of.whole_job);
    figures_of.whole_job.rank = figures_of.mine.rank;
    figures_of.whole_job.dreg.watching = true;
    while (take_record(&records, &figures_of.one_rank))
        add_rank(&figures_of.whole_job, &figures_of.one_rank);

    /* In one piece if there is memory, so that other ranks' output does not cut into it. */
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream)
        ch3rma_write_summary(stream, &figures_of.whole_job, ranks);
    const bool whole = stream && !ferror(stream);
    if (stream && fclose(stream) == 0 && whole && text)
        (void)fwrite(text, 1, length, stderr);
    else
        ch3rma_write_summary(stderr, &figures_of.whole_job, ranks);
    free(text);
}

/* False with errno set if the file is not whole. */
static bool write_json(const char *path, struct records records, int job_size)
{
    struct ch3rma_json json = {.stream = fopen(path, "we")};
    if (!json.stream)
        return false;
    bool whole = true;
    ch3rma_json_open(&json, NULL, '{');
    ch3rma_json_number(&json, "job_size", (uint64_t)job_size);
    ch3rma_json_open(&json, "ranks", '[');
    while (take_record(&records, &figures_of.one_rank))
        whole &= ch3rma_write_rank_json(&json, &figures_of.one_rank);
    ch3rma_json_close(&json, ']');
    ch3rma_json_close(&json, '}');
    whole &= !ferror(json.stream);
    return fclose(json.stream) == 0 && whole;
}

/* Ranks that report alone must not write one file, so each puts its number before the ".json". */
static void publish(struct records records, const struct ch3rma_job *job, bool alone)
{
    if (ch3rma_settings.report == CH3RMA_REPORT_JSON) {
        const char *path = ch3rma_settings.report_file;
        char own_path[CH3RMA_PATH_BYTES + sizeof ".-2147483648"];
        if (alone) {
            const int stem = (int)(strlen(path) - strlen(".json"));
            (void)snprintf(own_path, sizeof own_path, "%.*s.%d.json", stem, path, job->rank);
            path = own_path;
        }
        if (write_json(path, records, job->size))
            return;
        ch3rma_say("cannot write the report to %s: %s; here is its summary", path, strerror(errno));
    }
    print_summary(records, alone ? 0 : job->size);
}

void ch3rma_report_job(struct ch3rma_host_comm *world, const struct ch3rma_job *job)
{
    if (ch3rma_settings.report == CH3RMA_REPORT_OFF)
        return;
    figures_of.mine.rank = job->rank;
    figures_of.mine.node = job->node;
    figures_of.mine.dreg = ch3rma_dreg_counts();
    figures_of.mine.sharing = ch3rma_share_counts();
    figures_of.mine.net = ch3rma_net_counts();
    const struct records own = {(const char *)&figures_of.mine,
                                used_bytes(figures_of.mine.group_count)};
    void *all = NULL;
    size_t all_bytes = 0;
    if (!world || job->size == 1) {
        publish(own, job, job->size > 1);
    } else if (ch3rma_host_gather(world, own.bytes, own.size, &all, &all_bytes) != CH3RMA_OK) {
        if (job->rank == 0)
            ch3rma_say("cannot gather the report: %s", ch3rma_explanation());
    } else if (job->rank == 0) {
        publish((struct records){all, all_bytes}, job, false);
        free(all);
    }
    memset(&figures_of.mine, 0,
           sizeof figures_of.mine); /* MPI sessions may start the engine again */
}
