/* The lock of src/shm/lockword.c, as lock.c, lock_all.c and the agent's grants.c use it. Three ranks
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
#define OTHER_WRITER 2  /* exclusive, on target 1 */
#define ASCENDING 3     /* exclusive, on 0 and then 1 */
#define DESCENDING 4    /* exclusive, on 1 and then 0 */
#define ALL_IN_ORDER 5  /* lock_all, with both targets on one node */
#define ALL_AT_ONCE 6   /* lock_all, through the agents of two other nodes */
#define LISTENER 7      /* a reader that stays until it has a message */
#define SPEAKER 8       /* a reader that sends it from inside its own epoch */

byte roles[RANKS] = { ROLES };
#define ROLE roles[_pid]
#define EXCLUSIVE (ROLE >= WRITER && ROLE <= DESCENDING)
#define LOCKS_ALL (ROLE == ALL_IN_ORDER || ROLE == ALL_AT_ONCE)

/* The lock words. */
byte holders[TARGETS];
bool exclusive[TARGETS];
byte claim[TARGETS] = NOBODY;

/* Sets of ranks. The order of the waiters' `since` is all that matters of it. */
byte waiting, older[RANKS];
byte admitted; /* have a round left in a period that admits readers */
byte patient, expired; /* attempts of lock_all, before and after their deadline */
bool settled;  /* periods and patience have doubled until they outlast any work */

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
#define MAY_PASS (!EXCLUSIVE && PERIOD_ADMITS && (!LOCKS_ALL || (expired & ME)))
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
    admitted = admitted & ~ME;
    patient = patient & ~ME;
    expired = expired & ~ME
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

/* take_next, after it has read the claim. Others run between any two of these steps. */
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

/* Ends with all of `wanted` held, or at the deadline. */
inline attempt() {
    do
    :: WANTS(0) && MY_TURN(0) -> take_in_turn(0)
    :: WANTS(0) && MAY_JOIN(0) -> join_readers(0)
    :: WANTS(1) && !(ROLE == ALL_IN_ORDER && WANTS(0)) && MY_TURN(1) -> take_in_turn(1)
    :: WANTS(1) && !(ROLE == ALL_IN_ORDER && WANTS(0)) && MAY_JOIN(1) -> join_readers(1)
    :: !(wanted & ~held) || (expired & ME) -> break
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
            wanted = (LOCKS_ALL -> BOTH : (ROLE == OTHER_WRITER || ROLE == DESCENDING -> 2 : 1))
        };
        do
        :: d_step {
                wanted & ~held;
                begin_wait();
#ifndef NO_BACK_OFF
                patient = patient | (LOCKS_ALL -> ME : 0)
#endif
            };
            attempt();
            atomic {
                end_wait();
                if
                :: wanted & ~held -> release(0); release(1)
                :: else -> wanted = (ROLE == ASCENDING || ROLE == DESCENDING -> BOTH : wanted)
                fi
            }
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

#define SHARING(r) (roles[r] < WRITER || roles[r] > DESCENDING -> BIT(r) : 0)
#define DEFERRING (waiting & ~admitted & (SHARING(0) | SHARING(1) | SHARING(2)))

inline expire(r) {
    expired = expired | BIT(r);
    patient = patient & ~BIT(r)
}

/* At first time passes at any moment; once settled, only when nobody can move. */
active proctype clock()
{
end:
    do
    :: atomic { (!settled || timeout) && DEFERRING; admitted = admitted | DEFERRING }
    :: atomic { (!settled || timeout) && (patient & BIT(0)); expire(0) }
    :: atomic { (!settled || timeout) && (patient & BIT(1)); expire(1) }
    :: atomic { (!settled || timeout) && (patient & BIT(2)); expire(2) }
    :: d_step { !settled; settled = true }
    od
}

ltl served { [] (settled && hungry -> <> !hungry) }
