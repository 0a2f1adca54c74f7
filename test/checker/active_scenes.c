/* Epochs of fence and of post, start, complete and wait, one after another with no barrier. */
#include "draw.h"
#include "script.h"

static int draw_transfer_count(void)
{
    enum { FILLS_THE_QUEUES = 500 };
    return chance(1) ? FILLS_THE_QUEUES : below(14);
}

static unsigned draw_read_only(const struct script *script)
{
    return chance(25) ? below((int)all_ranks(script) + 1) : 0;
}

/* What the rank may truthfully say of its own window when it opens an exposure. */
static int exposure_assertions(struct script *script, int rank)
{
    int assertions = script->read_only & bit(rank) ? MPI_MODE_NOPUT : 0;
    if (!(script->stored & bit(rank)) && chance(50))
        assertions |= MPI_MODE_NOSTORE;
    script->stored &= ~bit(rank);
    return assertions;
}

/* Straight after its epoch closes, the target looks at what was written and overwrites what was
 * read: either shows an operation that the close did not wait for. */
static void review(struct script *script, int first_claim, int end_claim)
{
    enum { MOST_REVIEWED = 6 };
    for (int i = end_claim - 1; i >= first_claim && i >= end_claim - MOST_REVIEWED; i--)
        if (chance(70))
            add_follow_up(script, script->claims[i].target, &script->claims[i]);
}

static void add_fence(struct script *script, int assertions)
{
    for (int rank = 0; rank < script->job->ranks; rank++) {
        int own = exposure_assertions(script, rank);
        struct step *step = add_step(script, FENCE, rank);
        step->assertions = assertions | own;
        step->glued = rank > 0;
    }
    for (int rank = 0; rank < script->job->ranks; rank++)
        note_local_completion(script, rank, EVERY_RANK);
    publish(script, EVERY_RANK);
}

void add_fence_scene(struct script *script)
{
    script->read_only = draw_read_only(script);
    add_fence(script, chance(50) ? MPI_MODE_NOPRECEDE : 0);
    for (int epochs = between(1, 3); epochs; epochs--) {
        int first_claim = script->claim_count;
        for (int transfers = draw_transfer_count(); transfers; transfers--) {
            int rank = below(script->job->ranks);
            if (chance(10))
                add_local_access(script, rank);
            else
                add_transfer(script, rank, all_ranks(script));
        }
        int end_claim = script->claim_count;
        bool pauses = epochs > 1 && chance(25);
        script->read_only = epochs > 1 && !pauses ? draw_read_only(script) : 0;
        /* On stock CH3 a start can hang behind a fence that left an epoch open. */
        bool ends = epochs == 1 && (chance(60) || script->job->stock);
        add_fence(script, pauses || ends ? MPI_MODE_NOSUCCEED : 0);
        review(script, first_claim, end_claim);
        if (pauses)
            add_fence(script, MPI_MODE_NOPRECEDE);
    }
}

static void open_pscw(struct script *script, const unsigned *targets_of)
{
    int ranks = script->job->ranks;
    int unchecked = chance(20) ? MPI_MODE_NOCHECK : 0;
    script->read_only = draw_read_only(script);
    for (int target = 0; target < ranks; target++) {
        int own = exposure_assertions(script, target);
        struct step *step = add_step(script, POST, target);
        step->assertions = unchecked | own;
        for (int origin = 0; origin < ranks; origin++)
            step->group |= targets_of[origin] & bit(target) ? bit(origin) : 0;
    }
    if (unchecked)
        add_step(script, BARRIER, EVERY_RANK);
    publish(script, EVERY_RANK);
    for (int origin = 0; origin < ranks; origin++) {
        struct step *step = add_step(script, START, origin);
        step->assertions = unchecked;
        step->group = targets_of[origin];
    }
}

static void close_pscw(struct script *script)
{
    for (int origin = 0; origin < script->job->ranks; origin++) {
        add_step(script, COMPLETE, origin);
        note_local_completion(script, origin, EVERY_RANK);
    }
    for (int target = 0; target < script->job->ranks; target++) {
        bool polling = chance(30);
        add_step(script, WAIT, target)->polling = polling;
    }
    publish(script, EVERY_RANK);
    script->read_only = 0;
}

void add_pscw_scene(struct script *script)
{
    for (int epochs = between(1, 4); epochs; epochs--) {
        unsigned targets_of[MAX_RANKS] = {0};
        for (int origin = 0; origin < script->job->ranks; origin++)
            targets_of[origin] = below((int)all_ranks(script) + 1);
        open_pscw(script, targets_of);
        int first_claim = script->claim_count;
        for (int transfers = draw_transfer_count(); transfers; transfers--) {
            int origin = below(script->job->ranks);
            if (targets_of[origin])
                add_transfer(script, origin, targets_of[origin]);
        }
        close_pscw(script);
        review(script, first_claim, script->claim_count);
    }
}
