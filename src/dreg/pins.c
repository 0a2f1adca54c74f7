#include "dreg/pins.h"

#include "dreg/cost.h"
#include "util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { UNPIN_ATTEMPTS = 3, LARGEST_RESERVE = 64 << 20 };

TAILQ_HEAD(pin_list, ch3rma_pin);

static struct {
    struct ch3rma_registrar registrar;
    struct ch3rma_dreg_counts *counts;
    struct pin_list busy;
    struct pin_list idle; /* all cached; the least recently used first */
    uint64_t idle_bytes;
} pins;

static void deregister(const struct ch3rma_pin *pin)
{
    int error = pins.registrar.unpin(&pin->registration);
    for (int attempt = 1; error != 0 && attempt < UNPIN_ATTEMPTS; attempt++)
        error = pins.registrar.unpin(&pin->registration);
    if (error != 0)
        ch3rma_say("the device keeps %zu bytes registered: %s", ch3rma_span_bytes(pin->pages),
                   strerror(error));
}

/* Of a pin that is in no list and no tree. */
static void destroy(struct ch3rma_pin *pin)
{
    const size_t bytes = ch3rma_span_bytes(pin->pages);
    const uint64_t began = ch3rma_now();
    deregister(pin);
    if (pin->pinning_nanoseconds != 0)
        ch3rma_cost_record(bytes, pin->pinning_nanoseconds + ch3rma_now() - began);
    pins.counts->registrations--;
    pins.counts->pinned_bytes -= bytes;
    free(pin);
}

static void leave_idle_list(struct ch3rma_pin *pin)
{
    TAILQ_REMOVE(&pins.idle, pin, link);
    pins.idle_bytes -= ch3rma_span_bytes(pin->pages);
}

void ch3rma_pin_hold(struct ch3rma_pin *pin)
{
    if (pin->users++ > 0)
        return;
    leave_idle_list(pin);
    TAILQ_INSERT_TAIL(&pins.busy, pin, link);
}

void ch3rma_pin_drop(struct ch3rma_pin *pin)
{
    if (--pin->users > 0)
        return;
    TAILQ_REMOVE(&pins.busy, pin, link);
    if (!pin->tree) {
        destroy(pin);
        return;
    }
    TAILQ_INSERT_TAIL(&pins.idle, pin, link);
    pins.idle_bytes += ch3rma_span_bytes(pin->pages);
}

void ch3rma_pin_retire(struct ch3rma_pin *pin)
{
    ch3rma_span_tree_remove(pin->tree, &pin->pages);
    pin->tree = NULL;
    if (pin->users > 0)
        return;
    leave_idle_list(pin);
    destroy(pin);
}

/* Frees at least this much if that much is idle; false if nothing is. */
static bool evict(uint64_t bytes)
{
    const uint64_t before = pins.idle_bytes;
    while (pins.idle_bytes > 0 && before - pins.idle_bytes < bytes) {
        ch3rma_pin_retire(TAILQ_FIRST(&pins.idle));
        pins.counts->evictions++;
    }
    return before > 0;
}

bool ch3rma_pins_fit(struct ch3rma_span pages, enum ch3rma_pin_need need)
{
    uint64_t limit = pins.counts->limit_bytes;
    if (need == CH3RMA_NEED_OPTIONAL)
        limit -= limit / 4 < LARGEST_RESERVE ? limit / 4 : LARGEST_RESERVE;
    const uint64_t busy_bytes = pins.counts->pinned_bytes - pins.idle_bytes;
    return busy_bytes <= limit && ch3rma_span_bytes(pages) <= limit - busy_bytes;
}

/* The kernel's limit is shared with the host, and a device has only so many keys. */
static bool eviction_may_help(int error)
{
    return error == ENOMEM || error == EAGAIN || error == ENOSPC;
}

static int register_evicting(void *start, size_t bytes, enum ch3rma_access access,
                             struct ch3rma_pin *pin)
{
    const uint64_t needed = ch3rma_span_bytes(pin->pages);
    const uint64_t room = pins.counts->limit_bytes - pins.counts->pinned_bytes;
    if (needed > room)
        (void)evict(needed - room);
    int error = pins.registrar.pin(start, bytes, access, &pin->registration);
    /* Doubling keeps a hopeless request from costing one attempt for each entry. */
    for (uint64_t share = needed; eviction_may_help(error) && evict(share); share *= 2)
        error = pins.registrar.pin(start, bytes, access, &pin->registration);
    return error;
}

int ch3rma_pin_create(void *start, size_t bytes, enum ch3rma_access access,
                      enum ch3rma_pin_need need, struct ch3rma_pin **pin)
{
    const struct ch3rma_span pages = ch3rma_span_of_pages(start, bytes);
    if (ch3rma_span_bytes(pages) == 0)
        return EINVAL;
    if (!ch3rma_pins_fit(pages, need))
        return EDQUOT;
    struct ch3rma_pin *made = malloc(sizeof *made);
    if (!made)
        return ENOMEM;
    *made = (struct ch3rma_pin){.pages = pages, .users = 1};
    const int error = register_evicting(start, bytes, access, made);
    if (error != 0) {
        free(made);
        return error;
    }
    TAILQ_INSERT_TAIL(&pins.busy, made, link);
    pins.counts->registrations++;
    pins.counts->pinned_bytes += ch3rma_span_bytes(pages);
    if (pins.counts->peak_pinned_bytes < pins.counts->pinned_bytes)
        pins.counts->peak_pinned_bytes = pins.counts->pinned_bytes;
    *pin = made;
    return 0;
}

void ch3rma_pins_open(const struct ch3rma_registrar *registrar, struct ch3rma_dreg_counts *counts)
{
    pins.registrar = *registrar;
    pins.counts = counts;
    TAILQ_INIT(&pins.busy);
    TAILQ_INIT(&pins.idle);
}

void ch3rma_pins_close(void)
{
    struct ch3rma_pin *next = NULL;
    for (struct ch3rma_pin *pin = TAILQ_FIRST(&pins.busy); pin; pin = next) {
        next = TAILQ_NEXT(pin, link);
        pin->users = 1;
        ch3rma_pin_drop(pin);
    }
    for (struct ch3rma_pin *pin = TAILQ_FIRST(&pins.idle); pin; pin = next) {
        next = TAILQ_NEXT(pin, link);
        ch3rma_pin_retire(pin);
    }
}
