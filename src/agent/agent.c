#include "agent/agent.h"

#include "agent/apply.h"
#include "agent/grants.h"
#include "agent/sleeper.h"
#include "shm/arena.h"
#include "shm/ring.h"
#include "util/clock.h"
#include "util/pace.h"

enum {
    LINGER_POLLS = 1000,   /* about a microsecond */
    FRAMES_PER_VISIT = 64, /* then the host and the other rings get their turn */
};

/* How long a request may wait if the rank leaves MPI in the middle of a stream of them. */
static const uint64_t NAP = 200 * CH3RMA_MICROSECOND;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ch3rma_ring *rings;
static struct ch3rma_sleeper ring_thread;
static struct ch3rma_sleeper network_thread;
static _Atomic uint32_t application_polls;
static uint64_t network_arrivals; /* under the lock */

/* A default mutex, used rightly, has no way to fail. */
void ch3rma_agent_lock(void)
{
    (void)pthread_mutex_lock(&lock);
}

void ch3rma_agent_unlock(void)
{
    (void)pthread_mutex_unlock(&lock);
}

static int serve_ring(struct ch3rma_ring *ring)
{
    int frames = 0;
    if (!ch3rma_ring_begin_serving(ring))
        return frames;
    for (; frames < FRAMES_PER_VISIT && ch3rma_ring_has_frame(ring); frames++) {
        struct ch3rma_am frame;
        const bool inside = ch3rma_ring_front(ring, &frame);
        ch3rma_ring_answer(ring, inside ? ch3rma_apply(&frame) : CH3RMA_AM_MALFORMED);
    }
    ch3rma_ring_end_serving(ring);
    return frames;
}

static uint32_t rings_claimed(void)
{
    return atomic_load_explicit(&ch3rma_arena.porch->rings_claimed, memory_order_relaxed);
}

static bool any_ring_has_frame(void)
{
    const uint32_t claimed = rings_claimed();
    for (uint32_t k = 0; k < claimed; k++)
        if (ch3rma_ring_has_frame(&rings[k]))
            return true;
    return false;
}

/* With the lock held. */
static void serve_rings(bool linger)
{
    const uint32_t claimed = rings_claimed();
    const uint32_t patience = linger && !ch3rma_crowded() ? LINGER_POLLS : 0;
    uint32_t idle_polls = 0;
    int frames = 0;
    do {
        for (uint32_t k = 0; k < claimed; k++) {
            const int served = ch3rma_ring_has_frame(&rings[k]) ? serve_ring(&rings[k]) : 0;
            idle_polls = served > 0 ? 0 : idle_polls + 1;
            frames += served;
        }
    } while (frames > 0 && frames < FRAMES_PER_VISIT && idle_polls < patience);
}

static void run_ring_thread(const struct ch3rma_sleeper *self)
{
    struct ch3rma_porch *porch = ch3rma_arena.porch;
    for (;;) {
        const uint32_t rung = atomic_load(&porch->doorbell);
        if (ch3rma_sleeper_must_stop(self))
            return;
        /* One pass for each ring of the bell: the rank itself may be back, and serves faster. */
        ch3rma_agent_lock();
        serve_rings(true);
        ch3rma_agent_unlock();
        ch3rma_doorbell_wait(porch, rung);
    }
}

static void wake_ring_thread(void)
{
    ch3rma_doorbell_ring(ch3rma_arena.porch);
}

/* Returns when the lock waiters need another look, as ch3rma_grants_advance does. */
static uint64_t serve_network(void)
{
    if (ch3rma_net_serve())
        network_arrivals++;
    return ch3rma_grants_advance();
}

/* An armed queue wakes this thread for every frame, even one that the rank is about to serve
 * faster. So while frames come and the rank polls, the thread only naps. */
static void run_network_thread(const struct ch3rma_sleeper *self)
{
    uint32_t polls_seen = 0;
    uint64_t arrivals_seen = 0;
    while (!ch3rma_sleeper_must_stop(self)) {
        const uint32_t polls = atomic_load_explicit(&application_polls, memory_order_relaxed);
        uint64_t timeout = NAP;
        bool more = false;
        ch3rma_agent_lock();
        (void)serve_network();
        const bool rank_serves = polls != polls_seen && network_arrivals != arrivals_seen;
        arrivals_seen = network_arrivals;
        if (!rank_serves && ch3rma_net_arm() == CH3RMA_OK) {
            timeout = serve_network();
            more = network_arrivals != arrivals_seen;
        }
        ch3rma_agent_unlock();
        polls_seen = polls;
        if (!more)
            ch3rma_net_sleep(timeout);
    }
}

void ch3rma_agent_poll(bool linger)
{
    if (rings != NULL && any_ring_has_frame() && pthread_mutex_trylock(&lock) == 0) {
        serve_rings(linger);
        ch3rma_agent_unlock();
    }
    if (network_thread.running) {
        const uint32_t polls = atomic_load_explicit(&application_polls, memory_order_relaxed);
        atomic_store_explicit(&application_polls, polls + 1, memory_order_relaxed);
        if (pthread_mutex_trylock(&lock) == 0) {
            (void)serve_network();
            ch3rma_agent_unlock();
        }
    }
}

ch3rma_status ch3rma_agent_serve_rings(void)
{
    if (ring_thread.running)
        return CH3RMA_OK;
    const ch3rma_status status =
        rings == NULL ? ch3rma_ring_map_all(&ch3rma_arena, &rings) : CH3RMA_OK;
    if (status != CH3RMA_OK)
        return status;
    return ch3rma_sleeper_start(&ring_thread, "ch3rma-rings", run_ring_thread);
}

static void idle_for_network(void)
{
    ch3rma_agent_poll(false);
    ch3rma_yield();
}

ch3rma_status ch3rma_agent_serve_network(uint64_t fabric, struct ch3rma_net_address *self)
{
    static const struct ch3rma_net_hooks hooks = {.apply = ch3rma_apply, .idle = idle_for_network};
    ch3rma_status status = ch3rma_net_open(fabric, &hooks, self);
    if (status != CH3RMA_OK || network_thread.running)
        return status;
    status = ch3rma_sleeper_start(&network_thread, "ch3rma-network", run_network_thread);
    if (status != CH3RMA_OK)
        ch3rma_net_close();
    return status;
}

void ch3rma_agent_stop(void)
{
    if (ring_thread.running)
        ch3rma_sleeper_stop(&ring_thread, wake_ring_thread);
    if (network_thread.running) {
        ch3rma_sleeper_stop(&network_thread, ch3rma_net_interrupt);
        ch3rma_net_close();
    }
    if (rings != NULL)
        ch3rma_ring_unmap(rings, ch3rma_arena.porch->ring_capacity);
    rings = NULL;
}
