/* One rank's part of the file that CH3RMA_REPORT=FILE.json writes. Every key is always there. */
#include "report/report.h"

#include <stdlib.h>

static void write_counts(struct ch3rma_json *json, const char *key, const char *const *keys,
                         const uint64_t *values, size_t count)
{
    ch3rma_json_open(json, key, '{');
    for (size_t i = 0; i < count; i++)
        ch3rma_json_number(json, keys[i], values[i]);
    ch3rma_json_close(json, '}');
}

static void write_group(struct ch3rma_json *json, const struct ch3rma_window_group *group)
{
    const struct ch3rma_tally *tally = &group->tally;
    ch3rma_json_open(json, NULL, '{');
    if (group->others) {
        ch3rma_json_null(json, "name");
        ch3rma_json_null(json, "flavor");
        ch3rma_json_null(json, "transport");
    } else {
        ch3rma_json_string(json, "name", group->name);
        ch3rma_json_string(json, "flavor", ch3rma_flavor_keys[group->flavor]);
        ch3rma_json_string(json, "transport", group->transport);
    }
    ch3rma_json_number(json, "count", group->windows);
    ch3rma_json_number(json, "first_number", tally->number);
    write_counts(json, "operations", ch3rma_kind_keys, tally->operations, CH3RMA_KINDS);
    write_counts(json, "bytes", ch3rma_kind_keys, tally->bytes, CH3RMA_KINDS);
    write_counts(json, "routes", ch3rma_route_keys, tally->routed, CH3RMA_ROUTES);
    write_counts(json, "waited_ns", ch3rma_sync_keys, tally->waited, CH3RMA_SYNC_KINDS);
    ch3rma_json_number(json, "locks", tally->locks);
    ch3rma_json_number(json, "contended_locks", tally->contended_locks);
    ch3rma_json_number(json, "unpinned_bytes", tally->unpinned_bytes);
    ch3rma_json_close(json, '}');
}

static void write_cache(struct ch3rma_json *json, const struct ch3rma_dreg_counts *dreg)
{
    ch3rma_json_open(json, "cache", '{');
    ch3rma_json_boolean(json, "watching", dreg->watching);
    ch3rma_json_number(json, "hits", dreg->hits);
    ch3rma_json_number(json, "misses", dreg->misses);
    ch3rma_json_number(json, "evictions", dreg->evictions);
    ch3rma_json_number(json, "invalidations", dreg->invalidations);
    ch3rma_json_number(json, "refusals", dreg->refusals);
    ch3rma_json_number(json, "peak_pinned_bytes", dreg->peak_pinned_bytes);
    ch3rma_json_number(json, "limit_bytes", dreg->limit_bytes);
    ch3rma_json_close(json, '}');
}

static void write_network(struct ch3rma_json *json, const struct ch3rma_net_counts *net)
{
    ch3rma_json_open(json, "network", '{');
    ch3rma_json_number(json, "connections_made", net->connections_made);
    ch3rma_json_number(json, "connections_accepted", net->connections_accepted);
    ch3rma_json_number(json, "work_requests", net->work_requests);
    ch3rma_json_number(json, "doorbells", net->doorbells);
    ch3rma_json_number(json, "inline_bytes", net->inline_bytes);
    ch3rma_json_number(json, "bounced_bytes", net->bounced_bytes);
    ch3rma_json_number(json, "zero_copy_bytes", net->zero_copy_bytes);
    ch3rma_json_close(json, '}');
}

static void write_sharing(struct ch3rma_json *json, const struct ch3rma_share_counts *sharing)
{
    ch3rma_json_open(json, "page_sharing", '{');
    ch3rma_json_number(json, "moves_in", sharing->moves_in);
    ch3rma_json_number(json, "bytes_in", sharing->bytes_in);
    ch3rma_json_number(json, "moves_out", sharing->moves_out);
    ch3rma_json_number(json, "refusals", sharing->refusals);
    if (sharing->last_refusal == CH3RMA_REFUSAL_NONE)
        ch3rma_json_null(json, "last_refusal");
    else
        ch3rma_json_string(json, "last_refusal", ch3rma_refusal_text(sharing->last_refusal));
    ch3rma_json_close(json, '}');
}

static bool write_advice(struct ch3rma_json *json, const struct ch3rma_figures *figures, int index)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return false;
    const bool applies = ch3rma_write_advice(stream, "", figures, index);
    bool whole = !ferror(stream);
    whole &= fclose(stream) == 0 && text;
    if (whole && applies)
        ch3rma_json_string(json, NULL, text);
    free(text);
    return whole;
}

bool ch3rma_write_rank_json(struct ch3rma_json *json, const struct ch3rma_figures *figures)
{
    ch3rma_json_open(json, NULL, '{');
    ch3rma_json_number(json, "rank", (uint64_t)figures->rank);
    ch3rma_json_number(json, "node", (uint64_t)figures->node);
    ch3rma_json_open(json, "windows", '[');
    for (size_t i = 0; i < figures->group_count; i++)
        write_group(json, &figures->groups[i]);
    ch3rma_json_close(json, ']');
    write_cache(json, &figures->dreg);
    write_network(json, &figures->net);
    write_sharing(json, &figures->sharing);
    bool whole = true;
    ch3rma_json_open(json, "advice", '[');
    for (int index = 0; index < CH3RMA_ADVICE_KINDS; index++)
        whole &= write_advice(json, figures, index);
    ch3rma_json_close(json, ']');
    ch3rma_json_close(json, '}');
    return whole;
}
