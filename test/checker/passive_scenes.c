/* Epochs of lock and lock_all. */
#include "draw.h"
#include "script.h"

/* The target may be EVERY_RANK. */
static void add_lock(struct script *script, int rank, int target, bool exclusive, int assertions)
{
    struct step *step = add_step(script, LOCK, rank);
    step->peer = target;
    step->exclusive = exclusive;
    step->assertions = assertions;
}

static void add_completion(struct script *script, enum action action, int actor, int target)
{
    add_step(script, action, actor)->peer = target;
    if (action == FLUSH_LOCAL)
        note_local_completion(script, actor, target);
    else
        note_completion(script, actor, target);
}

static void add_request_wait(struct script *script, int actor)
{
    for (int i = script->claim_count - 1; i >= 0; i--) {
        struct claim *claim = &script->claims[i];
        if (claim->actor == actor && claim->in_flight && claim->in_flight->by_request) {
            retire(script, claim);
            return;
        }
    }
}

/* One thing that a thread may do while it holds locks on `targets`. */
static void add_passive_step(struct script *script, int actor, unsigned targets)
{
    int choice = below(100);
    if (choice < 68) {
        add_transfer(script, actor, targets);
    } else if (choice < 76) {
        add_request_wait(script, actor);
    } else if (choice < 94) {
        int target = chance(30) && !script->flushing_one ? EVERY_RANK : draw_member(targets);
        add_completion(script, chance(60) ? FLUSH : FLUSH_LOCAL, actor, target);
    } else if (actor < MAX_RANKS && targets & bit(actor)) {
        add_local_access(script, actor);
    }
}

/* Only where nobody takes an exclusive lock. */
static int draw_unchecked(void)
{
    return chance(25) ? MPI_MODE_NOCHECK : 0;
}

struct holds {
    unsigned targets[MAX_RANKS];
    bool all[MAX_RANKS];
};

static void lock_some(struct script *script, struct holds *holds, int rank)
{
    holds->all[rank] = chance(50);
    holds->targets[rank] = all_ranks(script);
    if (holds->all[rank]) {
        add_lock(script, rank, EVERY_RANK, false, draw_unchecked());
        return;
    }
    if (chance(50))
        holds->targets[rank] = between(1, (int)all_ranks(script));
    for (unsigned left = holds->targets[rank]; left;) {
        int target = draw_member(left);
        add_lock(script, rank, target, false, draw_unchecked());
        left &= ~bit(target);
    }
}

static void unlock_held(struct script *script, const struct holds *holds, int rank)
{
    if (holds->all[rank])
        add_completion(script, UNLOCK, rank, EVERY_RANK);
    for (unsigned left = holds->all[rank] ? 0 : holds->targets[rank]; left;) {
        int target = draw_member(left);
        add_completion(script, UNLOCK, rank, target);
        left &= ~bit(target);
    }
}

/* A put that was flushed or unlocked is there for whoever is told: the target or a third rank. */
static void add_hand_over(struct script *script, struct holds *holds, int origin)
{
    int target = draw_member(holds->targets[origin]);
    int witness = draw_member(all_ranks(script) & ~bit(origin));
    const struct claim *put = add_put(script, origin, target);
    bool unlocks = chance(25);
    if (unlocks)
        unlock_held(script, holds, origin);
    else
        add_completion(script, FLUSH, origin, chance(25) ? EVERY_RANK : target);
    add_message(script, origin, witness);
    if (put && holds->targets[witness] & bit(target))
        add_follow_up(script, witness, put);
    if (unlocks)
        lock_some(script, holds, origin);
}

void add_shared_lock_scene(struct script *script)
{
    struct holds holds = {0};
    int ranks = script->job->ranks;
    script->passive = true;
    for (int rank = 0; rank < ranks; rank++)
        lock_some(script, &holds, rank);
    for (int steps = between(3, 40); steps; steps--) {
        int rank = below(ranks);
        if (chance(12))
            add_hand_over(script, &holds, rank);
        else
            add_passive_step(script, rank, holds.targets[rank]);
    }
    if (chance(2))
        for (int burst = 0; burst < 500; burst++)
            add_transfer(script, 0, holds.targets[0]);
    for (int rank = 0; rank < ranks; rank++)
        unlock_held(script, &holds, rank);
    script->passive = false;
}

/* Ranks really compete here, so an epoch waits for nothing but locks, taken in ascending order. */
static void add_competing_epoch(struct script *script, int rank)
{
    struct holds holds = {0};
    bool one = chance(75) || script->job->stock; /* which does not take locks in order */
    holds.targets[rank] =
        one ? bit(below(script->job->ranks)) : (unsigned)between(1, (int)all_ranks(script));
    for (int target = 0; target < script->job->ranks; target++) {
        if (holds.targets[rank] & bit(target)) {
            add_lock(script, rank, target, chance(70), 0);
            script->gluing = true;
        }
    }
    for (int steps = chance(50) ? 1 : below(6); steps; steps--)
        add_passive_step(script, rank, holds.targets[rank]);
    unlock_held(script, &holds, rank);
    script->gluing = false;
}

static void add_ledger_visits(struct script *script, int rank, struct ledger *ledger)
{
    struct step *step = add_step(script, VISIT_LEDGER, rank);
    step->ledger = ledger;
    step->visit = below(VISITS);
    step->count = between(1, 3);
    step->polling = chance(30);
    if (step->visit >= READ_AND_RAISE)
        raise_ledger(script, ledger, step->count);
}

void add_exclusive_lock_scene(struct script *script)
{
    struct ledger *ledger = add_ledger(script);
    script->passive = true;
    for (int epochs = between(3, 14); epochs; epochs--) {
        int rank = below(script->job->ranks);
        if (ledger && chance(50))
            add_ledger_visits(script, rank, ledger);
        else
            add_competing_epoch(script, rank);
    }
    script->passive = false;
}

/* MPI lets only one operation at a time meet on an element, so either all ranks swap or none. */
void add_ticket_scene(struct script *script)
{
    struct ledger *ledger = add_ledger(script);
    if (!ledger)
        return;
    bool swapping = chance(15);
    bool single_word = swapping || chance(40);
    if (single_word)
        ledger->words = 1;
    int most = swapping ? 4 : ledger->words > 1024 ? 6 : 40;
    for (int rank = 0; rank < script->job->ranks; rank++) {
        struct step *step = add_step(script, DRAW_TICKETS, rank);
        step->ledger = ledger;
        step->call = swapping ? COMPARE_AND_SWAP
                              : between(ACCUMULATE, single_word ? FETCH_AND_OP : GET_ACCUMULATE);
        step->count = between(1, most);
        raise_ledger(script, ledger, step->count);
    }
    add_step(script, CHECK_TICKETS, EVERY_RANK)->ledger = ledger;
}

/* One origin keeps at one target. Short transfers fill the queues; long ones meet the caches of
 * registrations and keys, and take each way of copying in turn. */
void add_stream_scene(struct script *script)
{
    int origin = below(script->job->ranks);
    int target = draw_member(all_ranks(script) & ~bit(origin));
    int room = script->window->parts[target].bytes;
    bool is_long = chance(room > 64 << 10 ? 80 : 20);
    script->passive = script->streaming = true;
    add_lock(script, origin, target, chance(50), 0);
    for (int left = is_long ? between(3, 10) : between(20, 150); left; left--) {
        add_put_or_get(script, origin, target,
                       is_long ? long_transfer_bytes(room) : transfer_bytes(200));
        if (chance(is_long ? 70 : 2))
            add_completion(script, FLUSH, origin, target);
    }
    add_completion(script, UNLOCK, origin, target);
    script->passive = script->streaming = false;
}

/* For each of an actor's targets, which no other thread of its rank has. */
static void add_own_epochs(struct script *script, enum action action, int actor, unsigned targets)
{
    for (int target = 0; target < script->job->ranks; target++) {
        if (targets & bit(target) && action == LOCK)
            add_lock(script, actor, target, false, 0);
        else if (targets & bit(target))
            add_completion(script, UNLOCK, actor, target);
    }
}

/* A rank's threads share one epoch of lock_all, or divide the targets and lock their own. */
void add_threads_scene(struct script *script)
{
    int ranks = script->job->ranks;
    /* On stock CH3 a flush can hang on the messages and locks that another thread starts. */
    bool divided = chance(40) || stock_sends_messages(script);
    script->flushing_one = divided && script->job->stock;
    unsigned first = between(1, (int)all_ranks(script) - 1);
    unsigned targets[STRANDS] = {divided ? first : all_ranks(script),
                                 all_ranks(script) & ~(divided ? first : 0)};
    script->passive = true;
    for (int rank = 0; !divided && rank < ranks; rank++)
        add_lock(script, rank, EVERY_RANK, false, draw_unchecked());
    int fork = script->steps.count;
    add_step(script, FORK, EVERY_RANK);
    script->gluing = true;
    for (int strand = 0; divided && strand < STRANDS; strand++)
        for (int rank = 0; rank < ranks; rank++)
            add_own_epochs(script, LOCK, rank + MAX_RANKS * strand, targets[strand]);
    for (int steps = between(10, 60); steps; steps--) {
        int strand = below(STRANDS);
        add_passive_step(script, below(ranks) + MAX_RANKS * strand, targets[strand]);
    }
    for (int strand = 0; strand < STRANDS; strand++) {
        for (int rank = 0; rank < ranks; rank++) {
            if (divided)
                add_own_epochs(script, UNLOCK, rank + MAX_RANKS * strand, targets[strand]);
            else
                add_completion(script, FLUSH_LOCAL, rank + MAX_RANKS * strand, EVERY_RANK);
        }
    }
    script->gluing = false;
    script->steps.list[fork].count = script->steps.count - fork - 1;
    for (int rank = 0; !divided && rank < ranks; rank++)
        add_completion(script, UNLOCK, rank, EVERY_RANK);
    script->passive = script->flushing_one = false;
}
