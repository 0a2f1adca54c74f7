#include "dreg/cost.h"

#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 3, COPIES_BETWEEN_TRIALS = 256, COPY_BYTES = 256 * 1024 };

static struct ch3rma_size_class *class_of(struct ch3rma_costs *costs, size_t bytes)
{
    return &costs->classes[CH3RMA_COST_SIZE_CLASSES - 1 - __builtin_clzll(bytes)];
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

bool ch3rma_cost_favours_pinning(struct ch3rma_costs *costs, size_t bytes)
{
    struct ch3rma_size_class *size_class = class_of(costs, bytes);
    if (size_class->samples < SAMPLES)
        return true;
    if (costs->copy_cost <= 0)
        costs->copy_cost = measure_copy_cost();
    return size_class->pin_cost < costs->copy_cost ||
           ++size_class->copies % COPIES_BETWEEN_TRIALS == 0;
}

void ch3rma_cost_record(struct ch3rma_costs *costs, size_t bytes, uint64_t nanoseconds)
{
    struct ch3rma_size_class *size_class = class_of(costs, bytes);
    const double cost = (double)nanoseconds / (double)bytes;
    if (size_class->samples++ == 0 || cost < size_class->pin_cost)
        size_class->pin_cost = cost;
}
