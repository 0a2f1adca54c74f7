/* MPI_Win_lock_all takes no target's lock. It excludes only exclusive locks, so a window admits one
 * of the two sides at a time, and each rank says on its own node which side it is on.
 *
 * A phase number, which only grows, goes round four states: open to exclusive locks, closing to
 * them, open to lock_all, closing to that. A side stays open until the other is wanted. A closing
 * phase ends when no rank of the window is left on its side. A rank that waited before it began is
 * still admitted, so the sides take turns and neither starves.
 *
 * A holder may be waiting for a rank that a closing phase keeps out. So a rank that holds an
 * exclusive lock may take more, and a closing phase that has kept anybody out for a period gives
 * way to a new one, which admits those. If that is not enough either, it opens for as long. And a
 * rank that waits inside for a lock word leaves now and then. A rank that goes round the targets
 * hand over hand keeps the gate from ever closing; the gate only reports that.
 *
 * Exclusive locks on the node need not pass the gate while it is open to them: their lock words
 * show them. In every other phase those words have CH3RMA_LOCK_GATED. */
#ifndef CH3RMA_SHM_GATE_H
#define CH3RMA_SHM_GATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct ch3rma_control;

enum ch3rma_gate_side { CH3RMA_GATE_EXCLUSIVE, CH3RMA_GATE_ALL, CH3RMA_GATE_SIDES };

/* An obstacle is the rank of a holder, or the complement of a rank whose agent is silent. */
enum { CH3RMA_NO_OBSTACLE = INT32_MAX };

/* In each rank's control block. Only that rank writes it, under the host lock. */
struct ch3rma_gate_member {
    /* The low half counts its epochs on that side, and the high half the changes to that. */
    _Atomic uint64_t inside[CH3RMA_GATE_SIDES];
    _Atomic uint64_t tickets[CH3RMA_GATE_SIDES]; /* 0, or 1 more than the phase of its arrival */
    /* It has taken more exclusive locks than there are targets, without a break and against a
     * closing gate. The driver clears this when the gate opens to lock_all. */
    _Atomic bool hand_over_hand;
    int32_t rank;
};

/* The periods of closing and reopening. */
struct ch3rma_gate_clock {
    uint64_t attempts, until;
    bool renewed; /* this closing phase follows another */
};

/* In the control block of the node's first rank. Whoever drives it writes it. */
struct ch3rma_gate {
    _Atomic uint64_t phase;
    _Atomic int32_t obstacle;
    _Atomic bool hand_over_hand; /* as in the last report on the whole window */
    /* On one node, a lock that a waiter holds to drive it. Otherwise that rank's agent drives it,
     * and this says that it needs no waking. */
    _Atomic bool driven;
    struct ch3rma_gate_clock clock;
};

/* The control blocks of a window's ranks on this node, in rank order. */
struct ch3rma_gate_node {
    struct ch3rma_control **controls;
    uint32_t count;
};

/* On some ranks, in one phase. */
struct ch3rma_gate_report {
    int32_t obstacle;
    bool clear;   /* nobody is on its side, or has a right to enter */
    bool wanted;  /* somebody waits for the other side */
    bool blocked; /* somebody waits for its side, and has no such right */
    bool hand_over_hand;
};

static inline enum ch3rma_gate_side ch3rma_gate_side_of(uint64_t phase)
{
    return (enum ch3rma_gate_side)(phase / 2 % 2);
}

static inline bool ch3rma_gate_is_closing(uint64_t phase)
{
    return phase % 2 != 0;
}

/* ---- A rank ---- */

/* Never waits. After false, the rank has a ticket: call it again, or withdraw. */
bool ch3rma_gate_try(const struct ch3rma_gate *gate, struct ch3rma_gate_member *member,
                     enum ch3rma_gate_side side);
void ch3rma_gate_withdraw(struct ch3rma_gate_member *member, enum ch3rma_gate_side side);

/* For a rank that holds an exclusive lock: the gate cannot have closed on that side. */
void ch3rma_gate_enter_again(struct ch3rma_gate_member *member);
bool ch3rma_gate_is_inside(const struct ch3rma_gate_member *member, enum ch3rma_gate_side side);

void ch3rma_gate_leave(struct ch3rma_gate_member *member, enum ch3rma_gate_side side);

/* ---- The driver ---- */

/* Once this is clear in a closing phase, it stays so for that phase, whatever later ones say. */
struct ch3rma_gate_report ch3rma_gate_survey(struct ch3rma_gate_node node);

/* From a report on all of the window's ranks: the next phase, or the same. */
uint64_t ch3rma_gate_decide(struct ch3rma_gate *gate, struct ch3rma_gate_report report,
                            uint64_t now);

void ch3rma_gate_adopt(struct ch3rma_gate_node node, uint64_t phase);

/* All three, for a window on one node. Does nothing while another rank does. */
void ch3rma_gate_drive(struct ch3rma_gate_node node, uint64_t now);

#endif
