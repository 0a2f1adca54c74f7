/* The steps of one window while they are being generated, and the bookkeeping that keeps them free
 * of races.
 *
 * Every access leaves a claim on its bytes, with the set of actors who know that it is complete.
 * Synchronisation and messages spread that knowledge. A new access may overlap only claims that its
 * actor knows to be complete, or that MPI lets it run beside with one possible outcome. */
#ifndef CH3RMA_CHECKER_SCRIPT_H
#define CH3RMA_CHECKER_SCRIPT_H

#include "program.h"

/* An actor is one thread of one rank: rank + MAX_RANKS * strand. */
enum { MOST_CLAIMS = 1024, NOBODY = MAX_RANKS * STRANDS };

struct claim {
    int actor, target, begin, end;
    bool writes, fetches;
    const struct element *atomic; /* NULL unless it is an accumulate */
    enum op op;
    unsigned known_to;
    struct transfer *in_flight; /* until it is locally complete */
};

struct script {
    const struct job *job;
    int index;
    struct window_plan *window;
    struct steps steps;
    bool gluing, passive;
    bool streaming;     /* transfers are contiguous */
    bool flushing_one;  /* no flush is of every rank */
    unsigned stored;    /* ranks that stored since their last synchronisation */
    unsigned read_only; /* ranks that promised MPI_MODE_NOPUT */
    struct claim claims[MOST_CLAIMS];
    int claim_count;
};

static inline unsigned bit(int index)
{
    return 1U << index;
}

/* ---- script.c ---- */

struct step *append_step(struct steps *steps);

/* The pointer is good until the next step is added. */
struct step *add_step(struct script *script, enum action action, int actor);

int draw_member(unsigned set); /* not empty */
unsigned all_ranks(const struct script *script);

/* Gives the claim `span` bytes, `before` of them ahead of an anchor that the target can address.
 * It tries to overlap `near` if that is not NULL. False if there is no room. */
bool stake(struct script *script, struct claim *claim, int before, int span, int alignment,
           const struct claim *near);

/* The target may be EVERY_RANK. */
void retire(struct script *script, struct claim *claim);
void note_local_completion(struct script *script, int actor, int target);
void note_completion(struct script *script, int actor, int target);

/* All that was done to the target is complete, and nobody can reach it without knowing. */
void publish(struct script *script, int target);

void add_message(struct script *script, int from, int to);

/* With nothing in flight. */
void add_barrier(struct script *script);

/* ---- accesses.c: each adds nothing if it finds no room ---- */

void add_transfer(struct script *script, int actor, unsigned targets);

/* Returns the put's claim, or NULL. */
const struct claim *add_put(struct script *script, int actor, int target);

void add_put_or_get(struct script *script, int actor, int target, int bytes);

/* Reads what the claim wrote, or overwrites what it read. */
void add_follow_up(struct script *script, int actor, const struct claim *claim);

void add_local_access(struct script *script, int rank);

/* The caller raises the ledger in the model, once it knows how often. */
struct ledger *add_ledger(struct script *script);
void raise_ledger(struct script *script, struct ledger *ledger, int raises);

/* ---- stock.c ---- */

/* Whether the window is stock CH3's, and origins do not reach other ranks' memory themselves. */
bool stock_sends_messages(const struct script *script);

bool stock_gets_wrong(const struct script *script, int actor, const struct transfer *transfer);

/* ---- Scenes, which start and end with no epoch open and nothing in flight ---- */

void add_fence_scene(struct script *script);
void add_pscw_scene(struct script *script);
void add_shared_lock_scene(struct script *script);
void add_exclusive_lock_scene(struct script *script);
void add_ticket_scene(struct script *script);
void add_stream_scene(struct script *script);
void add_threads_scene(struct script *script);

#endif
