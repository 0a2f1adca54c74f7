/* All memory registration: a cache for local buffers, and exact, uncached remote keys. Any thread
 * may call it. */
#ifndef CH3RMA_DREG_DREG_H
#define CH3RMA_DREG_DREG_H

#include "util/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ch3rma_access {
    CH3RMA_ACCESS_SOURCE, /* the device only reads it */
    CH3RMA_ACCESS_LOCAL,  /* the device writes it too, for this process */
    CH3RMA_ACCESS_REMOTE, /* peers read and write it */
};

struct ch3rma_registration {
    void *handle;
    uint32_t local_key;
    uint32_t remote_key;
};

/* The device. Both calls return 0 or an errno value. */
struct ch3rma_registrar {
    int (*pin)(void *start, size_t bytes, enum ch3rma_access access,
               struct ch3rma_registration *made);
    int (*unpin)(const struct ch3rma_registration *registration);
};

struct ch3rma_dreg_counts {
    uint64_t hits, misses, evictions, invalidations, refusals;
    uint64_t registrations; /* live now */
    uint64_t pinned_bytes, peak_pinned_bytes, limit_bytes;
    bool watching;
};

struct ch3rma_pin;

/* CH3RMA_PIN_LIMIT, or its default. Needs no open cache. */
uint64_t ch3rma_dreg_limit(void);

ch3rma_status ch3rma_dreg_open(const struct ch3rma_registrar *registrar);
void ch3rma_dreg_close(void);

/* Pins a buffer for one transfer, from the cache if it can. NULL means: copy instead. */
struct ch3rma_pin *ch3rma_dreg_acquire(const void *start, size_t bytes, enum ch3rma_access access);

/* Pins exactly these bytes, outside the cache, until they are released. */
ch3rma_status ch3rma_dreg_pin_exact(void *start, size_t bytes, enum ch3rma_access access,
                                    struct ch3rma_pin **pin);

/* After the last completion that uses it. An exact pin's keys are dead on return. */
void ch3rma_dreg_release(struct ch3rma_pin *pin);

uint32_t ch3rma_pin_local_key(const struct ch3rma_pin *pin);
uint32_t ch3rma_pin_remote_key(const struct ch3rma_pin *pin);

/* All zero if the cache was never open. */
struct ch3rma_dreg_counts ch3rma_dreg_counts(void);

#endif
