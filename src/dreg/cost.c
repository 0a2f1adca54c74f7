#include "dreg/cost.h"

#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE_CLASSES = 64, SAMPLES = 3, COPIES_BETWEEN_TRIALS = 256, COPY_BYTES = 256 * 1024 };

/* Costs are nanoseconds a byte, and the least seen: noise only ever adds. */
struct size_class {
    double pin_cost;
    uint64_t samples;
    unsigned copies;
};

static struct {
    struct size_class classes[SIZE_CLASSES]; /* by power of two */
    double copy_cost;                        /* 0 until it is measured */
} costs;

static struct size_class *class_of(size_t bytes)
{
    return &costs.classes[SIZE_CLASSES - 1 - __builtin_clzll(bytes)];
}

static double measure_copy_cost(void)
{
    char *halves = malloc(2 * (size_t)COPY_BYTES);
    if (!halves)
        return 0;
    memset(halves, 1, 2 * (size_t)COPY_BYTES);
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < SAMPLES; i++) {
        const uint64_t began = ch3rma_now();
        memcpy(halves, halves + COPY_BYTES, COPY_BYTES);
        __asm__ volatile("" : : "r"(halves) : "memory"); /* keeps the copy, which nobody reads */
        const uint64_t took = ch3rma_now() - began;
        least = took < least ? took : least;
    }
    free(halves);
    return (double)least / COPY_BYTES;
}

void ch3rma_cost_reset(void)
{
    memset(&costs, 0, sizeof costs);
}

bool ch3rma_cost_favours_pinning(size_t bytes)
{
    struct size_class *size_class = class_of(bytes);
    if (size_class->samples < SAMPLES)
        return true;
    if (costs.copy_cost <= 0)
        costs.copy_cost = measure_copy_cost();
    return size_class->pin_cost < costs.copy_cost ||
           ++size_class->copies % COPIES_BETWEEN_TRIALS == 0;
}

void ch3rma_cost_record(size_t bytes, uint64_t nanoseconds)
{
    struct size_class *size_class = class_of(bytes);
    const double cost = (double)nanoseconds / (double)bytes;
    if (size_class->samples++ == 0 || cost < size_class->pin_cost)
        size_class->pin_cost = cost;
}
