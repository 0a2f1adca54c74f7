/* Which pages other threads are about to discard. Reading a userfaultfd's event tells that too, but
 * only after it has let the thread go on. */
#ifndef CH3RMA_SHARE_DISCARDS_H
#define CH3RMA_SHARE_DISCARDS_H

#include "dreg/span.h"

enum { CH3RMA_MOST_DISCARDS = 512 };

struct ch3rma_discards {
    struct ch3rma_span pages[CH3RMA_MOST_DISCARDS];
    size_t count;
};

/* While an event is unread: lists the calls of madvise that wait for theirs, as far as /proc shows
 * them. Reading one event wakes the threads of all the others, and a runnable thread shows nothing:
 * `waiters_were_woken` makes it wait for those. It allocates nothing. */
void ch3rma_discards_find(bool waiters_were_woken, struct ch3rma_discards *discards);

bool ch3rma_discards_include(const struct ch3rma_discards *discards, struct ch3rma_span pages);

#endif
