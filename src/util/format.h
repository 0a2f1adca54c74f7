/* Sizes and times, rounded for people. */
#ifndef CH3RMA_UTIL_FORMAT_H
#define CH3RMA_UTIL_FORMAT_H

#include <stdint.h>

struct ch3rma_formatted {
    char text[32];
};

struct ch3rma_formatted ch3rma_format_size(uint64_t bytes);       /* "7.8 MiB" */
struct ch3rma_formatted ch3rma_format_time(uint64_t nanoseconds); /* "1.2 ms" */

#endif
