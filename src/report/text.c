/* The summary that CH3RMA_REPORT=1 prints. It leaves out whatever is zero. */
#include "report/report.h"

#include "util/format.h"

#include <inttypes.h>

#define LINE "ch3rma: "

enum { GROUPS_SHOWN = 8 };

const char *const ch3rma_flavor_keys[] = {
    [CH3RMA_FLAVOR_CREATE] = "create",
    [CH3RMA_FLAVOR_ALLOCATE] = "allocate",
    [CH3RMA_FLAVOR_SHARED] = "shared",
    [CH3RMA_FLAVOR_DYNAMIC] = "dynamic",
};

const char *const ch3rma_kind_keys[CH3RMA_KINDS] = {
    [CH3RMA_PUT] = "put",
    [CH3RMA_GET] = "get",
    [CH3RMA_ACCUMULATE] = "accumulate",
    [CH3RMA_GET_ACCUMULATE] = "get_accumulate",
    [CH3RMA_COMPARE_AND_SWAP] = "compare_and_swap",
};

const char *const ch3rma_route_keys[CH3RMA_ROUTES] = {
    [CH3RMA_ROUTE_MAPPED] = "mapped",
    [CH3RMA_ROUTE_PRIVATE] = "private",
    [CH3RMA_ROUTE_RDMA] = "rdma",
    [CH3RMA_ROUTE_REMOTE_AGENT] = "remote_agent",
    [CH3RMA_ROUTE_NIC_ATOMIC] = "nic_atomic",
};

const char *const ch3rma_sync_keys[CH3RMA_SYNC_KINDS] = {
    [CH3RMA_SYNC_FENCE] = "fence", [CH3RMA_SYNC_PSCW] = "pscw", [CH3RMA_SYNC_LOCK] = "lock",
    [CH3RMA_SYNC_FLUSH] = "flush", [CH3RMA_SYNC_FREE] = "free",
};

void ch3rma_write_group_name(FILE *stream, const struct ch3rma_window_group *group)
{
    if (group->name[0]) {
        (void)fputs("window ", stream);
        ch3rma_write_quoted(stream, group->name);
    } else {
        (void)fputs(group->others ? "other windows" : "unnamed window", stream);
    }
}

/* One line of items, which is not written if it has none. */
struct list {
    FILE *stream;
    const char *label;
    bool begun;
};

static FILE *next_item(struct list *list)
{
    if (list->begun)
        (void)fputs(", ", list->stream);
    else
        (void)fprintf(list->stream, LINE "  %-12s", list->label);
    list->begun = true;
    return list->stream;
}

static void start_next_list(struct list *list, const char *label)
{
    if (list->begun)
        (void)fputc('\n', list->stream);
    list->label = label;
    list->begun = false;
}

static void write_tally(FILE *stream, const struct ch3rma_tally *tally)
{
    struct list list = {.stream = stream, .label = "operations"};
    for (int kind = 0; kind < CH3RMA_KINDS; kind++)
        if (tally->operations[kind] > 0)
            (void)fprintf(next_item(&list), "%s %" PRIu64 " (%s)", ch3rma_kind_keys[kind],
                          tally->operations[kind], ch3rma_format_size(tally->bytes[kind]).text);
    start_next_list(&list, "routes");
    for (int route = 0; route < CH3RMA_ROUTES; route++)
        if (tally->routed[route] > 0)
            (void)fprintf(next_item(&list), "%s %" PRIu64, ch3rma_route_keys[route],
                          tally->routed[route]);
    start_next_list(&list, "waited");
    for (int kind = 0; kind < CH3RMA_SYNC_KINDS; kind++)
        if (tally->waited[kind] > 0)
            (void)fprintf(next_item(&list), "%s %s", ch3rma_sync_keys[kind],
                          ch3rma_format_time(tally->waited[kind]).text);
    start_next_list(&list, "locks");
    if (tally->locks > 0)
        (void)fprintf(next_item(&list), "%" PRIu64 " taken, %" PRIu64 " contended", tally->locks,
                      tally->contended_locks);
    start_next_list(&list, NULL);
}

static void write_group(FILE *stream, const struct ch3rma_window_group *group)
{
    (void)fputs(LINE, stream);
    ch3rma_write_group_name(stream, group);
    if (!group->others) {
        (void)fprintf(stream, ": %s, %s", ch3rma_flavor_keys[group->flavor], group->transport);
        if (group->windows > 1)
            (void)fprintf(stream, ", made %" PRIu64 " times", group->windows);
    }
    (void)fputc('\n', stream);
    write_tally(stream, &group->tally);
}

static void write_busiest_groups(FILE *stream, const struct ch3rma_figures *figures)
{
    const size_t count = figures->group_count;
    const struct ch3rma_window_group *order[CH3RMA_REPORT_GROUPS];
    for (size_t i = 0; i < count; i++) {
        const uint64_t operations = ch3rma_tally_operations(&figures->groups[i].tally);
        size_t place = i;
        for (; place > 0 && ch3rma_tally_operations(&order[place - 1]->tally) < operations; place--)
            order[place] = order[place - 1];
        order[place] = &figures->groups[i];
    }
    uint64_t left_out = 0;
    for (size_t i = 0; i < count; i++)
        if (i < GROUPS_SHOWN)
            write_group(stream, order[i]);
        else
            left_out += ch3rma_tally_operations(&order[i]->tally);
    if (count > GROUPS_SHOWN)
        (void)fprintf(stream,
                      LINE "%zu more with %" PRIu64 " operations; CH3RMA_REPORT=FILE.json lists "
                           "them\n",
                      count - GROUPS_SHOWN, left_out);
    if (count == 0)
        (void)fputs(LINE "no window used the engine\n", stream);
}

static void write_network(FILE *stream, const struct ch3rma_figures *figures)
{
    const struct ch3rma_net_counts *net = &figures->net;
    const struct ch3rma_dreg_counts *dreg = &figures->dreg;
    if (net->connections_made > 0)
        (void)fprintf(
            stream, LINE "network: %" PRIu64 " connections; %s zero-copy, %s bounced, %s inline\n",
            net->connections_made, ch3rma_format_size(net->zero_copy_bytes).text,
            ch3rma_format_size(net->bounced_bytes).text,
            ch3rma_format_size(net->inline_bytes).text);
    if (dreg->peak_pinned_bytes == 0) {
        (void)fputs(LINE "no memory was pinned\n", stream);
        return;
    }
    (void)fprintf(stream,
                  LINE "registration cache: %" PRIu64 " hits, %" PRIu64 " misses; "
                       "peak pinned on a rank: %s of %s\n",
                  dreg->hits, dreg->misses, ch3rma_format_size(dreg->peak_pinned_bytes).text,
                  ch3rma_format_size(dreg->limit_bytes).text);
}

static void write_sharing(FILE *stream, const struct ch3rma_figures *figures)
{
    const struct ch3rma_share_counts *sharing = &figures->sharing;
    bool used_rings = false;
    for (size_t i = 0; i < figures->group_count; i++)
        used_rings |= figures->groups[i].tally.routed[CH3RMA_ROUTE_PRIVATE] != 0;
    if (sharing->moves_in != 0)
        (void)fprintf(stream, LINE "page sharing: %" PRIu64 " moves in (%s), %" PRIu64 " out\n",
                      sharing->moves_in, ch3rma_format_size(sharing->bytes_in).text,
                      sharing->moves_out);
    if (sharing->refusals != 0 || (sharing->moves_in == 0 && used_rings))
        (void)fprintf(stream, LINE "%s pages were not shared, because %s\n",
                      sharing->moves_in != 0 ? "some" : "the windows'",
                      ch3rma_refusal_text(sharing->last_refusal));
}

void ch3rma_write_summary(FILE *stream, const struct ch3rma_figures *figures, int ranks)
{
    if (ranks > 1)
        (void)fprintf(stream, LINE "report, summed over %d ranks\n", ranks);
    else
        (void)fprintf(stream, LINE "report for rank %d\n", figures->rank);
    write_busiest_groups(stream, figures);
    write_sharing(stream, figures);
    write_network(stream, figures);
    for (int index = 0; index < CH3RMA_ADVICE_KINDS; index++)
        if (ch3rma_write_advice(stream, LINE "advice: ", figures, index))
            (void)fputc('\n', stream);
}
