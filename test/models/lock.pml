/* The lock of src/shm/lockword.c, as sync_lock.c and the agent's lock_queue.c use it. Three ranks
 * open and close epochs on two targets, for ever or until they choose to stop. An agent runs the
 * same steps for a remote origin, so one process stands for both, and a message's delay is a pause.
 *
 * Rounds of a wait that change nothing are left out: a waiter blocks until its round would have an
 * effect. So are failed compare-and-swaps, which assumes that one does not fail for ever.
 *
 * ROLES gives each rank's part, and WATCHED the rank that must not starve. */

#define RANKS 3
#define TARGETS 2
#define NOBODY RANKS
#define BIT(n) (1 << (n))
#define BOTH 3

#define READER 0        /* shared, on target 0 */
#define WRITER 1        /* exclusive, on target 0 */
#define ASCENDING 2     /* exclusive, on 0 and then 1 */
#define OTHER_WRITER 3  /* exclusive, on target 1 */
#define LISTENER 4      /* a reader that stays until it has a message */
#define SPEAKER 5       /* a reader that sends it from inside its own epoch */

byte roles[RANKS] = { ROLES };
#define ROLE roles[_pid]
#define EXCLUSIVE (ROLE >= WRITER && ROLE <= OTHER_WRITER)

/* The lock words. */
byte holders[TARGETS];
bool exclusive[TARGETS];
byte claim[TARGETS] = NOBODY;

/* Sets of ranks. The order of the waiters' `since` is all that matters of it. */
byte waiting, older[RANKS];
byte admitted; /* have a round left in a period that admits readers */
bool settled;  /* periods have doubled until they outlast any work */

/* What the properties look at, kept apart from the lock words. */
byte readers[TARGETS], writers[TARGETS];
bool hungry, listening;

#define ME BIT(_pid)
#define FREE_FOR_ME(t) (holders[t] == 0 || !(exclusive[t] || EXCLUSIVE))
#define OUTRANKED(t) (claim[t] != NOBODY && (older[_pid] & BIT(claim[t])))

#if defined(READERS_NEVER_DEFER)
#define PERIOD_ADMITS true
#elif defined(READERS_ALWAYS_DEFER)
#define PERIOD_ADMITS false
#else
#define PERIOD_ADMITS (admitted & ME)
#endif

#ifdef NO_CLAIMS
#define MAY_CLAIM(t) false
#else
#define MAY_CLAIM(t) (claim[t] != _pid)
#endif

#ifdef SEIZE_IGNORES_READERS
#define SEIZABLE(t) (!exclusive[t])
#else
#define SEIZABLE(t) FREE_FOR_ME(t)
#endif

#define MY_TURN(t) (!OUTRANKED(t) && (SEIZABLE(t) || MAY_CLAIM(t)))
#define MAY_PASS (!EXCLUSIVE && PERIOD_ADMITS)
#define MAY_JOIN(t) (OUTRANKED(t) && holders[t] > 0 && MAY_PASS && SEIZABLE(t))
#define WANTS(t) (wanted & ~held & BIT(t))

inline begin_wait() {
    older[_pid] = waiting;
    waiting = waiting | ME
}

inline withdraw(t) {
    claim[t] = (claim[t] == _pid -> NOBODY : claim[t])
}

inline end_wait() {
    withdraw(0);
    withdraw(1);
    waiting = waiting & ~ME;
    older[0] = older[0] & ~ME;
    older[1] = older[1] & ~ME;
    older[2] = older[2] & ~ME;
    older[_pid] = 0;
    admitted = admitted & ~ME
}

inline seize(t) {
    if
    :: SEIZABLE(t) ->
        holders[t]++;
        exclusive[t] = EXCLUSIVE;
        held = held | BIT(t);
        if
        :: EXCLUSIVE -> writers[t]++
        :: else -> readers[t]++
        fi;
        assert(writers[t] == 0 || writers[t] + readers[t] == 1)
    :: else
    fi
}

inline release(t) {
    if
    :: held & BIT(t) ->
        holders[t]--;
        exclusive[t] = false;
        held = held & ~BIT(t);
        if
        :: EXCLUSIVE -> writers[t]--
        :: else -> readers[t]--
        fi
    :: else
    fi
}

/* take_in_turn in C, after it has read the claim. Others run between any two of these steps. */
inline take_in_turn(t) {
    d_step { seize(t) };
    d_step {
        if
        :: held & BIT(t) -> withdraw(t)
        :: else -> claim[t] = (!OUTRANKED(t) && MAY_CLAIM(t) -> _pid : claim[t])
        fi
    }
}

inline join_readers(t) {
    d_step { seize(t); admitted = admitted & ~ME }
}

/* Ends with all of `wanted` held. */
inline attempt() {
    do
    :: WANTS(0) && MY_TURN(0) -> take_in_turn(0)
    :: WANTS(0) && MAY_JOIN(0) -> join_readers(0)
    :: WANTS(1) && MY_TURN(1) -> take_in_turn(1)
    :: WANTS(1) && MAY_JOIN(1) -> join_readers(1)
    :: !(wanted & ~held) -> break
    od
}

active [RANKS] proctype rank()
{
    byte wanted, held;
end:
    do
    :: ROLE != SPEAKER -> break
    :: d_step {
            ROLE != SPEAKER || listening;
            hungry = hungry || _pid == WATCHED;
            wanted = (ROLE == OTHER_WRITER -> 2 : 1)
        };
        do
        :: d_step { wanted & ~held; begin_wait() };
            attempt();
            atomic { end_wait(); wanted = (ROLE == ASCENDING -> BOTH : wanted) }
        :: d_step { !(wanted & ~held); hungry = hungry && _pid != WATCHED; wanted = 0 };
            break
        od;
        if
        :: atomic { ROLE == LISTENER; listening = true };
            !listening
        :: atomic { ROLE == SPEAKER; listening = false }
        :: atomic { ROLE < LISTENER; release(1) }
        fi;
        d_step { release(0) }
    od
}

#define SHARING(r) (roles[r] < WRITER || roles[r] > OTHER_WRITER -> BIT(r) : 0)
#define DEFERRING (waiting & ~admitted & (SHARING(0) | SHARING(1) | SHARING(2)))

/* At first time passes at any moment; once settled, only when nobody can move. */
active proctype clock()
{
end:
    do
    :: atomic { (!settled || timeout) && DEFERRING; admitted = admitted | DEFERRING }
    :: d_step { !settled; settled = true }
    od
}

ltl served { [] (settled && hungry -> <> !hungry) }
