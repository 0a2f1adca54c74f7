/* The gate of src/shm/gate.c, as sync_gate.c and the agents' gate_tree.c use it. Three ranks on two
 * nodes open and close epochs, for ever or until they choose to stop. Node 0 is the tree's root.
 * Who gets a lock word that several want is lock.pml's matter, so here no two want the same.
 *
 * Phase numbers only grow, so a copy of one is its state and whether it is still the root's. A
 * ticket is likewise early or not. Datagrams are repeated, so a lost one is a pause of the child's
 * driver, which may miss whole phases. A driver looks only when something has changed.
 *
 * ROLES gives each rank's part, NODES its node, and WATCHED the rank that must not starve. */

#define RANKS 3
#define ROOT 0
#define CHILD 1

#define WRITER 0   /* one exclusive lock on the other node */
#define CLIMBER 1  /* on its own node: word 1, then word 0 as well, then word 0 alone */
#define WALKER 2   /* on its own node: the two words in turn, hand over hand, while anybody waits */
#define ALL 3      /* lock_all */
#define LISTENER 4 /* lock_all, and stays until it has a message */
#define SPEAKER 5  /* lock_all, and sends it from inside that epoch */
#define SHARER 6   /* a shared lock on the writer's target, and stays until it has that message */

byte roles[RANKS] = { ROLES };
byte nodes[RANKS] = { NODES };
#define ROLE roles[_pid]
#define NODE nodes[_pid]
#define SIDE_OF(r) (roles[r] >= ALL -> 1 : 0)

#define SIDE(n) (phase[n] / 2)
#define CLOSING(n) (phase[n] % 2)
byte phase[2];
bool gated[2];
byte words[2]; /* a bit for each that is held */

#define NONE 0
#define FRESH 1
#define EARLY 2
byte ticket[RANKS];
bool inside[RANKS];
bool surveying[2], changed[2];
bool look[2];
bool cleared[2];

typedef Report { bool current, clear, wanted, blocked; bit side }
Report heard; /* by the root, from the child */
bool child_current = true;
bool renewed;
bool hand_over_hand;
bool expired, settled; /* once settled, the periods outlast any work */

/* What the properties look at. */
byte holders[2];
bool hungry, listening, shared;

#ifdef NO_TURNS
#define ADMITS(r) (SIDE(nodes[r]) == SIDE_OF(r) && !CLOSING(nodes[r]))
#define ENTERS ADMITS(_pid)
#else
#define ENTERS true
#define ADMITS(r) (SIDE(nodes[r]) == SIDE_OF(r) && (!CLOSING(nodes[r]) || ticket[r] == EARLY))
#endif

inline set_inside(value) {
    inside[_pid] = value;
    changed[NODE] = surveying[NODE];
    look[NODE] = look[NODE] || CLOSING(NODE)
}

inline hold() {
    holders[SIDE_OF(_pid)]++;
    assert(holders[1 - SIDE_OF(_pid)] == 0)
}

inline take_word(which) {
    words[NODE] = words[NODE] | which;
    hold()
}

inline release_word(which) {
    words[NODE] = words[NODE] & ~which;
    look[NODE] = look[NODE] || CLOSING(NODE);
    holders[0]--
}

inline pass() {
    d_step { ticket[_pid] = FRESH; look[NODE] = look[NODE] || !ADMITS(_pid) };
#ifndef NO_TURNS
    if
    :: ADMITS(_pid)
#ifndef NEVER_BY_TARGET
    /* It goes on with shared locks, which are lock.pml's matter. */
    :: atomic {
            ROLE == ALL && hand_over_hand && !ADMITS(_pid);
            ticket[_pid] = NONE; look[NODE] = true; hungry = hungry && _pid != WATCHED;
            goto end
        }
#endif
    fi;
#endif
    d_step { ENTERS; set_inside(true); ticket[_pid] = NONE }
}

active [RANKS] proctype rank()
{
end:
    do
    :: ROLE != SPEAKER -> break
    :: d_step { ROLE != SPEAKER || listening; hungry = hungry || _pid == WATCHED };
        if
        :: ROLE == CLIMBER || ROLE == WALKER ->
            if
            :: d_step { !gated[NODE]; take_word(2) }
            :: atomic { gated[NODE] -> skip };
                pass();
                d_step { take_word(2); set_inside(false) }
            fi;
            d_step { set_inside(true) };
            d_step { take_word(1); set_inside(false); hungry = hungry && _pid != WATCHED };
            d_step { release_word(2) };
            do
            :: d_step { ROLE == WALKER && hungry; set_inside(true) };
                d_step { take_word(2); set_inside(false); release_word(1) };
                d_step { set_inside(true); hand_over_hand = hand_over_hand || gated[NODE] };
                d_step { take_word(1); set_inside(false); release_word(2) }
            :: d_step { ROLE != WALKER || !hungry; release_word(1) }; break
            od
        :: ROLE == SHARER ->
            d_step { holders[0] == 0; shared = true; listening = true };
            d_step { !listening; shared = false }
        :: else ->
again:
            pass();
            if
            :: atomic { ROLE != WRITER || !shared; hold() }
#ifndef WAITS_INSIDE
            :: atomic { ROLE == WRITER && shared && timeout; set_inside(false); goto again }
#endif
            fi;
            d_step {
                hungry = hungry && _pid != WATCHED;
                listening = (ROLE == LISTENER || (listening && ROLE != SPEAKER))
            };
            d_step { ROLE != LISTENER || !listening; holders[SIDE_OF(_pid)]--; set_inside(false) }
        fi
    od
}

#define HERE(r) (nodes[r] == node)
#define OURS(r) (HERE(r) && SIDE_OF(r) == SIDE(node))
#define ANY(TEST) (TEST(0) || TEST(1) || TEST(2))
#define IS_INSIDE(r) (OURS(r) && inside[r])
#define MAY_ENTER(r) (OURS(r) && ticket[r] != NONE && ADMITS(r))
#define IS_BLOCKED(r) (OURS(r) && ticket[r] != NONE && !ADMITS(r))
#define WANTS(r) (HERE(r) && !OURS(r) && ticket[r] != NONE)
#define AGE(r) ticket[r] = (HERE(r) && ticket[r] == FRESH -> EARLY : ticket[r])

inline adopt(next) {
    phase[node] = next;
    AGE(0); AGE(1); AGE(2);
    cleared[node] = false;
    hand_over_hand = hand_over_hand && SIDE(node) == 0;
    look[node] = true
}

inline announce(next) {
    adopt(next);
    expired = false;
    child_current = false;
    heard.current = false;
    heard.clear = false;
    heard.blocked = false
}

inline decide() {
    clear = clear && heard.current && heard.clear;
    blocked = blocked || (heard.current && heard.blocked);
    wanted = wanted || (heard.wanted && heard.side == SIDE(ROOT));
    if
    :: !CLOSING(ROOT) && wanted -> announce(phase[ROOT] + 1)
    :: CLOSING(ROOT) && clear -> renewed = false; announce((phase[ROOT] + 1) % 4)
#ifndef NEVER_REOPENS
    :: CLOSING(ROOT) && !clear && expired && (blocked || !wanted) ->
#ifndef NEVER_RENEWS
        renewed = wanted && !renewed;
#endif
        announce(phase[ROOT] - !renewed)
#endif
    :: else
    fi
}

active [2] proctype driver()
{
    byte node = _pid - RANKS;
    bool clear, wanted, blocked;
end:
    do
    :: d_step {
            look[node] || (node == CHILD && !child_current);
            if
            :: node == CHILD && !child_current -> adopt(phase[ROOT]); child_current = true
            :: else
            fi;
            look[node] = false;
#ifndef UNGATED_WORDS
            gated[node] = phase[node] != 0;
#endif
            clear = CLOSING(node) && !ANY(IS_INSIDE) && (SIDE(node) == 1 || !(words[node] & 1));
            surveying[node] = clear
        };
        d_step {
            clear = clear && !ANY(MAY_ENTER) && (SIDE(node) == 1 || !(words[node] & 2));
#ifndef ONE_PASS
            clear = clear && !changed[node];
#endif
            surveying[node] = false;
            changed[node] = false;
            clear = clear || cleared[node];
            cleared[node] = clear;
            blocked = ANY(IS_BLOCKED);
            wanted = ANY(WANTS);
            if
            :: node == ROOT -> decide()
            :: else ->
                heard.current = child_current; heard.side = SIDE(CHILD); heard.wanted = wanted;
#ifdef STALE_REPORTS
                heard.current = true;
#endif
                heard.clear = heard.current && clear; heard.blocked = heard.current && blocked;
                look[ROOT] = true
            fi;
            clear = false; wanted = false; blocked = false
        }
    od
}

/* At first a period ends at any moment; once settled, only when nobody can move. */
active proctype clock()
{
end:
    do
    :: atomic { (!settled || timeout) && CLOSING(ROOT) && !expired; expired = true; look[ROOT] = true }
    :: d_step { !settled; settled = true }
    od
}

ltl served { [] (settled && hungry -> <> !hungry) }
