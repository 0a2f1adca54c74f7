/* Sizes and times, rounded for people. */
#ifndef CH3RMA_UTIL_FIGURE_H
#define CH3RMA_UTIL_FIGURE_H

#include <stdint.h>

struct ch3rma_figure {
    char text[32];
};

struct ch3rma_figure ch3rma_size_figure(uint64_t bytes);       /* "7.8 MiB" */
struct ch3rma_figure ch3rma_time_figure(uint64_t nanoseconds); /* "1.2 ms" */

#endif
