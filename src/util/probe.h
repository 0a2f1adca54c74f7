/* Whether this process can touch some memory without a fault. */
#ifndef CH3RMA_UTIL_PROBE_H
#define CH3RMA_UTIL_PROBE_H

#include <stdbool.h>
#include <stdint.h>

/* `count` blocks, `stride` bytes apart. */
struct ch3rma_stride {
    uint64_t count;
    int64_t stride;
};

/* Takes any numbers. Makes one system call for each page, and changes no byte. */
bool ch3rma_probe(uint64_t address, uint64_t length, struct ch3rma_stride blocks, bool writes);

#endif
