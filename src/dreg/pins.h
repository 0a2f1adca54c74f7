/* Every live registration: who uses it, which goes first, and the limit on them all. Call with the
 * cache's lock held. */
#ifndef CH3RMA_DREG_PINS_H
#define CH3RMA_DREG_PINS_H

#include "dreg/dreg.h"
#include "dreg/span.h"
#include "dreg/watcher.h"

#include <sys/queue.h>

enum ch3rma_pin_need {
    CH3RMA_NEED_VITAL,    /* may use all of the limit */
    CH3RMA_NEED_OPTIONAL, /* leaves a reserve for vital ones */
};

struct ch3rma_pin {
    struct ch3rma_span pages;      /* first, so that a member of a tree is its pin */
    struct ch3rma_span_tree *tree; /* where it is cached; without one it ends with its last use */
    size_t users;
    TAILQ_ENTRY(ch3rma_pin) link;
    struct ch3rma_registration registration;
    uint64_t pinning_nanoseconds; /* 0 unless it is timed against copying */
    struct ch3rma_seams seams;
};

void ch3rma_pins_open(const struct ch3rma_registrar *registrar, struct ch3rma_dreg_counts *counts);
void ch3rma_pins_close(void);

/* Whether the limit has room, once everything idle is evicted. */
bool ch3rma_pins_fit(struct ch3rma_span pages, enum ch3rma_pin_need need);

/* A pin with one user, evicting idle ones as the limit or the device requires. Returns 0, EDQUOT
 * if the limit has no room, or another errno value. */
int ch3rma_pin_create(void *start, size_t bytes, enum ch3rma_access access,
                      enum ch3rma_pin_need need, struct ch3rma_pin **pin);

void ch3rma_pin_hold(struct ch3rma_pin *pin);
void ch3rma_pin_drop(struct ch3rma_pin *pin);

/* Takes a pin out of its tree. It ends now if it is idle, and otherwise with its last use. */
void ch3rma_pin_retire(struct ch3rma_pin *pin);

#endif
