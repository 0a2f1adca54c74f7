/* Post, start, complete and wait, as in sync_pscw.c and sync_flags.c, between ranks on different
 * nodes that repeat their epochs for ever. The counts wrap at 2 instead of 256.
 *
 * A connection delivers in order, except that a READ is carried out at some later time unless a
 * fence waits for it, and an active message (AM) is applied only when the target's agent gets to it.
 *
 * ACCESSES gives each rank's targets as a set. With UNCHECKED, start uses MPI_MODE_NOCHECK whenever
 * that is true. With LATE_POST, rank 1 posts only after rank 2's wait has returned. */

#define RANKS 3
#define WRAP 2
#define BIT(n) (1 << (n))
#define PAIR(from, to) ((from) * RANKS + (to))
#define ACCESSING(origin, target) (accesses[origin] & BIT(target))

byte accesses[RANKS] = { ACCESSES };

mtype = { WRITE, READ, AM, POST_FLAG, COMPLETION_FLAG, FLAG_IN_AM };

chan wire[RANKS * RANKS] = [3] of { mtype, byte };
chan inbox[RANKS * RANKS] = [2] of { mtype, byte };
bool reading[RANKS * RANKS];
byte ams[RANKS * RANKS]; /* sent and not yet applied */

/* The flags, by writer and owner. */
byte posts[RANKS * RANKS], completions[RANKS * RANKS];

/* What the properties look at, kept apart from the flags: by origin and target, whether the
 * exposure is open, and has been matched by a start, and has an operation yet to land. */
bool exposed[RANKS * RANKS], matched[RANKS * RANKS], outstanding[RANKS * RANKS];
bool round_ended, released;

inline touch_window() {
    assert(exposed[pair]);
    outstanding[pair] = false
}

#ifdef FLAG_UNFENCED
#define FENCE true
#else
#define FENCE (!reading[pair])
#endif

proctype network(byte pair)
{
    byte value;
    do
    :: d_step { wire[pair] ? [WRITE, _]; wire[pair] ? _, _; touch_window() }
    :: d_step { wire[pair] ? [READ, _]; wire[pair] ? _, _; reading[pair] = true }
    :: d_step { reading[pair]; reading[pair] = false; touch_window() }
    :: d_step { wire[pair] ? [POST_FLAG, _] && FENCE; wire[pair] ? _, posts[pair] }
    :: d_step { wire[pair] ? [COMPLETION_FLAG, _] && FENCE; wire[pair] ? _, completions[pair] }
    :: d_step { wire[pair] ? [AM, _] && FENCE; wire[pair] ? _, _; inbox[pair] ! AM, 0 }
    :: d_step {
            wire[pair] ? [FLAG_IN_AM, _] && FENCE;
            wire[pair] ? _, value;
            inbox[pair] ! FLAG_IN_AM, value;
            value = 0
        }
    :: d_step { inbox[pair] ? [AM, _]; inbox[pair] ? _, _; ams[pair]--; touch_window() }
    :: d_step {
            inbox[pair] ? [FLAG_IN_AM, _];
            inbox[pair] ? _, completions[pair];
            ams[pair]--
        }
    od
}

#define OUT PAIR(me, peer)
#define IN PAIR(peer, me)
#define HAS_POSTED(target) (posts[PAIR(target, me)] == posts_expected[target])

#ifdef FLAG_PASSES_AMS
#define BEHIND_AMS false
#else
#define BEHIND_AMS (ams[OUT] > 0)
#endif

#if defined(OPEN_BEFORE_POST)
#define OPEN true
#elif defined(UNCHECKED)
#define OPEN (HAS_POSTED(peer) || (exposed[OUT] && !matched[OUT]))
#else
#define OPEN HAS_POSTED(peer)
#endif

#ifdef COMPLETE_IN_GROUP_ORDER
#define SERVES(target) ((started & (2 * BIT(target) - 1)) == BIT(target) && HAS_POSTED(target))
#else
#define SERVES(target) ((started & BIT(target)) && HAS_POSTED(target))
#endif

inline dispatch() {
    matched[OUT] = true;
    outstanding[OUT] = true;
    if
    :: wire[OUT] ! WRITE, 0
    :: wire[OUT] ! READ, 0
    :: wire[OUT] ! AM, 0; ams[OUT]++
    :: outstanding[OUT] = false
    fi
}

inline post() {
    for (peer : 0 .. RANKS - 1) {
        if
        :: ACCESSING(peer, me) ->
            completions_expected[peer] = (completions[IN] + 1) % WRAP;
            exposed[IN] = true;
            wire[OUT] ! POST_FLAG, completions_expected[peer]
        :: else
        fi
    }
}

/* With the epoch's operation, which is queued if its target is not open. */
inline start() {
    started = accesses[me];
    for (peer : 0 .. RANKS - 1) {
        if
        :: ACCESSING(me, peer) ->
            posts_expected[peer] = (posts_expected[peer] + 1) % WRAP;
            if
            :: OPEN -> dispatch()
            :: else -> deferred = deferred | BIT(peer)
            fi
        :: else
        fi
    }
}

inline complete_one() {
    atomic {
        if
        :: SERVES(0) -> peer = 0
        :: SERVES(1) -> peer = 1
        :: SERVES(2) -> peer = 2
        fi;
        if
        :: deferred & BIT(peer) -> dispatch()
        :: else
        fi;
        deferred = deferred & ~BIT(peer)
    };
    atomic {
        if
        :: BEHIND_AMS -> wire[OUT] ! FLAG_IN_AM, posts[IN]; ams[OUT]++
        :: else -> wire[OUT] ! COMPLETION_FLAG, posts[IN]
        fi;
        started = started & ~BIT(peer);
        peer = 0
    }
}

#define COMPLETED(origin) \
    (!ACCESSING(origin, me) || completions[PAIR(origin, me)] == completions_expected[origin])

inline close_exposure() {
    for (peer : 0 .. RANKS - 1) {
        assert(!ACCESSING(peer, me) || (matched[IN] && !outstanding[IN]));
        exposed[IN] = false;
        matched[IN] = false
    }
}

proctype rank(byte me)
{
    byte posts_expected[RANKS], completions_expected[RANKS];
    byte peer, started, deferred;
    do
    :: atomic {
#ifdef LATE_POST
            me != 1 || released;
            released = released && me != 1;
#endif
            round_ended = round_ended && me != 0;
            post();
            peer = 0
        };
        atomic { start(); peer = 0 };
        do
        :: complete_one()
        :: !started -> break
        od;
        atomic {
            COMPLETED(0) && COMPLETED(1) && COMPLETED(2) && !(me == 2 && released);
            close_exposure();
            peer = 0;
#ifdef LATE_POST
            released = released || me == 2;
#endif
            round_ended = round_ended || me == 0
        }
    od
}

init {
    byte from, to;
    bool involved;
    atomic {
        for (from : 0 .. RANKS - 1) {
            involved = false;
            for (to : 0 .. RANKS - 1) {
                if
                :: ACCESSING(from, to) || ACCESSING(to, from) ->
                    involved = true;
                    run network(PAIR(from, to))
                :: else
                fi
            };
            if
            :: involved -> run rank(from)
            :: else
            fi
        }
    }
}

/* Every rank's epochs are tied to rank 0's, so none can starve while that goes round. */
ltl served { [] <> round_ended && [] <> !round_ended }
