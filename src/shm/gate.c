/* A rank announces itself and then reads the phase. The driver stores the phase and then reads the
 * announcements. All of those are sequentially consistent, so one of the two sees the other. */
#include "shm/gate.h"

#include "shm/control.h"
#include "util/clock.h"

enum { STATES = 4, MOST_DOUBLINGS = 30 };

static const uint64_t CHANGE = UINT64_C(1) << 32;

static bool is_open_to(uint64_t phase, enum ch3rma_gate_side side)
{
    return ch3rma_gate_side_of(phase) == side && !ch3rma_gate_is_closing(phase);
}

static bool admits(uint64_t phase, enum ch3rma_gate_side side, uint64_t ticket)
{
    return is_open_to(phase, side) || (ch3rma_gate_side_of(phase) == side && ticket <= phase);
}

/* ---- A rank ---- */

static void enter(struct ch3rma_gate_member *member, enum ch3rma_gate_side side)
{
    atomic_fetch_add(&member->inside[side], CHANGE + 1);
}

void ch3rma_gate_enter_again(struct ch3rma_gate_member *member)
{
    enter(member, CH3RMA_GATE_EXCLUSIVE);
}

void ch3rma_gate_leave(struct ch3rma_gate_member *member, enum ch3rma_gate_side side)
{
    atomic_fetch_add(&member->inside[side], CHANGE - 1);
}

bool ch3rma_gate_is_inside(const struct ch3rma_gate_member *member, enum ch3rma_gate_side side)
{
    return atomic_load(&member->inside[side]) % CHANGE != 0;
}

void ch3rma_gate_withdraw(struct ch3rma_gate_member *member, enum ch3rma_gate_side side)
{
    atomic_store(&member->tickets[side], 0);
}

/* A ticket counts only if it was there to see during its own phase. */
static uint64_t take_ticket(const struct ch3rma_gate *gate, _Atomic uint64_t *ticket)
{
    uint64_t phase = 0;
    do {
        phase = atomic_load(&gate->phase);
        atomic_store(ticket, phase + 1);
    } while (atomic_load(&gate->phase) != phase);
    return phase + 1;
}

bool ch3rma_gate_try(const struct ch3rma_gate *gate, struct ch3rma_gate_member *member,
                     enum ch3rma_gate_side side)
{
    uint64_t ticket = atomic_load(&member->tickets[side]);
    if (ticket == 0 && is_open_to(atomic_load(&gate->phase), side)) {
        enter(member, side);
        if (is_open_to(atomic_load(&gate->phase), side))
            return true;
        ch3rma_gate_leave(member, side);
    }
    if (ticket == 0)
        ticket = take_ticket(gate, &member->tickets[side]);
    if (!admits(atomic_load(&gate->phase), side, ticket))
        return false;
    enter(member, side);
    ch3rma_gate_withdraw(member, side);
    return true;
}

/* ---- The driver ---- */

static void obstruct(struct ch3rma_gate_report *report, int32_t rank)
{
    report->obstacle = report->clear ? rank : report->obstacle;
    report->clear = false;
}

static uint64_t count_changes(struct ch3rma_gate_node node, enum ch3rma_gate_side side,
                              struct ch3rma_gate_report *report)
{
    uint64_t changes = 0;
    for (uint32_t k = 0; k < node.count; k++) {
        const struct ch3rma_gate_member *member = &node.controls[k]->member;
        const uint64_t inside = atomic_load(&member->inside[side]);
        changes += inside / CHANGE;
        if (inside % CHANGE != 0)
            obstruct(report, member->rank);
    }
    return changes;
}

/* A rank may go from one lock to the next behind this pass. It enters the gate to do so, which the
 * counts of changes before and after it show. */
struct ch3rma_gate_report ch3rma_gate_survey(struct ch3rma_gate_node node)
{
    const uint64_t phase = atomic_load(&node.controls[0]->gate.phase);
    const enum ch3rma_gate_side side = ch3rma_gate_side_of(phase);
    struct ch3rma_gate_report report = {.obstacle = CH3RMA_NO_OBSTACLE, .clear = true};
    const uint64_t changes = count_changes(node, side, &report);
    for (uint32_t k = 0; k < node.count; k++) {
        const struct ch3rma_control *control = node.controls[k];
        const uint64_t ticket = atomic_load(&control->member.tickets[side]);
        const uint64_t state = side == CH3RMA_GATE_ALL ? 0 : atomic_load(&control->lock.state);
        if (state & CH3RMA_LOCK_EXCLUSIVE)
            obstruct(&report, ch3rma_lock_sole_holder(state));
        if (ticket != 0 && admits(phase, side, ticket))
            obstruct(&report, control->member.rank);
        else if (ticket != 0)
            report.blocked = true;
        report.hand_over_hand |= atomic_load(&control->member.hand_over_hand);
        report.wanted |= atomic_load(&control->member.tickets[1 - side]) != 0;
    }
    if (count_changes(node, side, &report) != changes)
        report.clear = false;
    return report;
}

/* 2, 4, 2, 8, 2, 4, 2, 16... milliseconds. A holder that waits for a blocked rank wants a short
 * period and a long epoch a long one, so each length gets an equal share of the time. */
static uint64_t period_of(uint64_t attempt)
{
    return 2 * CH3RMA_MILLISECOND << __builtin_ctzll(attempt | 1U << MOST_DOUBLINGS);
}

uint64_t ch3rma_gate_decide(struct ch3rma_gate *gate, struct ch3rma_gate_report report,
                            uint64_t now)
{
    const uint64_t phase = atomic_load(&gate->phase);
    struct ch3rma_gate_clock *clock = &gate->clock;
    if (!ch3rma_gate_is_closing(phase)) {
        if (!report.wanted || (!report.clear && now < clock->until))
            return phase;
        clock->until = now + period_of(++clock->attempts);
        return phase + 1;
    }
    if (report.clear) {
        *clock = (struct ch3rma_gate_clock){0};
        return phase + 1;
    }
    if (now < clock->until || (report.wanted && !report.blocked))
        return phase;
    clock->until = now + period_of(clock->attempts);
    clock->renewed = report.wanted && !clock->renewed;
    return clock->renewed ? phase + STATES : phase - 1 + STATES;
}

void ch3rma_gate_adopt(struct ch3rma_gate_node node, uint64_t phase)
{
    struct ch3rma_gate *gate = &node.controls[0]->gate;
    const bool was_open = is_open_to(atomic_exchange(&gate->phase, phase), CH3RMA_GATE_EXCLUSIVE);
    if (was_open != is_open_to(phase, CH3RMA_GATE_EXCLUSIVE))
        for (uint32_t k = 0; k < node.count; k++)
            atomic_fetch_xor(&node.controls[k]->lock.state, CH3RMA_LOCK_GATED);
    for (uint32_t k = 0; k < node.count && ch3rma_gate_side_of(phase) == CH3RMA_GATE_ALL; k++)
        if (atomic_load(&node.controls[k]->member.hand_over_hand))
            atomic_store(&node.controls[k]->member.hand_over_hand, false);
}

void ch3rma_gate_drive(struct ch3rma_gate_node node, uint64_t now)
{
    struct ch3rma_gate *gate = &node.controls[0]->gate;
    if (atomic_load(&gate->driven) || atomic_exchange(&gate->driven, true))
        return;
    /* Two steps at most, which is one change of sides: this rank may be the next to enter. */
    for (int step = 0; step < 2; step++) {
        const struct ch3rma_gate_report report = ch3rma_gate_survey(node);
        const uint64_t next = ch3rma_gate_decide(gate, report, now);
        atomic_store_explicit(&gate->obstacle, report.obstacle, memory_order_relaxed);
        atomic_store_explicit(&gate->hand_over_hand, report.hand_over_hand, memory_order_relaxed);
        if (next == atomic_load(&gate->phase))
            break;
        ch3rma_gate_adopt(node, next);
    }
    atomic_store_explicit(&gate->driven, false, memory_order_release);
}
