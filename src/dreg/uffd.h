/* The kernel's userfaultfd, used for its events alone: mappings are registered in write-protect
 * mode with no page protected, so no fault ever comes to us. Without that mode, see present.h. */
#ifndef CH3RMA_DREG_UFFD_H
#define CH3RMA_DREG_UFFD_H

#include "dreg/span.h"
#include "util/status.h"

enum ch3rma_watch_state {
    CH3RMA_WATCH_INTACT,    /* one registered mapping, and every event so far has been read */
    CH3RMA_WATCH_LOST,      /* not registered, or no longer one mapping */
    CH3RMA_WATCH_UNSETTLED, /* some thread is changing a registered mapping right now */
    CH3RMA_WATCH_UNKNOWN,
};

/* A descriptor that does not block, on a kernel that was seen to answer as we expect. */
ch3rma_status ch3rma_uffd_open(int *descriptor);

/* Once one has been opened: whether pages are registered in write-protect mode. */
bool ch3rma_uffd_write_protects(void);

bool ch3rma_uffd_register(int descriptor, struct ch3rma_span pages);
/* If it fails, the pages stay watched. */
void ch3rma_uffd_unregister(int descriptor, struct ch3rma_span pages);

/* One system call, whose cost does not depend on the number of pages. */
enum ch3rma_watch_state ch3rma_uffd_state(int descriptor, struct ch3rma_span pages);

struct ch3rma_uffd_event {
    struct ch3rma_span replaced;
    struct ch3rma_span registered; /* where its pages are now */
};

/* Reads one event, which lets the thread that caused it go on. Returns 0 or an errno value. */
int ch3rma_uffd_read(int descriptor, struct ch3rma_uffd_event *event);

#endif
