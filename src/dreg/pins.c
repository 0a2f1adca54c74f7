#include "dreg/pins.h"

#include "util/clock.h"
#include "util/wait.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { UNPIN_ATTEMPTS = 3, LARGEST_RESERVE = 64 << 20 };

/* ---- The lock, and deregistration outside it ---- */

void ch3rma_pins_lock(struct ch3rma_pins *pins)
{
    (void)pthread_mutex_lock(&pins->lock); /* a default mutex cannot fail */
}

void ch3rma_pins_unlock(struct ch3rma_pins *pins)
{
    ch3rma_pins_collect(pins);
    (void)pthread_mutex_unlock(&pins->lock);
}

static void deregister(const struct ch3rma_registrar *registrar, struct ch3rma_pin *pin)
{
    const uint64_t began = ch3rma_now();
    int error = registrar->unpin(&pin->registration);
    for (int attempt = 1; error != 0 && attempt < UNPIN_ATTEMPTS; attempt++)
        error = registrar->unpin(&pin->registration);
    if (error != 0)
        ch3rma_say("the device keeps %zu bytes registered: %s", ch3rma_span_bytes(pin->pages),
                   strerror(error));
    if (pin->nanoseconds != 0)
        pin->nanoseconds += ch3rma_now() - began;
}

/* It takes the whole list before it unlocks. If another thread could take a pin from the list,
 * ch3rma_dreg_release might return while that pin's keys still worked. */
void ch3rma_pins_collect(struct ch3rma_pins *pins)
{
    struct ch3rma_pin *next = TAILQ_FIRST(&pins->dead);
    TAILQ_INIT(&pins->dead);
    while (next) {
        struct ch3rma_pin *pin = next;
        const size_t bytes = ch3rma_span_bytes(pin->pages);
        next = TAILQ_NEXT(pin, link);
        (void)pthread_mutex_unlock(&pins->lock);
        deregister(&pins->registrar, pin);
        ch3rma_pins_lock(pins);
        if (pin->nanoseconds != 0)
            ch3rma_cost_record(&pins->costs, bytes, pin->nanoseconds);
        pins->counts.registrations--;
        pins->counts.pinned_bytes -= bytes;
        pins->dead_bytes -= bytes;
        free(pin);
    }
}

/* ---- Reference counts ---- */

static void mark_dead(struct ch3rma_pins *pins, struct ch3rma_pin *pin)
{
    TAILQ_INSERT_TAIL(&pins->dead, pin, link);
    pins->dead_bytes += ch3rma_span_bytes(pin->pages);
}

static void leave_idle_list(struct ch3rma_pins *pins, struct ch3rma_pin *pin)
{
    TAILQ_REMOVE(&pins->idle, pin, link);
    pins->idle_bytes -= ch3rma_span_bytes(pin->pages);
}

void ch3rma_pin_hold(struct ch3rma_pins *pins, struct ch3rma_pin *pin)
{
    if (pin->users++ > 0)
        return;
    leave_idle_list(pins, pin);
    TAILQ_INSERT_TAIL(&pins->busy, pin, link);
}

void ch3rma_pin_drop(struct ch3rma_pins *pins, struct ch3rma_pin *pin)
{
    if (--pin->users > 0)
        return;
    TAILQ_REMOVE(&pins->busy, pin, link);
    if (!pin->tree) {
        mark_dead(pins, pin);
        return;
    }
    TAILQ_INSERT_TAIL(&pins->idle, pin, link);
    pins->idle_bytes += ch3rma_span_bytes(pin->pages);
}

void ch3rma_pin_retire(struct ch3rma_pins *pins, struct ch3rma_pin *pin)
{
    ch3rma_span_tree_remove(pin->tree, &pin->pages);
    pin->tree = NULL;
    if (pin->users > 0)
        return;
    leave_idle_list(pins, pin);
    mark_dead(pins, pin);
}

/* ---- The limit, and registration ---- */

static uint64_t committed_bytes(const struct ch3rma_pins *pins)
{
    return pins->counts.pinned_bytes + pins->reserved_bytes;
}

bool ch3rma_pins_fit(const struct ch3rma_pins *pins, struct ch3rma_span pages,
                     enum ch3rma_pin_need need)
{
    uint64_t limit = pins->counts.limit_bytes;
    if (need == CH3RMA_NEED_OPTIONAL)
        limit -= limit / 4 < LARGEST_RESERVE ? limit / 4 : LARGEST_RESERVE;
    const uint64_t busy_bytes = committed_bytes(pins) - pins->idle_bytes - pins->dead_bytes;
    return busy_bytes <= limit && ch3rma_span_bytes(pages) <= limit - busy_bytes;
}

/* Evicts until this much is dead, and returns when some of it has been deregistered, by this thread
 * or another. Drops the lock meanwhile. False if nothing is idle or dead. */
static bool reclaim(struct ch3rma_pins *pins, uint64_t bytes)
{
    while (pins->idle_bytes > 0 && pins->dead_bytes < bytes) {
        ch3rma_pin_retire(pins, TAILQ_FIRST(&pins->idle));
        pins->counts.evictions++;
    }
    const uint64_t dead_bytes = pins->dead_bytes;
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_AGENT};
    ch3rma_pins_collect(pins);
    while (dead_bytes > 0 && pins->dead_bytes == dead_bytes) {
        ch3rma_pins_unlock(pins);
        ch3rma_wait_round(&wait);
        ch3rma_pins_lock(pins);
    }
    return dead_bytes > 0;
}

/* Other threads may take the room while the lock is dropped, so each pass checks the fit again. */
static bool reserve(struct ch3rma_pins *pins, struct ch3rma_span pages, enum ch3rma_pin_need need)
{
    const uint64_t needed = ch3rma_span_bytes(pages);
    ch3rma_pins_collect(pins);
    while (ch3rma_pins_fit(pins, pages, need)) {
        const uint64_t room = pins->counts.limit_bytes - committed_bytes(pins);
        if (needed <= room) {
            pins->reserved_bytes += needed;
            return true;
        }
        (void)reclaim(pins, needed - room);
    }
    return false;
}

/* The kernel's limit is shared with the host, and a device has only so many keys. */
static bool eviction_may_help(int error)
{
    return error == ENOMEM || error == EAGAIN || error == ENOSPC;
}

static int register_evicting(struct ch3rma_pins *pins, struct ch3rma_pin *pin, void *start,
                             size_t bytes, enum ch3rma_access access)
{
    /* Doubling keeps a hopeless request from costing one attempt for each entry. */
    for (uint64_t share = ch3rma_span_bytes(pin->pages);; share *= 2) {
        ch3rma_pins_unlock(pins);
        const int error = pins->registrar.pin(start, bytes, access, &pin->registration);
        ch3rma_pins_lock(pins);
        if (!eviction_may_help(error) || !reclaim(pins, share))
            return error;
    }
}

struct ch3rma_pin *ch3rma_pin_create(struct ch3rma_span pages)
{
    struct ch3rma_pin *pin = malloc(sizeof *pin);
    if (pin)
        *pin = (struct ch3rma_pin){.pages = pages, .users = 1};
    return pin;
}

int ch3rma_pin_register(struct ch3rma_pins *pins, struct ch3rma_pin *pin, void *start, size_t bytes,
                        enum ch3rma_access access, enum ch3rma_pin_need need)
{
    int error = EDQUOT;
    if (reserve(pins, pin->pages, need)) {
        error = register_evicting(pins, pin, start, bytes, access);
        pins->reserved_bytes -= ch3rma_span_bytes(pin->pages);
    }
    if (error != 0) {
        if (pin->tree)
            ch3rma_span_tree_remove(pin->tree, &pin->pages);
        free(pin);
        return error;
    }
    pin->registered = true;
    TAILQ_INSERT_TAIL(&pins->busy, pin, link);
    pins->counts.registrations++;
    pins->counts.pinned_bytes += ch3rma_span_bytes(pin->pages);
    if (pins->counts.peak_pinned_bytes < pins->counts.pinned_bytes)
        pins->counts.peak_pinned_bytes = pins->counts.pinned_bytes;
    return 0;
}

void ch3rma_pins_open(struct ch3rma_pins *pins, const struct ch3rma_registrar *registrar)
{
    pins->registrar = *registrar;
    pins->counts = (struct ch3rma_dreg_counts){.limit_bytes = ch3rma_dreg_limit() /
                                                              (1 + registrar->further_rails)};
    pins->costs = (struct ch3rma_costs){0};
    TAILQ_INIT(&pins->busy);
    TAILQ_INIT(&pins->idle);
    TAILQ_INIT(&pins->dead);
}

void ch3rma_pins_close(struct ch3rma_pins *pins)
{
    while (!TAILQ_EMPTY(&pins->busy))
        ch3rma_pin_drop(pins, TAILQ_FIRST(&pins->busy));
    while (!TAILQ_EMPTY(&pins->idle))
        ch3rma_pin_retire(pins, TAILQ_FIRST(&pins->idle));
}
