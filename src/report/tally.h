/* What a window counts while CH3RMA_REPORT is on, and the report that is made of it. */
#ifndef CH3RMA_REPORT_TALLY_H
#define CH3RMA_REPORT_TALLY_H

#include "api/host.h"

enum ch3rma_route {
    CH3RMA_ROUTE_MAPPED,  /* loads and stores */
    CH3RMA_ROUTE_PRIVATE, /* the agent of a rank on this node */
    CH3RMA_ROUTE_RDMA,
    CH3RMA_ROUTE_REMOTE_AGENT,
    CH3RMA_ROUTE_NIC_ATOMIC,
    CH3RMA_ROUTES
};

enum ch3rma_sync_kind {
    CH3RMA_SYNC_FENCE,
    CH3RMA_SYNC_PSCW,
    CH3RMA_SYNC_LOCK,  /* waiting for a grant */
    CH3RMA_SYNC_FLUSH, /* and the flush that an unlock implies */
    CH3RMA_SYNC_FREE,
    CH3RMA_SYNC_KINDS
};

struct ch3rma_tally {
    uint64_t operations[CH3RMA_KINDS];
    uint64_t bytes[CH3RMA_KINDS];
    uint64_t routed[CH3RMA_ROUTES];     /* operations */
    uint64_t waited[CH3RMA_SYNC_KINDS]; /* nanoseconds */
    uint64_t locks, contended_locks;
    uint64_t unpinned_bytes; /* of this rank's window, which the device would not take */
    uint64_t
        word_atomics; /* that went to a remote agent, and that one atomic of the NIC's could do */
    uint64_t number;  /* among the windows that the rank has made, from 1; in a sum, the least */
};

/* Without the host lock, threads that count at once need the atomic addition. */
static inline void ch3rma_tally_add(uint64_t *counter, uint64_t more, bool threaded)
{
    if (threaded)
        __atomic_fetch_add(counter, more, __ATOMIC_RELAXED);
    else
        *counter += more;
}

/* Keeps the tally of a window that is closing. Memory stays bounded however many windows do. */
void ch3rma_report_window(const char *name, enum ch3rma_flavor flavor, const char *transport,
                          const struct ch3rma_tally *tally);

/* Collective over `world`, or local if that is NULL: prints or writes the report. */
void ch3rma_report_job(struct ch3rma_host_comm *world, const struct ch3rma_job *job);

#endif
