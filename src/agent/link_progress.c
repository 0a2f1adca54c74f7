/* Takes the verdicts on a link's frames, and deals with a peer that gives none. */
#include "agent/link.h"

#include "agent/agent.h"
#include "agent/stand_in.h"
#include "util/clock.h"
#include "util/pace.h"

enum { DRAIN_POLLS = 200 }; /* a little more than one exchange between distant cores */

/* Hosts do not say when a rank leaves MPI: a silence this long is the sign. */
static const uint64_t SILENCE = 1000;
static const uint64_t FIRST_WAKE = 2 * CH3RMA_MICROSECOND;
static const uint64_t NEXT_WAKE = 20 * CH3RMA_MICROSECOND;
static const uint64_t LIFE_CHECK = CH3RMA_SECOND;

struct ch3rma_link *ch3rma_unflushed_links;
static struct ch3rma_link *busy_links;

void ch3rma_link_enlist(struct ch3rma_link *link, bool for_flush)
{
    if (!link->busy) {
        link->busy = true;
        link->next_busy = busy_links;
        busy_links = link;
    }
    if (for_flush && !link->unflushed) {
        link->unflushed = true;
        link->next_unflushed = ch3rma_unflushed_links;
        ch3rma_unflushed_links = link;
    }
}

void ch3rma_links_forget_work(void)
{
    busy_links = NULL;
    ch3rma_unflushed_links = NULL;
}

void ch3rma_links_flushed(const struct ch3rma_ticket *tickets, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (tickets[k].work == tickets[k].link->work)
            tickets[k].link->unflushed = false;
    for (struct ch3rma_link **place = &ch3rma_unflushed_links; *place != NULL;) {
        if ((*place)->unflushed)
            place = &(*place)->next_unflushed;
        else
            *place = (*place)->next_unflushed;
    }
}

ch3rma_status ch3rma_link_mark(struct ch3rma_link *link, enum ch3rma_level level,
                               struct ch3rma_ticket *ticket)
{
    *ticket = (struct ch3rma_ticket){.link = link, .work = link->work};
    if (link->broken)
        return ch3rma_link_health(link);
    /* What only carries data is complete here already, and may wait for company. */
    if (link->open != NULL && (level != CH3RMA_LEVEL_LOCAL || link->open->frame.reply_bytes != 0)) {
        const ch3rma_status status = ch3rma_link_publish(link);
        if (status != CH3RMA_OK)
            return status;
    }
    ticket->frames = level == CH3RMA_LEVEL_LOCAL ? link->fetching_until : link->published;
    if (link->connection == NULL)
        return CH3RMA_OK;
    const enum ch3rma_completion completion =
        level == CH3RMA_LEVEL_VISIBLE ? CH3RMA_COMPLETE_REMOTE : CH3RMA_COMPLETE_LOCAL;
    return ch3rma_link_checked(link,
                               ch3rma_net_mark(link->connection, completion, &ticket->transfers));
}

static void note_fault(const struct ch3rma_addressee *to, const struct ch3rma_decoded *decoded)
{
    /* A request that was skipped only repeats the failure of its check. */
    if (to->fault->pending || (decoded->request.flags & CH3RMA_REQUEST_IF_CHECKED))
        return;
    *to->fault = (struct ch3rma_fault){.pending = true,
                                       .rank = to->rank,
                                       .address = decoded->request.address,
                                       .bytes = decoded->request.length * decoded->blocks.count};
}

/* The frame itself says how its reply divides. */
static void deliver(struct ch3rma_link *link, const struct ch3rma_outgoing *outgoing,
                    enum ch3rma_am_status verdict)
{
    const struct ch3rma_am *frame = &outgoing->frame;
    if (verdict == CH3RMA_AM_DONE &&
        ch3rma_sinks_take_reply(&link->sinks, frame->reply, frame->reply_bytes))
        return;
    const bool refused = verdict == CH3RMA_AM_REFUSED;
    const char *end = frame->commands + frame->command_bytes;
    const char *reply = frame->reply;
    struct ch3rma_decoded decoded;
    ch3rma_prefetch(reply, frame->reply_bytes);
    for (char *at = frame->commands + sizeof outgoing->to.header; ch3rma_decode(at, end, &decoded);
         at = decoded.next) {
        const bool failed = (decoded.request.flags & CH3RMA_REQUEST_FAILED) != 0;
        if (failed)
            note_fault(&outgoing->to, &decoded);
        if (decoded.fetched_bytes != 0)
            ch3rma_sinks_fill(&link->sinks, failed || refused ? NULL : reply,
                              decoded.fetched_bytes);
        reply += ch3rma_padded(decoded.fetched_bytes);
    }
}

static bool retire_oldest(struct ch3rma_link *link)
{
    const struct ch3rma_outgoing *outgoing = &link->outgoing[link->retired % CH3RMA_RING_SLOTS];
    const enum ch3rma_am_status verdict = link->remote
                                            ? ch3rma_net_am_status(outgoing->buffer)
                                            : ch3rma_ring_verdict(link->ring, link->retired);
    if (verdict == CH3RMA_AM_PENDING)
        return false;
    if (verdict < CH3RMA_AM_MALFORMED &&
        (outgoing->frame.reply_bytes != 0 || verdict == CH3RMA_AM_FAULT))
        deliver(link, outgoing, verdict);
    if (outgoing->verdict != NULL)
        *outgoing->verdict = verdict;
    if (link->remote)
        ch3rma_net_am_put(outgoing->buffer);
    link->retired++;
    link->silent_since = 0;
    if (verdict >= CH3RMA_AM_MALFORMED) {
        ch3rma_explain("its agent could not apply a request");
        (void)ch3rma_link_break(link);
    }
    return true;
}

/* The peer's flags come by its own connection. If only that one failed, in an outage that has
 * ended, the peer may have moved on, and nobody would tell us. */
static ch3rma_status probe_both_ways(struct ch3rma_link *link)
{
    ch3rma_status status = ch3rma_net_probe(link->connection);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_agent_lock();
    status = ch3rma_net_probe_incoming(&link->address);
    ch3rma_agent_unlock();
    return status;
}

ch3rma_status ch3rma_link_check_life(struct ch3rma_link *link, uint64_t now)
{
    if (link->broken)
        return ch3rma_link_health(link);
    if (link->connection != NULL && ch3rma_net_health(link->connection) != CH3RMA_OK)
        return ch3rma_link_break(link);
    if (now < link->next_life_check)
        return CH3RMA_OK;
    link->next_life_check = now + LIFE_CHECK;
    if (link->remote) {
        const ch3rma_status status = ch3rma_link_prepare(link);
        return status != CH3RMA_OK ? status : ch3rma_link_checked(link, probe_both_ways(link));
    }
    if (ch3rma_segment_owner_lives(&link->segment))
        return CH3RMA_OK;
    ch3rma_explain("its process has ended");
    return ch3rma_link_break(link);
}

static void nudge_neighbour(struct ch3rma_link *link, uint64_t now)
{
    const uint64_t silence = now - link->silent_since;
    if (silence < SILENCE || now < link->next_nudge)
        return;
    if (atomic_load_explicit(&link->ring->serving, memory_order_relaxed) != 0) {
        link->next_nudge = now + SILENCE;
    } else if (!ch3rma_stand_in(link) && silence >= FIRST_WAKE) {
        ch3rma_doorbell_ring(link->segment.porch);
        link->next_nudge = now + ch3rma_max(NEXT_WAKE, silence);
    }
}

void ch3rma_link_collect(struct ch3rma_link *link, bool timed)
{
    while (link->retired != link->published && retire_oldest(link))
        continue;
    if (!timed || link->retired == link->published)
        return;
    const uint64_t now = ch3rma_now();
    if (link->silent_since == 0) {
        link->silent_since = now;
        link->next_nudge = 0;
    }
    if (!link->remote)
        nudge_neighbour(link, now);
    if (now - link->silent_since > LIFE_CHECK)
        (void)ch3rma_link_check_life(link, now); /* whoever waits finds the link broken */
}

bool ch3rma_link_drain_soon(struct ch3rma_link *link)
{
    if (ch3rma_link_publish(link) != CH3RMA_OK || link->broken)
        return false;
    int polls = ch3rma_crowded() || link->spun_for == link->published ? 0 : DRAIN_POLLS;
    while (link->retired != link->published) {
        if (ch3rma_ring_verdict(link->ring, link->retired) != CH3RMA_AM_PENDING) {
            (void)retire_oldest(link);
        } else if (polls-- > 0) {
            ch3rma_agent_poll(false);
        } else {
            link->spun_for = link->published;
            return false;
        }
    }
    return !link->broken;
}

void ch3rma_links_progress(bool timed)
{
    (void)ch3rma_net_poll();
    for (struct ch3rma_link **place = &busy_links; *place != NULL;) {
        struct ch3rma_link *link = *place;
        /* A failure breaks the link, which whoever waits on it finds. */
        (void)ch3rma_link_publish(link);
        if (link->connection != NULL && !link->broken)
            (void)ch3rma_link_checked(link, ch3rma_net_ring_doorbell(link->connection));
        ch3rma_link_collect(link, timed);
        link->busy = ch3rma_link_has_frames(link);
        if (link->busy)
            place = &link->next_busy;
        else
            *place = link->next_busy;
    }
}
