#include "draw.h"

#include "failure.h"

#include <stdlib.h>
#include <string.h>

struct kept {
    struct kept *next;
    max_align_t data[];
};

static uint64_t state;
static struct kept *kept;

void draw_restart(uint64_t seed)
{
    state = seed * 0xd1342543de82ef95U;
    while (kept) {
        struct kept *next = kept->next;
        free(kept);
        kept = next;
    }
}

/* SplitMix64. */
int below(int limit)
{
    uint64_t bits = state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return (int)((bits >> 32) * (uint64_t)limit >> 32);
}

int between(int lowest, int highest)
{
    return lowest + below(highest - lowest + 1);
}

bool chance(int percent)
{
    return below(100) < percent;
}

int divisor_of(int number)
{
    int divisor = between(1, chance(50) ? 8 : 200);
    while (number % divisor)
        divisor--;
    return chance(50) ? divisor : number / divisor;
}

static const int thresholds[] = {8,        8,         16,        32,      64,       128,
                                 512,      1 << 10,   2 << 10,   4 << 10, 16 << 10, 32 << 10,
                                 64 << 10, 128 << 10, 256 << 10, 1 << 20, 4 << 20};
enum { SMALL_THRESHOLDS = 7 };

static int thresholds_within(int limit)
{
    int fitting = SMALL_THRESHOLDS;
    while (fitting < LENGTH(thresholds) && thresholds[fitting] <= limit)
        fitting++;
    return fitting;
}

static int around(int bytes, int limit)
{
    enum { LARGEST_HEADER = 160 };
    int jitter = below(5);
    if (jitter == 0)
        bytes = between(1, bytes + bytes / 4);
    else if (jitter == 1 && bytes > LARGEST_HEADER)
        bytes -= below(LARGEST_HEADER);
    else if (jitter >= 3)
        bytes += between(-7, 8);
    return bytes < limit ? bytes : limit;
}

int transfer_bytes(int limit)
{
    return around(thresholds[below(chance(45) ? SMALL_THRESHOLDS : thresholds_within(limit))],
                  limit);
}

int long_transfer_bytes(int limit)
{
    return around(thresholds[thresholds_within(limit) - between(1, 3)], limit);
}

void *keep(size_t bytes)
{
    struct kept *block = calloc(1, sizeof *block + bytes);
    if (!block)
        fail("out of memory");
    block->next = kept;
    kept = block;
    return block->data;
}

void *keep_copy(const void *data, size_t bytes)
{
    return memcpy(keep(bytes), data, bytes);
}
