/* All memory registration: a cache for local buffers, and exact, uncached remote keys. Any thread
 * may call it. Its one lock is never held while the device registers or deregisters. */
#ifndef CH3RMA_DREG_DREG_H
#define CH3RMA_DREG_DREG_H

#include "util/rail_keys.h"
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
    void *rail_handles[CH3RMA_FURTHER_RAILS]; /* NULL where it is not registered */
    struct ch3rma_rail_keys rail_keys;
};

/* The device. Both calls return 0 or an errno value, and several threads may be in them at once. */
struct ch3rma_registrar {
    int (*pin)(void *start, size_t bytes, enum ch3rma_access access,
               struct ch3rma_registration *made);
    int (*unpin)(const struct ch3rma_registration *registration);
    /* The kernel counts pages once for each rail, so the rails divide the limit among them. */
    uint32_t further_rails;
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

/* Whether the kernel lets this process watch its memory, and if not, why. Needs no open cache and
 * ignores CH3RMA_USERFAULTFD. */
ch3rma_status ch3rma_dreg_probe_watcher(void);

/* Goes on without a cache where memory cannot be watched. Closing releases every pin, and must not
 * overlap another call. */
ch3rma_status ch3rma_dreg_open(const struct ch3rma_registrar *registrar);
void ch3rma_dreg_close(void);

/* Pins a buffer for one transfer, from the cache if it can. NULL means: copy instead. */
struct ch3rma_pin *ch3rma_dreg_acquire(const void *start, size_t bytes, enum ch3rma_access access);

/* Pins exactly these bytes, outside the cache, until they are released. For memory that the engine
 * cannot do without: it may use all of the limit, and of this rank's share of the memory left. */
ch3rma_status ch3rma_dreg_pin_exact(void *start, size_t bytes, enum ch3rma_access access,
                                    struct ch3rma_pin **pin);

/* The same with remote access, for memory that the agent can serve instead. Like a transfer's
 * buffer, it leaves part of the limit for connections and control blocks still to come. */
ch3rma_status ch3rma_dreg_pin_window(void *start, size_t bytes, struct ch3rma_pin **pin);

/* A transfer borrows a window's pin for a buffer inside it, if those pages are watched. A program
 * may free memory that it never detached, or whose window it never freed. So otherwise the pin is
 * lent only between these calls, by which the caller promises that the memory is the window's.
 * They nest, and take NULL. */
void ch3rma_dreg_trust(struct ch3rma_pin *pin);
void ch3rma_dreg_distrust(struct ch3rma_pin *pin);

/* Its keys are dead on return, or else with the last transfer that has borrowed it. Takes NULL. */
void ch3rma_dreg_unpin_window(struct ch3rma_pin *pin);

/* One more use of an acquired pin, which needs its own release. */
void ch3rma_dreg_hold(struct ch3rma_pin *pin);

/* For any other pin, after the last completion that uses it. An exact one's keys are dead on
 * return. */
void ch3rma_dreg_release(struct ch3rma_pin *pin);

/* The watcher's thread may not deregister, so it calls `notify` when the program has freed memory.
 * Some other thread should then call ch3rma_dreg_collect, which is quick if nothing happened. */
void ch3rma_dreg_on_freed(void (*notify)(void));
void ch3rma_dreg_collect(void);

uint32_t ch3rma_pin_local_key(const struct ch3rma_pin *pin);
uint32_t ch3rma_pin_remote_key(const struct ch3rma_pin *pin);
const struct ch3rma_registration *ch3rma_pin_registration(const struct ch3rma_pin *pin);

/* A shared mapping is not cached, since its pages can be removed unseen through the file or by
 * another process. This promises that these pages are only ever removed by this process, with
 * madvise or munmap on these very addresses. Such ranges must not overlap. Neither call needs an
 * open cache; if there is no memory to note the promise, the range merely stays uncached. */
void ch3rma_dreg_add_shared(const void *start, size_t bytes);
void ch3rma_dreg_remove_shared(const void *start, size_t bytes);

/* Before the engine itself replaces these pages: drops their entries, and stops watching them.
 * Needs no open cache. */
void ch3rma_dreg_forget(const void *start, size_t bytes);

/* All zero if the cache was never open. */
struct ch3rma_dreg_counts ch3rma_dreg_counts(void);

#endif
