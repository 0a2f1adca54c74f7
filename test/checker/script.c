#include "script.h"

#include "draw.h"

#include <string.h>

enum { PLACEMENT_TRIES = 6, REMEMBERED_CLAIMS = 16, EVERY_ACTOR = (1U << NOBODY) - 1 };

struct step *append_step(struct steps *steps)
{
    if (steps->count == steps->capacity) {
        steps->capacity = 2 * steps->capacity + 128;
        struct step *longer = keep(steps->capacity * sizeof *longer);
        if (steps->count)
            memcpy(longer, steps->list, steps->count * sizeof *longer);
        steps->list = longer;
    }
    return &steps->list[steps->count++];
}

struct step *add_step(struct script *script, enum action action, int actor)
{
    struct step *step = append_step(&script->steps);
    *step = (struct step){action, script->index, .rank = actor % MAX_RANKS,
                          .strand = actor / MAX_RANKS, .glued = script->gluing};
    return step;
}

int draw_member(unsigned set)
{
    for (int skipped = below(__builtin_popcount(set)); skipped; skipped--)
        set &= set - 1;
    return __builtin_ctz(set);
}

unsigned all_ranks(const struct script *script)
{
    return bit(script->job->ranks) - 1;
}

static bool may_run_together(const struct script *script, const struct claim *a,
                             const struct claim *b)
{
    if (!a->writes && !b->writes)
        return true;
    if (!a->atomic || a->atomic != b->atomic)
        return false;
    if (a->actor == b->actor && !script->window->unordered)
        return a->op == b->op || a->op == NO_OP || b->op == NO_OP;
    return a->op == b->op && commutes(a->op, a->atomic) && !a->fetches && !b->fetches;
}

static bool races(const struct script *script, const struct claim *claim)
{
    for (int i = 0; i < script->claim_count; i++) {
        const struct claim *other = &script->claims[i];
        if (other->target == claim->target && other->begin < claim->end &&
            claim->begin < other->end && !(other->known_to & bit(claim->actor)) &&
            !may_run_together(script, claim, other))
            return true;
    }
    return false;
}

/* On the neighbour, inside it or right behind it; otherwise anywhere, the two ends included. */
static int draw_begin(const struct claim *near, int attempt, int room)
{
    if (near && attempt == 0)
        return chance(60) ? near->begin : between(near->begin, near->end);
    if (near && attempt == 1)
        return near->end;
    if (chance(10))
        return chance(50) ? 0 : room;
    return between(0, room);
}

bool stake(struct script *script, struct claim *claim, int before, int span, int alignment,
           const struct claim *near)
{
    const struct part *part = &script->window->parts[claim->target];
    if (span > part->bytes || !part->bytes || script->claim_count == MOST_CLAIMS ||
        (claim->writes && script->read_only & bit(claim->target)))
        return false;
    int grid = alignment > part->unit ? alignment : part->unit;
    for (int attempt = 0; attempt < PLACEMENT_TRIES; attempt++) {
        int anchor = (draw_begin(near, attempt, part->bytes - span) + before) / grid * grid;
        claim->begin = anchor - before;
        claim->end = claim->begin + span;
        if (claim->begin >= 0 && claim->end <= part->bytes && !races(script, claim)) {
            script->claims[script->claim_count++] = *claim;
            return true;
        }
    }
    return false;
}

void retire(struct script *script, struct claim *claim)
{
    struct step *step = add_step(script, RETIRE, claim->actor);
    step->transfer = claim->in_flight;
    step->polling = chance(30);
    claim->in_flight = NULL;
    if (!claim->writes)
        claim->known_to |= bit(claim->actor);
}

static bool is_between(const struct claim *claim, int actor, int target)
{
    return claim->actor == actor && (target == EVERY_RANK || claim->target == target);
}

void note_local_completion(struct script *script, int actor, int target)
{
    for (int i = 0; i < script->claim_count; i++)
        if (script->claims[i].in_flight && is_between(&script->claims[i], actor, target))
            retire(script, &script->claims[i]);
}

void note_completion(struct script *script, int actor, int target)
{
    note_local_completion(script, actor, target);
    for (int i = 0; i < script->claim_count; i++)
        if (is_between(&script->claims[i], actor, target))
            script->claims[i].known_to |= bit(actor);
}

void publish(struct script *script, int target)
{
    for (int i = 0; i < script->claim_count; i++)
        if (target == EVERY_RANK || script->claims[i].target == target)
            script->claims[i].known_to = EVERY_ACTOR;
}

void add_message(struct script *script, int from, int to)
{
    add_step(script, SEND, from)->peer = to;
    add_step(script, RECEIVE, to)->peer = from;
    script->steps.list[script->steps.count - 1].glued = true;
    for (int i = 0; i < script->claim_count; i++)
        if (script->claims[i].known_to & bit(from))
            script->claims[i].known_to |= bit(to);
}

/* The latest claims stay, as places worth coming back to. */
void add_barrier(struct script *script)
{
    add_step(script, BARRIER, EVERY_RANK);
    publish(script, EVERY_RANK);
    if (script->claim_count > REMEMBERED_CLAIMS) {
        memmove(script->claims, &script->claims[script->claim_count - REMEMBERED_CLAIMS],
                REMEMBERED_CLAIMS * sizeof(struct claim));
        script->claim_count = REMEMBERED_CLAIMS;
    }
}
