/* A small generator for property tests. A Check loop test seeds it with its index, which Check
 * prints on failure. */
#ifndef CH3RMA_TEST_SEEDED_H
#define CH3RMA_TEST_SEEDED_H

#include <stddef.h>
#include <stdint.h>

struct seeded {
    uint64_t state;
};

/* SplitMix64 */
static inline uint64_t seeded_next(struct seeded *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Both ends included. */
static inline int64_t seeded_between(struct seeded *random, int64_t least, int64_t most)
{
    return least + (int64_t)(seeded_next(random) % (uint64_t)(most - least + 1));
}

static inline void seeded_fill(struct seeded *random, char *bytes, size_t count)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits = i % sizeof bits == 0 ? seeded_next(random) : bits >> 8;
        bytes[i] = (char)bits;
    }
}

#endif
