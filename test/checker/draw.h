/* Seeded choices, and the memory of one generated program. Every rank makes the same choices. */
#ifndef CH3RMA_CHECKER_DRAW_H
#define CH3RMA_CHECKER_DRAW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Also frees everything that `keep` gave out. */
void draw_restart(uint64_t seed);

int below(int limit);
int between(int lowest, int highest);
bool chance(int percent);
int divisor_of(int number);

/* Mostly small, often next to one of the engine's thresholds, and at most `limit`. */
int transfer_bytes(int limit);

/* Next to one of the highest thresholds within `limit`. */
int long_transfer_bytes(int limit);

/* Zeroed. */
void *keep(size_t bytes);
void *keep_copy(const void *data, size_t bytes);

#endif
