/* Tells the cache which of its pages have been replaced. Call with the cache's lock held. */
#ifndef CH3RMA_DREG_WATCHER_H
#define CH3RMA_DREG_WATCHER_H

#include "dreg/mappings.h"
#include "dreg/uffd.h"

/* Where one mapping (VMA) ends and the next begins, inside a watched span. */
struct ch3rma_vma_boundaries {
    uintptr_t at[CH3RMA_MOST_MAPPINGS - 1];
    size_t count;
};

/* `invalidate` is called from ch3rma_watcher_watch and ch3rma_watcher_drain, never by the thread.
 */
ch3rma_status ch3rma_watcher_start(void (*invalidate)(struct ch3rma_span replaced));
void ch3rma_watcher_stop(void);

/* False if these pages cannot be watched. Only anonymous ones can, unless they are `trusted`: see
 * ch3rma_dreg_add_shared. */
bool ch3rma_watcher_watch(struct ch3rma_span pages, bool trusted,
                          struct ch3rma_vma_boundaries *boundaries);

/* Without write-protect mode, that only prepares, and the pages are watched from this call on. It
 * must come after they are pinned. False if they cannot be watched after all. */
bool ch3rma_watcher_watch_pinned(struct ch3rma_span pages,
                                 struct ch3rma_vma_boundaries *boundaries);

/* The thread calls `notify` after each event, unless that is NULL. Needs no lock. */
void ch3rma_watcher_notify(void (*notify)(void));

/* Leaves alone what it does not watch. */
void ch3rma_watcher_unwatch(struct ch3rma_span pages);

/* INTACT promises that the next drain reports every earlier change to these pages. */
enum ch3rma_watch_state ch3rma_watcher_verify(struct ch3rma_span pages,
                                              const struct ch3rma_vma_boundaries *boundaries);

/* Whether a drain would report anything. Needs no lock. */
bool ch3rma_watcher_has_events(void);

/* Reports the events that have been read. Makes no system call unless one is being read. */
void ch3rma_watcher_drain(void);

#endif
