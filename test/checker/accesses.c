/* Draws single accesses to a window, and applies each to the model. */
#include "draw.h"
#include "script.h"

#include <string.h>

static int size_limit(const struct script *script, int target)
{
    return script->window->parts[target].bytes / 3;
}

static const struct claim *draw_neighbour(const struct script *script, unsigned targets)
{
    enum { LATEST = 8 };
    if (!script->claim_count || chance(40))
        return NULL;
    int back = below(script->claim_count < LATEST ? script->claim_count : LATEST);
    const struct claim *claim = &script->claims[script->claim_count - 1 - back];
    return targets & bit(claim->target) ? claim : NULL;
}

static void apply(struct transfer *transfer, char *model)
{
    const struct shape *shape = transfer->at_target;
    size_t bytes = (size_t)shape->count * shape->element->bytes;
    char *anchor = model + transfer->anchor;
    if (transfer->at_result) {
        char *wanted = keep(bytes);
        gather(shape, wanted, anchor);
        transfer->wanted = wanted;
    }
    if (transfer->op == SWAP) {
        transfer->compare = chance(60) ? transfer->wanted : draw_data(shape->element);
        if (!memcmp(anchor, transfer->compare, bytes))
            memcpy(anchor, transfer->data, bytes);
    } else if (transfer->at_source && transfer->at_source->count < shape->count) {
        char *updated = keep_copy(transfer->wanted, bytes);
        combine(shape->element, transfer->op, updated, transfer->data, transfer->at_source->count);
        scatter(shape, REPLACE, anchor, updated);
    } else if (transfer->op != NO_OP) {
        scatter(shape, transfer->op, anchor, transfer->data);
    }
}

static const struct shape *origin_shape(const struct transfer *transfer, bool simple)
{
    const struct shape *target = transfer->at_target;
    return simple || chance(30) ? target : draw_shape(target->element, target->count);
}

/* A get-accumulate may update only the leading elements of what it fetches. */
static const struct shape *source_shape(const struct transfer *transfer, bool simple)
{
    const struct shape *target = transfer->at_target;
    if (transfer->call != GET_ACCUMULATE || target->count < 2 || !chance(15))
        return origin_shape(transfer, simple);
    return (simple ? plain_shape : draw_shape)(target->element, between(1, target->count - 1));
}

static enum housing draw_housing(int bytes)
{
    enum { WORTH_CACHING = 8 << 10 };
    if (chance(bytes >= WORTH_CACHING ? 50 : 1))
        return between(UNMAPPED_AND_MAPPED, DISCARDED);
    return chance(5) ? ALLOC_MEM : HEAP;
}

/* `wish` has its call, operation and target. */
static const struct claim *place(struct script *script, int actor, struct transfer wish,
                                 const struct element *element, int count, const struct claim *near)
{
    bool single = wish.call >= FETCH_AND_OP;
    bool simple = single || script->streaming || chance(30);
    struct transfer *transfer = keep_copy(&wish, sizeof wish);
    const struct shape *shape =
        simple ? plain_shape(element, single ? 1 : count) : draw_shape(element, count);
    struct claim claim = {actor,
                          wish.target,
                          .writes = wish.op != NO_OP,
                          .fetches = wish.call != PUT && wish.call != ACCUMULATE,
                          .atomic = wish.call >= ACCUMULATE ? element : NULL,
                          .op = wish.op,
                          .in_flight = transfer};
    if (!stake(script, &claim, shape->before, shape->span, element->bytes, near))
        return NULL;
    transfer->anchor = claim.begin + shape->before;
    transfer->at_target = shape;
    transfer->at_source = claim.writes ? source_shape(transfer, simple) : NULL;
    transfer->at_result = claim.fetches ? origin_shape(transfer, simple) : NULL;
    transfer->data = draw_data(element);
    transfer->housing = draw_housing(shape->span);
    transfer->by_request = script->passive && !single && chance(30);
    transfer->from_bottom = !simple && chance(8);
    if (script->job->stock && stock_gets_wrong(script, actor, transfer)) {
        script->claim_count--;
        return NULL;
    }
    apply(transfer, script->window->parts[wish.target].model);
    add_step(script, ISSUE, actor)->transfer = transfer;
    return &script->claims[script->claim_count - 1];
}

/* An accumulate next to another mostly takes its element and operation, so that they may overlap.
 */
static const struct element *draw_accumulate(struct transfer *wish, const struct claim *near)
{
    bool alike = near && near->atomic && near->writes && chance(85);
    const struct element *element = alike ? near->atomic : draw_element();
    wish->op = alike ? near->op : draw_op(element);
    if (!alike && element->family <= SIGNED && chance(15))
        wish->op = SWAP;
    wish->call = wish->op == SWAP ? COMPARE_AND_SWAP
                 : chance(45)     ? ACCUMULATE
                                  : between(GET_ACCUMULATE, FETCH_AND_OP);
    if (wish->call != ACCUMULATE && chance(20)) {
        wish->op = NO_OP;
        wish->call = between(GET_ACCUMULATE, FETCH_AND_OP);
    }
    return element;
}

void add_transfer(struct script *script, int actor, unsigned targets)
{
    const struct claim *near = draw_neighbour(script, targets);
    struct transfer wish = {.target = near ? near->target : draw_member(targets)};
    const struct element *element = draw_element();
    if (chance(near && near->atomic ? 75 : 40)) {
        element = draw_accumulate(&wish, near);
    } else {
        wish.call = between(PUT, GET);
        wish.op = wish.call == PUT ? REPLACE : NO_OP;
    }
    int limit = script->claim_count > 100 ? 300 : size_limit(script, wish.target);
    int count = chance(2) ? 0 : (transfer_bytes(limit) + element->bytes - 1) / element->bytes;
    place(script, actor, wish, element, count, near);
}

const struct claim *add_put(struct script *script, int actor, int target)
{
    struct transfer wish = {PUT, REPLACE, .target = target};
    return place(script, actor, wish, byte_element, transfer_bytes(size_limit(script, target)),
                 NULL);
}

void add_put_or_get(struct script *script, int actor, int target, int bytes)
{
    bool put = chance(50);
    struct transfer wish = {put ? PUT : GET, put ? REPLACE : NO_OP, .target = target};
    place(script, actor, wish, byte_element, bytes, draw_neighbour(script, bit(target)));
}

static void touch(struct script *script, int rank, bool writes, int bytes, const struct claim *near)
{
    struct claim claim = {rank, rank, .writes = writes, .known_to = bit(rank)};
    if (!stake(script, &claim, 0, bytes, 1, near))
        return;
    char *model = script->window->parts[rank].model + claim.begin;
    if (writes) {
        memcpy(model, draw_data(byte_element), bytes);
        script->stored |= bit(rank);
    }
    if (script->passive)
        add_step(script, SYNC, rank);
    add_step(script, writes ? STORE : LOAD, rank)->patch =
        (struct patch){claim.begin, bytes, keep_copy(model, bytes)};
    if (script->passive)
        add_step(script, SYNC, rank);
}

void add_follow_up(struct script *script, int actor, const struct claim *claim)
{
    int bytes = claim->end - claim->begin;
    struct transfer wish = {claim->writes ? GET : PUT, claim->writes ? NO_OP : REPLACE,
                            .target = claim->target};
    if (actor == claim->target)
        touch(script, actor, !claim->writes, bytes, claim);
    else
        place(script, actor, wish, byte_element, bytes, claim);
}

void add_local_access(struct script *script, int rank)
{
    const struct claim *near = draw_neighbour(script, bit(rank));
    bool writes = chance(50);
    touch(script, rank, writes, transfer_bytes(size_limit(script, rank)), near);
}

struct ledger *add_ledger(struct script *script)
{
    enum { WORD = sizeof(uint64_t), LONGEST = 70 << 10 };
    int target = below(script->job->ranks);
    int limit = size_limit(script, target);
    int words = 1 + transfer_bytes(limit < LONGEST ? limit : LONGEST) / WORD;
    struct claim claim = {NOBODY, target, .writes = true};
    script->claim_count = 0;
    if (!stake(script, &claim, 0, words * WORD, WORD, NULL))
        return NULL;
    struct ledger ledger = {target, claim.begin, words,
                            .initial = keep_copy(script->window->parts[target].model + claim.begin,
                                                 (size_t)words * WORD)};
    return keep_copy(&ledger, sizeof ledger);
}

void raise_ledger(struct script *script, struct ledger *ledger, int raises)
{
    uint64_t *words = (uint64_t *)(script->window->parts[ledger->target].model + ledger->offset);
    for (int i = 0; i < ledger->words; i++)
        words[i] += raises;
    ledger->raises += raises;
}
