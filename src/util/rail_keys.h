/* The remote keys of one registration on its process's further rails: the ports beside the first.
 */
#ifndef CH3RMA_UTIL_RAIL_KEYS_H
#define CH3RMA_UTIL_RAIL_KEYS_H

#include <stdint.h>

enum {
    CH3RMA_FURTHER_RAILS = 3,
    CH3RMA_SHORTEST_STRIPED = 64 << 10, /* less is neither striped nor registered there */
};

struct ch3rma_rail_keys {
    uint32_t present; /* a bit for each */
    uint32_t key[CH3RMA_FURTHER_RAILS];
};

#endif
