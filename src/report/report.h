/* Private to the report: the figures of a rank or of the job, and their two forms. */
#ifndef CH3RMA_REPORT_REPORT_H
#define CH3RMA_REPORT_REPORT_H

#include "dreg/dreg.h"
#include "gen2/net.h"
#include "report/tally.h"
#include "share/share.h"
#include "util/json.h"

enum { CH3RMA_REPORT_GROUPS = 64, CH3RMA_REPORT_NAME_BYTES = 128 };

/* Windows with the same name, flavor and transport. */
struct ch3rma_window_group {
    char name[CH3RMA_REPORT_NAME_BYTES];
    char transport[8];
    enum ch3rma_flavor flavor;
    bool others;      /* all that found no room; has no name, flavor or transport */
    uint64_t windows; /* on one rank: the one with most */
    uint64_t shortest_fence_wait, longest_fence_wait; /* among ranks */
    struct ch3rma_tally tally;
};

/* Sums, except that pinned bytes and their limit are those of the rank with the highest peak.
 * Travels between ranks without the groups that it does not use. */
struct ch3rma_figures {
    int rank, node;
    struct ch3rma_dreg_counts dreg;
    struct ch3rma_net_counts net;
    struct ch3rma_share_counts sharing;
    size_t group_count;
    struct ch3rma_window_group groups[CH3RMA_REPORT_GROUPS];
};

static inline uint64_t ch3rma_tally_operations(const struct ch3rma_tally *tally)
{
    uint64_t operations = 0;
    for (int kind = 0; kind < CH3RMA_KINDS; kind++)
        operations += tally->operations[kind];
    return operations;
}

extern const char *const ch3rma_flavor_keys[];
extern const char *const ch3rma_kind_keys[CH3RMA_KINDS];
extern const char *const ch3rma_route_keys[CH3RMA_ROUTES];
extern const char *const ch3rma_sync_keys[CH3RMA_SYNC_KINDS];

/* `window "halo"`, `unnamed window` or `other windows`. */
void ch3rma_write_group_name(FILE *stream, const struct ch3rma_window_group *group);

/* Writes the piece of advice with that index, below CH3RMA_ADVICE_KINDS, as one sentence after
 * `prefix`; false, writing nothing, if the figures do not call for it. */
enum { CH3RMA_ADVICE_KINDS = 9 };
bool ch3rma_write_advice(FILE *stream, const char *prefix, const struct ch3rma_figures *figures,
                         int index);

/* Of the job, or if `ranks` is 0 of the one rank. */
void ch3rma_write_summary(FILE *stream, const struct ch3rma_figures *figures, int ranks);

/* False if memory ran out. */
bool ch3rma_write_rank_json(struct ch3rma_json *json, const struct ch3rma_figures *figures);

#endif
