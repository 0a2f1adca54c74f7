/* Keeps endpoints moving, and deals with a peer that does not reply. */
#include "ep/endpoint.h"

#include "ep/cma.h"
#include "util/clock.h"
#include "winlist/winlist.h"

/* Hosts do not say when a rank leaves MPI: a silence this long is the sign. */
static const uint64_t SILENCE = 1000;
/* About what a wake costs the two ranks, so that a short absence is waited out. */
static const uint64_t FIRST_WAKE = 7 * CH3RMA_MICROSECOND;
static const uint64_t LONGEST_COPY = 8 * CH3RMA_MICROSECOND;
static const uint64_t NEXT_WAKE = 20 * CH3RMA_MICROSECOND;
static const uint64_t LIFE_CHECK = CH3RMA_SECOND;

/* The peer's flags come by its own connection. If only that one failed, in an outage that has
 * ended, the peer may have moved on, and nobody would tell us. */
static ch3rma_status probe_both_ways(struct ch3rma_ep *ep)
{
    ch3rma_status status = ch3rma_net_probe(ep->channel.connection);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_winlist_lock();
    status = ch3rma_net_probe_incoming(&ep->address);
    ch3rma_winlist_unlock();
    return status;
}

static ch3rma_status check_remote_life(struct ch3rma_ep *ep)
{
    if (ep->channel.connection == NULL) {
        const ch3rma_status status = ch3rma_ep_lock(ep);
        if (status != CH3RMA_OK)
            return status;
        ch3rma_ep_unlock(ep);
    }
    return ch3rma_channel_check(&ep->channel, probe_both_ways(ep));
}

ch3rma_status ch3rma_ep_check_life(struct ch3rma_ep *ep, uint64_t now)
{
    struct ch3rma_channel *channel = &ep->channel;
    if (channel->failed)
        return ch3rma_channel_health(channel);
    if (channel->connection != NULL && ch3rma_net_health(channel->connection) != CH3RMA_OK)
        return ch3rma_channel_fail(channel);
    if (now < ep->next_life_check)
        return CH3RMA_OK;
    ep->next_life_check = now + LIFE_CHECK;
    if (ep->remote)
        return check_remote_life(ep);
    if (ch3rma_segment_owner_lives(&ep->segment))
        return CH3RMA_OK;
    ch3rma_explain("its process has ended");
    return ch3rma_channel_fail(channel);
}

/* The neighbour is probably computing: applies its AM by CMA, or else wakes its agent thread. */
static void serve_or_wake(struct ch3rma_ep *ep, uint64_t now)
{
    const uint64_t silence = now - ep->silent_since;
    if (silence < ch3rma_max(SILENCE, ep->patience.limit) || now < ep->next_wake)
        return;
    if (atomic_load_explicit(&ep->ring->serving, memory_order_relaxed) != 0 ||
        (silence < LONGEST_COPY && ch3rma_ep_neighbour_is_sending(ep))) {
        ep->next_wake = now + SILENCE;
    } else if (!ch3rma_ep_apply_by_cma(ep) && silence >= FIRST_WAKE) {
        ch3rma_doorbell_ring(ep->segment.header);
        ep->next_wake = now + ch3rma_max(NEXT_WAKE, silence);
    }
}

static void watch_silence(struct ch3rma_ep *ep)
{
    const uint64_t now = ch3rma_now();
    if (ep->silent_since == 0 || ep->heard_through != ep->channel.completed) {
        ep->heard_through = ep->channel.completed;
        ep->silent_since = now;
        ep->next_wake = 0;
    }
    if (!ep->remote)
        serve_or_wake(ep, now);
    if (now - ep->silent_since > LIFE_CHECK)
        (void)ch3rma_ep_check_life(ep, now); /* whoever waits finds the channel failed */
}

/* Reopening a connection needs its target, and progress must not wait for one that is stopped. */
static bool may_push(struct ch3rma_ep *ep)
{
    const struct ch3rma_channel *channel = &ep->channel;
    return !ep->locked && !channel->failed &&
           (!ep->remote || channel->open == NULL || ch3rma_net_reopen(channel->connection));
}

void ch3rma_ep_table_progress(struct ch3rma_ep_table *table, bool timed)
{
    (void)ch3rma_net_poll();
    /* A push may wait, and the list may change meanwhile. An endpoint that has left it still leads
     * to others, so at worst some are visited a round later. */
    for (struct ch3rma_ep *ep = table->active; ep != NULL; ep = ep->next_active) {
        if (may_push(ep)) {
            ep->locked = true;
            (void)ch3rma_ep_push(ep); /* whoever waits finds the channel failed */
            ep->locked = false;
        }
        ch3rma_am_collect(&ep->channel);
        if (timed && ep->channel.completed != ep->channel.posted)
            watch_silence(ep);
    }
    for (struct ch3rma_ep **link = &table->active; *link != NULL;) {
        struct ch3rma_ep *ep = *link;
        ep->active = ep->locked || ch3rma_channel_is_busy(&ep->channel);
        if (ep->active)
            link = &ep->next_active;
        else
            *link = ep->next_active;
    }
}
