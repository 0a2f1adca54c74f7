/* Every live window, with the registrations and the shared memory that it holds. Thread-safe. */
#ifndef CH3RMA_WINLIST_WINLIST_H
#define CH3RMA_WINLIST_WINLIST_H

#include "util/status.h"

#include <stddef.h>
#include <stdint.h>

enum ch3rma_pin_role {
    CH3RMA_PIN_BASE,
    CH3RMA_PIN_CONTROL, /* post flags, completion counters and barrier flags */
    CH3RMA_PIN_REGION,  /* attached to a dynamic window */
};

struct ch3rma_winlist_entry;

ch3rma_status ch3rma_winlist_add(void *window, struct ch3rma_winlist_entry **entry);

/* Grants peers access to exactly these bytes. Asking again gives the same key; no bytes give 0. */
ch3rma_status ch3rma_winlist_pin(struct ch3rma_winlist_entry *entry, enum ch3rma_pin_role role,
                                 void *start, size_t bytes, uint32_t *remote_key);

/* Withdraws the key of the region that begins at `start`, if it has one. */
void ch3rma_winlist_unpin_region(struct ch3rma_winlist_entry *entry, const void *start);

/* Hands over memory. If this fails, it has released the memory. */
ch3rma_status ch3rma_winlist_hold(struct ch3rma_winlist_entry *entry, void *memory,
                                  void (*release)(void *memory));

/* Releases the registrations, then the memory, newest first, then the entry. */
void ch3rma_winlist_remove(struct ch3rma_winlist_entry *entry);

/* The window after `entry` in order of creation, or the first after NULL; NULL at the end. */
void *ch3rma_winlist_next(const struct ch3rma_winlist_entry *entry);

#endif
