/* One epoch's operations from each rank to a rank on another node, and what they must leave. */
#ifndef CH3RMA_TOOLS_TRAFFIC_H
#define CH3RMA_TOOLS_TRAFFIC_H

#include "fabric.h"

/* Who a rank is to its partners. */
struct partner {
    int rank;
    MPI_Aint base; /* the displacement of its window's first byte */
    char host[HOST_NAME_BYTES];
};

struct traffic {
    MPI_Win win;
    uint64_t *memory;          /* the window's */
    uint64_t *source, *result; /* laid out like it */
    struct partner origin, target;
    uint64_t serial; /* makes each epoch's data new */
    bool with_requests;
};

/* Of the window, and of each buffer. */
size_t traffic_bytes(void);

void traffic_fill(const struct traffic *traffic);

/* Inside an epoch. Returns the number of operations, whose requests it has waited for. */
int traffic_issue(const struct traffic *traffic);

/* Each describes the first wrong word in `fault`, unless that holds an earlier one. */
void traffic_check_results(const struct traffic *traffic, char fault[TEXT_BYTES]);
void traffic_check_window(const struct traffic *traffic, char fault[TEXT_BYTES]);

#endif
