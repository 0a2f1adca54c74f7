/* The valid transfers that stock CH3 gets wrong, which programs for it leave out. Each kind is
 * described in docs/checker.md. */
#include "script.h"

static bool is_derived(const struct shape *shape)
{
    return shape && shape->form != PLAIN;
}

bool stock_sends_messages(const struct script *script)
{
    enum flavor flavor = script->window->flavor;
    bool mapped = script->job->one_node && (flavor == ALLOCATE || flavor == SHARED);
    return script->job->stock && !mapped;
}

static bool is_padded(const struct element *element)
{
    return element->family == PAIR && element->value_bytes < element->bytes / 2;
}

static bool mishandles_padding(const struct transfer *transfer, bool sent)
{
    const struct shape *source = transfer->at_source;
    if (transfer->call < ACCUMULATE || !is_padded(transfer->at_target->element))
        return false;
    return transfer->call == FETCH_AND_OP || is_derived(source) ||
           (source && transfer->from_bottom) || (sent && is_derived(transfer->at_target));
}

bool stock_gets_wrong(const struct script *script, int actor, const struct transfer *transfer)
{
    const struct shape *source = transfer->at_source;
    bool sent = stock_sends_messages(script) && actor % MAX_RANKS != transfer->target;
    bool request_without_origin =
        transfer->call == GET_ACCUMULATE && transfer->by_request && !source;
    bool short_origin = source && source->count < transfer->at_target->count;
    return request_without_origin || (sent && short_origin) || mishandles_padding(transfer, sent);
}
