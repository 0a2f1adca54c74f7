#include "agent/agent.h"

#include "agent/apply.h"
#include "agent/gate_tree.h"
#include "agent/lock_queue.h"
#include "dreg/dreg.h"
#include "shm/ring.h"
#include "util/clock.h"
#include "util/memcheck.h"
#include "util/numa.h"
#include "util/pace.h"
#include "util/thread.h"
#include "util/tsan.h"
#include "winlist/regions.h"

enum {
    LINGER_POLLS = 1000, /* about a microsecond */
    AMS_PER_VISIT = 64,  /* then the host and the other rings get their turn */
};

/* How long an AM may wait if the rank leaves MPI in the middle of a stream of them. */
static const uint64_t NAP = 200 * CH3RMA_MICROSECOND;

/* The application's threads set it up under the host lock, before they start the thread that reads
 * it. */
static struct {
    struct ch3rma_segment_header *header;
    struct ch3rma_ring *rings; /* NULL while they are not served */
    int ring_count;
    bool memcheck;
    struct ch3rma_thread ring_thread;
    struct ch3rma_thread network_thread;
    _Atomic uint32_t rank_polls; /* of the network, by the application's threads */
    uint64_t network_arrivals;   /* under the winlist lock */
} agent;

static enum ch3rma_am_status apply(const struct ch3rma_am *am)
{
    if (agent.memcheck)
        ch3rma_memcheck_received(am->commands, am->command_bytes);
    CH3RMA_ORDER_IN_AGENT();
    const enum ch3rma_am_status status = ch3rma_apply(am, agent.memcheck);
    CH3RMA_ORDER_IN_AGENT();
    return status;
}

/* ---- Rings ---- */

static uint32_t active_ring_count(void)
{
    return atomic_load_explicit(&agent.header->active_count, memory_order_relaxed);
}

/* NULL while its origin is still entering it. */
static struct ch3rma_ring *active_ring(uint32_t k)
{
    const int entry = atomic_load_explicit(&agent.header->active_rings[k], memory_order_relaxed);
    return entry != 0 ? &agent.rings[entry - 1] : NULL;
}

/* The kth active ring if it has an AM; otherwise NULL. */
static struct ch3rma_ring *ring_with_am(uint32_t k)
{
    struct ch3rma_ring *ring = active_ring(k);
    return ring != NULL && ch3rma_ring_has_am(ring) ? ring : NULL;
}

static int serve_ring(struct ch3rma_ring *ring)
{
    int served = 0;
    if (ring == NULL || !ch3rma_ring_begin_serving(ring))
        return served;
    for (; served < AMS_PER_VISIT && ch3rma_ring_has_am(ring); served++) {
        struct ch3rma_am am;
        ch3rma_ring_reply(ring, ch3rma_ring_front(ring, &am) ? apply(&am) : CH3RMA_AM_MALFORMED);
    }
    ch3rma_ring_end_serving(ring);
    return served;
}

/* Under the winlist lock. */
static void serve_rings(bool linger)
{
    const uint32_t count = active_ring_count();
    const uint32_t patience = linger && !ch3rma_crowded() ? LINGER_POLLS : 0;
    uint32_t idle_polls = 0;
    int total = 0;
    do {
        for (uint32_t k = 0; k < count; k++) {
            const int served = serve_ring(ring_with_am(k));
            idle_polls = served > 0 ? 0 : idle_polls + 1;
            total += served;
        }
    } while (total > 0 && total < AMS_PER_VISIT && idle_polls < patience);
}

bool ch3rma_agent_poll_rings(bool linger)
{
    const uint32_t count = agent.rings == NULL ? 0 : active_ring_count();
    uint32_t k = 0;
    while (k < count && ring_with_am(k) == NULL)
        k++;
    if (k == count || !ch3rma_winlist_trylock())
        return false;
    serve_rings(linger);
    ch3rma_winlist_unlock();
    return true;
}

bool ch3rma_agent_has_am_from(int32_t process)
{
    for (uint32_t k = agent.rings == NULL ? 0 : active_ring_count(); k-- > 0;) {
        const struct ch3rma_ring *ring = ring_with_am(k);
        if (ring != NULL && ring->origin_process == process)
            return true;
    }
    return false;
}

unsigned ch3rma_agent_ring_traffic(void)
{
    unsigned served = 0;
    for (uint32_t k = agent.rings == NULL ? 0 : active_ring_count(); k-- > 0;) {
        const struct ch3rma_ring *ring = active_ring(k);
        if (ring != NULL)
            served += atomic_load_explicit(&ring->served, memory_order_relaxed);
    }
    return served;
}

static void run_ring_thread(const struct ch3rma_thread *self)
{
    for (;;) {
        const uint32_t rung = atomic_load(&agent.header->doorbell);
        if (ch3rma_thread_must_stop(self))
            return;
        /* One pass for each ring of the bell: the rank itself may be back, and serves faster. */
        ch3rma_winlist_lock();
        serve_rings(true);
        ch3rma_winlist_unlock();
        ch3rma_doorbell_wait(agent.header, rung);
    }
}

static void wake_ring_thread(void)
{
    ch3rma_doorbell_ring(agent.header);
}

static void note_memcheck(void)
{
    if (!agent.ring_thread.running && !agent.network_thread.running)
        agent.memcheck = ch3rma_memcheck_is_active();
}

ch3rma_status ch3rma_agent_start_rings(const struct ch3rma_segment *own, int ring_count)
{
    if (agent.rings != NULL)
        return CH3RMA_OK;
    ch3rma_status status = ch3rma_ring_map(own, 0, ring_count, &agent.rings);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_numa_place(agent.rings, (size_t)ring_count * sizeof *agent.rings);
    agent.header = own->header;
    agent.ring_count = ring_count;
    note_memcheck();
    status = ch3rma_thread_start(&agent.ring_thread, "ch3rma-rings", run_ring_thread);
    if (status != CH3RMA_OK)
        ch3rma_agent_stop_rings();
    return status;
}

void ch3rma_agent_stop_rings(void)
{
    if (agent.ring_thread.running)
        ch3rma_thread_stop(&agent.ring_thread, wake_ring_thread);
    if (agent.rings != NULL)
        ch3rma_ring_unmap(agent.rings, agent.ring_count);
    agent.rings = NULL;
}

/* ---- The network ---- */

/* Under the winlist lock. Returns when the lock queue or a gate needs another look, or 0. */
static uint64_t serve_network(void)
{
    if (ch3rma_net_serve())
        agent.network_arrivals++;
    const uint64_t locks = ch3rma_lock_queue_advance();
    const uint64_t gates = ch3rma_gate_trees_advance();
    return locks == 0 || gates == 0 ? locks + gates : ch3rma_min(locks, gates);
}

bool ch3rma_agent_poll_network(void)
{
    if (!agent.network_thread.running)
        return false;
    const uint32_t polls = atomic_load_explicit(&agent.rank_polls, memory_order_relaxed);
    atomic_store_explicit(&agent.rank_polls, polls + 1, memory_order_relaxed);
    if (!ch3rma_winlist_trylock())
        return false;
    const uint64_t before = agent.network_arrivals;
    const bool served = serve_network() != 0 || agent.network_arrivals != before;
    ch3rma_winlist_unlock();
    ch3rma_regions_pin_requested();
    return served;
}

/* An armed CQ wakes this thread for every AM, even one that the rank is about to serve faster. So
 * while AMs come and the rank polls, the thread only naps. */
static void run_network_thread(const struct ch3rma_thread *self)
{
    uint32_t polls_seen = 0;
    uint64_t arrivals_seen = 0;
    while (!ch3rma_thread_must_stop(self)) {
        const uint32_t polls = atomic_load_explicit(&agent.rank_polls, memory_order_relaxed);
        uint64_t timeout = NAP;
        bool more = false;
        ch3rma_winlist_lock();
        (void)serve_network();
        const bool rank_serves = polls != polls_seen && agent.network_arrivals != arrivals_seen;
        arrivals_seen = agent.network_arrivals;
        if (!rank_serves && ch3rma_net_arm() == CH3RMA_OK) {
            timeout = serve_network();
            more = agent.network_arrivals != arrivals_seen;
        }
        ch3rma_winlist_unlock();
        ch3rma_regions_pin_requested();
        ch3rma_dreg_collect();
        polls_seen = polls;
        if (more)
            (void)ch3rma_net_maintain();
        else
            ch3rma_net_sleep(timeout);
    }
}

ch3rma_status ch3rma_agent_start_network(uint64_t fabric, struct ch3rma_net_address *self)
{
    note_memcheck();
    ch3rma_status status = ch3rma_net_open(fabric, apply, self);
    if (status != CH3RMA_OK || agent.network_thread.running)
        return status;
    ch3rma_net_on_datagram(ch3rma_gate_tree_receive);
    status = ch3rma_thread_start(&agent.network_thread, "ch3rma-network", run_network_thread);
    if (status == CH3RMA_OK)
        ch3rma_dreg_on_freed(ch3rma_net_interrupt);
    else
        ch3rma_net_close();
    return status;
}

void ch3rma_agent_stop_network(void)
{
    if (!agent.network_thread.running)
        return;
    ch3rma_dreg_on_freed(NULL);
    ch3rma_thread_stop(&agent.network_thread, ch3rma_net_interrupt);
    ch3rma_net_close();
}
