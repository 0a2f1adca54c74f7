#include "agent/gate_tree.h"

#include "util/clock.h"

#include <stdlib.h>

enum { FROM_THIS_NODE = -1, LOOK_FRACTION = 8, REPEAT_FRACTION = 2 };

/* It looks and repeats after those fractions of the time since the last change, within bounds. */
static const uint64_t SOONEST_LOOK = 20 * CH3RMA_MICROSECOND;
static const uint64_t LATEST_LOOK = 10 * CH3RMA_MILLISECOND;
static const uint64_t SOONEST_REPEAT = 2 * CH3RMA_MILLISECOND;
static const uint64_t LATEST_REPEAT = 100 * CH3RMA_MILLISECOND;
static const uint64_t SILENCE = 500 * CH3RMA_MILLISECOND;

struct state {
    uint64_t phase;
    struct ch3rma_gate_report
        report; /* up: on the sender's subtree; down: what holds the root up */
};

union datagram {
    struct {
        uint64_t secret, serial;
        uint32_t window;
        int32_t sender;
        struct state state;
        bool wants_answer;
    };
    char bytes[CH3RMA_NET_DATAGRAM_BYTES];
};

_Static_assert(sizeof(union datagram) == CH3RMA_NET_DATAGRAM_BYTES, "it must fit");

struct link {
    struct ch3rma_gate_peer peer;
    struct state heard, told;
    uint64_t heard_at;
    bool owes_answer;
};

struct ch3rma_gate_tree {
    LIST_ENTRY(ch3rma_gate_tree) entry;
    const struct ch3rma_exposure *exposure;
    struct link links[CH3RMA_TREE_LINKS];
    uint64_t cleared; /* the last closing phase in which this node was seen clear */
    bool active;
    uint64_t active_since, changed_at, look_at, repeat_at;
};

static LIST_HEAD(, ch3rma_gate_tree) active_trees;

static struct ch3rma_gate *gate_of(const struct ch3rma_gate_tree *tree)
{
    return &tree->exposure->control->gate;
}

static uint64_t fraction(uint64_t time, uint64_t part, uint64_t least, uint64_t most)
{
    return ch3rma_min(ch3rma_max(time / part, least), most);
}

static void send_to(const struct ch3rma_exposure *exposure, const struct ch3rma_gate_peer *peer,
                    int32_t sender, struct state state, bool wants_answer)
{
    union datagram datagram = {.bytes = {0}};
    datagram.secret = exposure->secret;
    datagram.serial = exposure->serial;
    datagram.window = peer->number;
    datagram.sender = sender;
    datagram.state = state;
    datagram.wants_answer = wants_answer;
    ch3rma_net_send_datagram(&peer->address, &datagram);
}

/* ---- One step ---- */

static int32_t obstacle_behind(const struct ch3rma_gate_tree *tree, const struct link *link,
                               uint64_t now)
{
    const bool silent =
        tree->active && now - ch3rma_max(link->heard_at, tree->active_since) > SILENCE;
    return silent ? ~link->peer.rank : link->heard.report.obstacle;
}

/* On this node and those below it. `lagging` says that a child has not heard of this phase. */
static struct state survey_subtree(struct ch3rma_gate_tree *tree, uint64_t now, bool *lagging)
{
    struct state state = {gate_of(tree)->phase, ch3rma_gate_survey(tree->exposure->node)};
    struct ch3rma_gate_report *report = &state.report;
    if (ch3rma_gate_is_closing(state.phase)) {
        report->clear |= tree->cleared == state.phase;
        tree->cleared = report->clear ? state.phase : 0;
    }
    *lagging = false;
    for (int k = CH3RMA_TREE_PARENT + 1; k < CH3RMA_TREE_LINKS; k++) {
        const struct link *child = &tree->links[k];
        const bool current = child->heard.phase == state.phase;
        if (child->peer.rank < 0)
            continue;
        *lagging |= !current;
        report->blocked |= current && child->heard.report.blocked;
        report->hand_over_hand |= current && child->heard.report.hand_over_hand;
        report->wanted |= child->heard.report.wanted && ch3rma_gate_side_of(child->heard.phase) ==
                                                            ch3rma_gate_side_of(state.phase);
        if (report->clear && !(current && child->heard.report.clear)) {
            report->clear = false;
            report->obstacle = obstacle_behind(tree, child, now);
        }
    }
    return state;
}

static void set_active(struct ch3rma_gate_tree *tree, bool active, uint64_t now)
{
    if (active == tree->active)
        return;
    tree->active = active;
    atomic_store(&gate_of(tree)->driven, active);
    if (active) {
        tree->active_since = tree->changed_at = now;
        LIST_INSERT_HEAD(&active_trees, tree, entry);
    } else {
        LIST_REMOVE(tree, entry);
    }
}

static bool is_news(const struct link *link, struct state state, bool up)
{
    const struct ch3rma_gate_report *told = &link->told.report;
    return link->told.phase != state.phase ||
           (up && (told->clear != state.report.clear || told->wanted != state.report.wanted ||
                   told->blocked != state.report.blocked));
}

static void tell_links(struct ch3rma_gate_tree *tree, struct state state, uint64_t now)
{
    const bool repeats = tree->active && now >= tree->repeat_at && now > tree->changed_at;
    for (int k = 0; k < CH3RMA_TREE_LINKS; k++) {
        struct link *link = &tree->links[k];
        const bool up = k == CH3RMA_TREE_PARENT;
        if (!up) {
            state.report.obstacle = gate_of(tree)->obstacle;
            state.report.hand_over_hand = gate_of(tree)->hand_over_hand;
        }
        if (link->peer.rank >= 0 &&
            (repeats || is_news(link, state, up) || (link->owes_answer && !tree->active))) {
            send_to(tree->exposure, &link->peer, tree->exposure->control->member.rank, state,
                    tree->active);
            link->told = state;
        }
        link->owes_answer = false;
    }
    if (repeats || now == tree->changed_at)
        tree->repeat_at =
            now + fraction(now - tree->changed_at, REPEAT_FRACTION, SOONEST_REPEAT, LATEST_REPEAT);
}

static void adopt(struct ch3rma_gate_tree *tree, uint64_t phase, uint64_t now)
{
    ch3rma_gate_adopt(tree->exposure->node, phase);
    tree->changed_at = now;
}

static void step(struct ch3rma_gate_tree *tree, uint64_t now)
{
    const struct link *parent = &tree->links[CH3RMA_TREE_PARENT];
    bool lagging = false;
    struct state state = survey_subtree(tree, now, &lagging);
    const uint64_t next = parent->peer.rank < 0
                              ? ch3rma_gate_decide(gate_of(tree), state.report, now)
                              : parent->heard.phase;
    if (next != state.phase) {
        adopt(tree, next, now);
        state = survey_subtree(tree, now, &lagging);
    }
    const bool is_contested = state.report.wanted || ch3rma_gate_is_closing(state.phase);
    set_active(tree, lagging || is_contested, now);
    if (parent->peer.rank >= 0)
        gate_of(tree)->obstacle = obstacle_behind(tree, parent, now);
    else
        gate_of(tree)->obstacle = is_contested ? state.report.obstacle : CH3RMA_NO_OBSTACLE;
    gate_of(tree)->hand_over_hand =
        (parent->peer.rank >= 0 ? parent->heard : state).report.hand_over_hand;
    tell_links(tree, state, now);
    tree->look_at =
        now + fraction(now - tree->changed_at, LOOK_FRACTION, SOONEST_LOOK, LATEST_LOOK);
}

/* ---- What starts a step ---- */

void ch3rma_gate_tree_wake(const struct ch3rma_exposure *exposure,
                           const struct ch3rma_gate_peer *first_rank)
{
    send_to(exposure, first_rank, FROM_THIS_NODE, (struct state){0}, false);
}

/* Datagrams may overtake each other, and may outlive their window. */
void ch3rma_gate_tree_receive(const void *bytes)
{
    union datagram datagram;
    memcpy(&datagram, bytes, sizeof datagram);
    const struct ch3rma_exposure *exposure = ch3rma_winlist_find(datagram.window);
    if (exposure == NULL || exposure->tree == NULL || exposure->secret != datagram.secret ||
        exposure->serial != datagram.serial)
        return;
    const uint64_t now = ch3rma_now();
    for (int k = 0; k < CH3RMA_TREE_LINKS && datagram.sender != FROM_THIS_NODE; k++) {
        struct link *link = &exposure->tree->links[k];
        if (link->peer.rank != datagram.sender || datagram.state.phase < link->heard.phase)
            continue;
        link->heard = datagram.state;
        link->heard_at = now;
        link->owes_answer = datagram.wants_answer;
    }
    step(exposure->tree, now);
}

uint64_t ch3rma_gate_trees_advance(void)
{
    if (LIST_EMPTY(&active_trees))
        return 0;
    const uint64_t now = ch3rma_now();
    uint64_t soonest = UINT64_MAX;
    for (struct ch3rma_gate_tree *tree = LIST_FIRST(&active_trees), *next; tree; tree = next) {
        next = LIST_NEXT(tree, entry);
        if (now >= tree->look_at)
            step(tree, now);
        if (tree->active)
            soonest = ch3rma_min(soonest, tree->look_at);
    }
    return soonest == UINT64_MAX ? 0 : soonest - now;
}

/* ---- Life cycle ---- */

bool ch3rma_gate_tree_open(struct ch3rma_exposure *exposure,
                           const struct ch3rma_gate_peer links[CH3RMA_TREE_LINKS])
{
    struct ch3rma_gate_tree *tree = calloc(1, sizeof *tree);
    if (tree == NULL)
        return false;
    tree->exposure = exposure;
    for (int k = 0; k < CH3RMA_TREE_LINKS; k++) {
        tree->links[k].peer = links[k];
        tree->links[k].heard.report.obstacle = CH3RMA_NO_OBSTACLE;
    }
    exposure->tree = tree;
    return true;
}

void ch3rma_gate_tree_close(struct ch3rma_exposure *exposure)
{
    if (exposure->tree != NULL && exposure->tree->active)
        LIST_REMOVE(exposure->tree, entry);
    free(exposure->tree);
    exposure->tree = NULL;
}
