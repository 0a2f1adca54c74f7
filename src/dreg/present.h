/* Watching without userfaultfd's write-protect mode, which Linux has from 5.7 on x86-64 and from
 * 6.10 on aarch64.
 *
 * Only missing-page mode is left, and in it a system call or a device that meets an absent page may
 * fail. So only pages that are present are registered, and all are unregistered before any event is
 * read: the event names its range only once its thread is free to go on and discard that. */
#ifndef CH3RMA_DREG_PRESENT_H
#define CH3RMA_DREG_PRESENT_H

#include "dreg/span.h"

/* Whether the next ch3rma_present_register would find no room. */
bool ch3rma_present_is_full(void);

/* For pages that have just been pinned. Their last one becomes a mapping of its own. */
bool ch3rma_present_register(int descriptor, struct ch3rma_span pages);

void ch3rma_present_unregister_all(int descriptor);

/* For the watcher's thread, in place of ch3rma_uffd_read. Every range is unregistered on return. */
void ch3rma_present_read(int descriptor);

#endif
