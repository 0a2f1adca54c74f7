#include "util/format.h"

#include <inttypes.h>
#include <stdio.h>

/* Without floating point, whose format follows the application's locale. */
static struct ch3rma_formatted scale(uint64_t value, uint64_t step, const char *const *units)
{
    uint64_t unit = 1;
    for (; units[1] && value / unit >= step; units++)
        unit *= step;
    const uint64_t tenths = value / unit * 10 + (value % unit * 10 + unit / 2) / unit;
    struct ch3rma_formatted figure;
    if (tenths % 10 == 0)
        (void)snprintf(figure.text, sizeof figure.text, "%" PRIu64 " %s", tenths / 10, *units);
    else
        (void)snprintf(figure.text, sizeof figure.text, "%" PRIu64 ".%" PRIu64 " %s", tenths / 10,
                       tenths % 10, *units);
    return figure;
}

struct ch3rma_formatted ch3rma_format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return scale(bytes, 1024, units);
}

struct ch3rma_formatted ch3rma_format_time(uint64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    return scale(nanoseconds, 1000, units);
}
