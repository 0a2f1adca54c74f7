/* Connections that close and reopen, as in src/gen2/outgoing.c and incoming.c. Two origins each
 * lock one target, write and unlock. The target has one QP for both, so it evicts them in turn.
 *
 * An origin also closes of its own accord, CLOSES times in all. Datagrams pass each other, LOSSES
 * are lost, and ECHOES are repeated too early. All are repeated whenever nothing else can happen. A
 * run that needs that more than twice beyond its losses counts as a deadlock. */

#define ORIGINS 2
#define NOBODY ORIGINS
#define MOST_IDS 8

mtype = { CLOSED, CONNECTING, WAITING, ACCEPTED, OPEN, DRAINING, CLOSING, LOCK, WRITE, UNLOCK, DONE,
          QUEUED, GRANT };

/* Datagrams. The first four go to the target. */
#define REQ 0
#define DREQ 1
#define GONE 2 /* CH3RMA_CM_CLOSED */
#define RTU 3
#define REP 4
#define DREP 5
#define EVICT 6
#define RECALL 7
#define KINDS 8

/* The request ids with which each kind is on its way, as a set. */
byte flying[ORIGINS * KINDS];
#define FLYING(kind) flying[o * KINDS + (kind)]
#define SEND(kind, id) FLYING(kind) = FLYING(kind) | 1 << (id)

byte closes = CLOSES, losses = LOSSES, echoes = ECHOES;

/* The origins' ends. */
mtype state[ORIGINS] = CLOSED;
byte id[ORIGINS];
bool has_qp[ORIGINS], wanted[ORIGINS], reserved[ORIGINS], evicted[ORIGINS];
bool awaits_reply[ORIGINS], awaits_grant[ORIGINS], finished[ORIGINS];

/* The target's ends, and its lock. */
mtype end_state[ORIGINS] = CLOSED;
byte end_id[ORIGINS];
bool end_evicted[ORIGINS], owes_grant[ORIGINS], queued[ORIGINS], written[ORIGINS];
byte qp_owner = NOBODY, holder = NOBODY;

chan requests[ORIGINS] = [2] of { mtype };
chan replies[ORIGINS] = [2] of { mtype };

#define ARE_JOINED (has_qp[o] && qp_owner == o && id[o] == end_id[o])
#define TAKES_WRITES (end_state[o] == OPEN || end_state[o] == CLOSING)
#define IS_SHORT_OF_QPS (end_state[1 - o] == WAITING && qp_owner == o)

/* A reservation ends with the first work. One for a recall ends by the clock, after the grant. */
#ifdef NO_RESERVATION
#define MAY_CLOSE (state[o] == OPEN)
#else
#define MAY_CLOSE (state[o] == OPEN && (!reserved[o] || (!posting[o] && !owes_grant[o])))
#endif
bool posting[ORIGINS];

#ifdef NO_DRAIN
#define IS_DRAINED (!awaits_reply[o])
#else
#define IS_DRAINED (!awaits_reply[o] && len(requests[o]) == 0)
#endif

#ifdef QP_GOES_BEFORE_GRANT
#define KEEPS_QP false
#else
#define KEEPS_QP awaits_grant[o]
#endif

#ifdef WAITERS_KEEP_QP
#define HEEDS_EVICT (!awaits_grant[o])
#else
#define HEEDS_EVICT true
#endif

inline want() {
    if
    :: state[o] != OPEN -> wanted[o] = true; reserved[o] = true
    :: else
    fi
}

inline post(work) {
    d_step { posting[o] = true; want() };
    do
    :: d_step { state[o] != OPEN && !wanted[o]; want() }
    :: atomic {
            state[o] == OPEN;
            requests[o] ! work;
            awaits_reply[o] = work != WRITE;
            awaits_grant[o] = work == LOCK;
            reserved[o] = false;
            posting[o] = false;
            break
        }
    od
}

active [ORIGINS] proctype program()
{
    byte o = _pid;
    post(LOCK);
    !awaits_reply[o] && !awaits_grant[o];
    post(WRITE);
    post(UNLOCK);
    atomic { !awaits_reply[o]; finished[o] = true }
}

inline close_end() {
    end_state[o] = CLOSED;
    end_evicted[o] = false;
    qp_owner = (qp_owner == o -> NOBODY : qp_owner)
}

/* A receiver ignores datagrams with earlier ids, so they need not be searched. */
inline forget(first, newest) {
    for (other : first .. first + KINDS / 2 - 1) {
        FLYING(other) = FLYING(other) >> newest << newest
    };
    other = 0
}

inline take_at_target() {
    if
    :: number < end_id[o] || (number > end_id[o] && kind != REQ)
    :: number > end_id[o] && kind == REQ ->
        close_end();
        end_id[o] = number;
        end_state[o] = WAITING;
        forget(REQ, number)
    :: else ->
        if
        :: kind == REQ && end_state[o] == ACCEPTED -> SEND(REP, number)
        :: kind == DREQ && end_state[o] == CLOSED -> SEND(DREP, number)
        :: kind == DREQ && qp_owner == o -> end_state[o] = CLOSING
        :: kind == GONE -> close_end(); SEND(DREP, number)
        :: kind == RTU && end_state[o] == ACCEPTED -> end_state[o] = OPEN
        :: else
        fi
    fi
}

inline take_at_origin() {
    if
    :: number != id[o]
    :: else ->
        if
        :: kind == REP && state[o] == CONNECTING -> state[o] = OPEN; wanted[o] = false
        :: kind == DREP && state[o] == CLOSING -> has_qp[o] = false; state[o] = CLOSED
        :: kind == EVICT && !has_qp[o] -> SEND(GONE, number)
        :: kind == EVICT && has_qp[o] -> evicted[o] = true
        :: kind == RECALL && (state[o] == OPEN || state[o] == DRAINING) -> SEND(RTU, number)
        :: kind == RECALL && state[o] != OPEN && state[o] != DRAINING -> want()
        :: else
        fi
    fi
}

inline recall() {
#ifdef NO_RECALL
    skip
#else
    if
    :: owes_grant[o] && (end_state[o] == CLOSED || end_state[o] == ACCEPTED) ->
        SEND(RECALL, end_id[o])
    :: else
    fi
#endif
}

inline repeat() {
    if
    :: state[o] == CONNECTING -> SEND(REQ, id[o])
    :: state[o] == CLOSING -> SEND((has_qp[o] -> DREQ : GONE), id[o])
    :: else
    fi;
    if
    :: end_evicted[o] && IS_SHORT_OF_QPS -> SEND(EVICT, end_id[o])
    :: else
    fi;
    recall()
}

inline apply() {
    if
    :: work == WRITE -> assert(holder == o); written[o] = true
    :: work == LOCK && holder == NOBODY -> holder = o; replies[o] ! GRANT
    :: work == LOCK && holder != NOBODY -> queued[o] = true; replies[o] ! QUEUED
    :: work == UNLOCK ->
        assert(written[o]);
        holder = (queued[1 - o] -> 1 - o : NOBODY);
        owes_grant[1 - o] = queued[1 - o];
        queued[1 - o] = false;
        replies[o] ! DONE
    fi;
    end_state[o] = (work != WRITE && end_state[o] == ACCEPTED -> OPEN : end_state[o])
}

#define ARRIVAL(which, age)                                                                        \
    :: atomic { id[o] >= age && (FLYING(which) >> (id[o] - age) & 1);                              \
                kind = which; number = id[o] - age; arrive() }
#define ARRIVALS(which) ARRIVAL(which, 0) ARRIVAL(which, 1) ARRIVAL(which, 2)

inline arrive() {
    FLYING(kind) = FLYING(kind) & ~(1 << number);
    if
    :: losses > 0 -> losses--
    :: kind < REP -> take_at_target()
    :: kind >= REP -> take_at_origin()
    fi;
    kind = 0;
    number = 0
}

/* Both ends of one connection, and the devices between them. */
active [ORIGINS] proctype connection()
{
    byte o = _pid - ORIGINS, kind, number, other;
    mtype work;
end:
    do
    ARRIVALS(REQ) ARRIVALS(DREQ) ARRIVALS(GONE) ARRIVALS(RTU)
    ARRIVALS(REP) ARRIVALS(DREP) ARRIVALS(EVICT) ARRIVALS(RECALL)
    :: d_step { echoes > 0 && !finished[o]; echoes--; repeat() }

    /* The origin's steps. */
    :: d_step {
            state[o] == CLOSED && wanted[o];
            id[o]++;
            forget(REP, id[o]);
            assert(id[o] < MOST_IDS);
            has_qp[o] = true;
            evicted[o] = false;
            state[o] = CONNECTING;
            SEND(REQ, id[o])
        }
    :: d_step { MAY_CLOSE && evicted[o] && HEEDS_EVICT; state[o] = DRAINING }
    :: d_step { MAY_CLOSE && closes > 0 && !finished[o]; closes--; state[o] = DRAINING }
    :: d_step {
            state[o] == DRAINING && IS_DRAINED;
            state[o] = CLOSING;
            has_qp[o] = KEEPS_QP;
            repeat()
        }
    :: d_step { state[o] == CLOSING && has_qp[o] && !KEEPS_QP; has_qp[o] = false; repeat() }
    :: d_step { state[o] == CLOSING && !has_qp[o] && wanted[o]; state[o] = CLOSED }

    /* The target's. */
    :: d_step {
            end_state[o] == WAITING && qp_owner == NOBODY;
            qp_owner = o;
            end_state[o] = ACCEPTED;
            SEND(REP, end_id[o]);
            recall()
        }
    :: d_step { IS_SHORT_OF_QPS && !end_evicted[o]; end_evicted[o] = true; SEND(EVICT, end_id[o]) }
    :: d_step { owes_grant[o] && TAKES_WRITES; owes_grant[o] = false; replies[o] ! GRANT }
    :: d_step {
            end_state[o] == CLOSING && !owes_grant[o] && len(replies[o]) == 0;
            close_end();
            SEND(DREP, end_id[o])
        }

    /* The devices. Nothing may be under way to a QP that has gone. */
    :: d_step { len(requests[o]) > 0; requests[o] ? work; assert(ARE_JOINED); apply(); work = 0 }
    :: d_step {
            len(replies[o]) > 0;
            replies[o] ? work;
            assert(ARE_JOINED);
            awaits_reply[o] = false;
            awaits_grant[o] = work == QUEUED;
            work = 0
        }
    od
}

active proctype timers()
{
    byte o, rounds;
end:
    do
    :: atomic {
            timeout && !(finished[0] && finished[1]) && rounds < LOSSES + 2;
            d_step { rounds++; o = 0; repeat(); o = 1; repeat(); o = 0 }
        }
    od
}
