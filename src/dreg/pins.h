/* Every live registration: its reference count, its place in the LRU order, and the limit on them
 * all. Call everything here but ch3rma_pins_lock with the lock held.
 *
 * Registering or deregistering can take milliseconds, and the agent needs this lock. So the
 * registrar is called only with the lock dropped: a pin that ends is first moved to the `dead`
 * list, and whoever put it there deregisters it on unlocking. */
#ifndef CH3RMA_DREG_PINS_H
#define CH3RMA_DREG_PINS_H

#include "dreg/cost.h"
#include "dreg/dreg.h"
#include "dreg/span.h"
#include "dreg/watcher.h"

#include <pthread.h>
#include <sys/queue.h>

enum ch3rma_pin_need {
    CH3RMA_NEED_VITAL,    /* may use all of the limit */
    CH3RMA_NEED_OPTIONAL, /* leaves a reserve for vital ones */
};

struct ch3rma_pin {
    struct ch3rma_span pages;      /* first, so that a member of a tree can be cast to its pin */
    struct ch3rma_span_tree *tree; /* where it is cached; without one it ends with its last use */
    size_t users;
    bool registered; /* until then only its creator may use it, although it may be in a tree */
    TAILQ_ENTRY(ch3rma_pin) link;
    struct ch3rma_registration registration;
    uint64_t nanoseconds; /* spent in the registrar; 0 unless it is timed against copying */
    struct ch3rma_vma_boundaries boundaries;

    /* Of an exact pin, which transfers may borrow while it is in either tree of dreg.c. */
    struct ch3rma_span bytes;
    bool is_watched, is_trusted;
    size_t trusts;
};

TAILQ_HEAD(ch3rma_pin_list, ch3rma_pin);

struct ch3rma_pins {
    pthread_mutex_t lock;              /* guards all below but the registrar */
    struct ch3rma_registrar registrar; /* constant while open */
    struct ch3rma_dreg_counts counts;
    struct ch3rma_costs costs;
    struct ch3rma_pin_list busy;
    struct ch3rma_pin_list idle;     /* all cached; the least recently used first */
    struct ch3rma_pin_list dead;     /* empty whenever the lock is free */
    uint64_t idle_bytes, dead_bytes; /* parts of counts.pinned_bytes */
    uint64_t reserved_bytes;         /* for registrations in progress; not yet a part of it */
};

void ch3rma_pins_lock(struct ch3rma_pins *pins);
void ch3rma_pins_unlock(struct ch3rma_pins *pins);

/* Deregisters the dead pins. If there are any, it drops the lock meanwhile. */
void ch3rma_pins_collect(struct ch3rma_pins *pins);

void ch3rma_pins_open(struct ch3rma_pins *pins, const struct ch3rma_registrar *registrar);
void ch3rma_pins_close(struct ch3rma_pins *pins);

/* Whether the limit has room, once every idle or dead pin is gone. */
bool ch3rma_pins_fit(const struct ch3rma_pins *pins, struct ch3rma_span pages,
                     enum ch3rma_pin_need need);

/* An unregistered pin with one user; NULL if there is no memory. */
struct ch3rma_pin *ch3rma_pin_create(struct ch3rma_span pages);

/* Registers these bytes of the pin's pages, evicting idle pins as the limit or the device requires.
 * Drops the lock meanwhile. Returns 0, EDQUOT if the limit has no room, or another errno value. A
 * failure frees the pin. */
int ch3rma_pin_register(struct ch3rma_pins *pins, struct ch3rma_pin *pin, void *start, size_t bytes,
                        enum ch3rma_access access, enum ch3rma_pin_need need);

void ch3rma_pin_hold(struct ch3rma_pins *pins, struct ch3rma_pin *pin);
void ch3rma_pin_drop(struct ch3rma_pins *pins, struct ch3rma_pin *pin);

/* Takes a pin out of its tree. It dies now if it is idle, and otherwise with its last use. */
void ch3rma_pin_retire(struct ch3rma_pins *pins, struct ch3rma_pin *pin);

#endif
