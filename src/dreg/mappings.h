/* What the kernel has mapped at an address. */
#ifndef CH3RMA_DREG_MAPPINGS_H
#define CH3RMA_DREG_MAPPINGS_H

#include "dreg/span.h"

enum { CH3RMA_MOST_MAPPINGS = 8, CH3RMA_RECENT_FILES = 4 };

struct ch3rma_mapping {
    struct ch3rma_span span;
    bool anonymous; /* and private: no file and no other process reaches its pages */
};

struct ch3rma_mappings {
    struct ch3rma_mapping each[CH3RMA_MOST_MAPPINGS];
    size_t count;
};

/* Older kernels only list all mappings, which can cost more than a transfer. A buffer in a file is
 * never cached and so is looked up at every use; the last few such mappings are kept here. */
struct ch3rma_recent_files {
    struct ch3rma_span each[CH3RMA_RECENT_FILES];
    size_t count;
};

/* The whole mappings under a span, in order. False if it has a hole or too many of them, or if
 * /proc cannot tell. */
bool ch3rma_mappings_under(struct ch3rma_recent_files *recent, struct ch3rma_span span,
                           struct ch3rma_mappings *mappings);

#endif
