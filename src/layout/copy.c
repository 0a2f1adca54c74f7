/* Strided copies. The length is looked at once, so that no short block costs a call or a branch. */
#include "layout/kernel.h"

#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

enum { WORD_BYTES = 16, LONGEST_PIECE = 4 * WORD_BYTES };

typedef char word __attribute__((vector_size(WORD_BYTES), aligned(1), may_alias));

/* Both of these load before they store, so that a block may overlap its source. */
INLINE void copy_narrow_ends(char *to, const char *from, size_t last, size_t piece)
{
    uint64_t head = 0;
    uint64_t tail = 0;
    memcpy(&head, from, piece);
    memcpy(&tail, from + last, piece);
    memcpy(to, &head, piece);
    if (!__builtin_constant_p(last) || last > 0)
        memcpy(to + last, &tail, piece);
}

INLINE void copy_wide_ends(char *to, const char *from, size_t last, size_t piece)
{
    word head[LONGEST_PIECE / WORD_BYTES];
    word tail[LONGEST_PIECE / WORD_BYTES];
#pragma GCC unroll 4
    for (size_t i = 0; i < piece / WORD_BYTES; i++) {
        head[i] = ((const word *)from)[i];
        tail[i] = ((const word *)(from + last))[i];
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < piece / WORD_BYTES; i++)
        ((word *)to)[i] = head[i];
    if (__builtin_constant_p(last) && last == 0)
        return;
#pragma GCC unroll 4
    for (size_t i = 0; i < piece / WORD_BYTES; i++)
        ((word *)(to + last))[i] = tail[i];
}

/* Covers a length of `piece` to twice that with its first and its last `piece` bytes. */
INLINE void copy_ends(char *to, const char *from, size_t length, size_t piece)
{
    if (piece >= WORD_BYTES)
        copy_wide_ends(to, from, length - piece, piece);
    else
        copy_narrow_ends(to, from, length - piece, piece);
}

struct blocks {
    char *to;
    ptrdiff_t to_stride;
    const char *from;
    ptrdiff_t from_stride;
    ptrdiff_t count;
};

INLINE void copy_each(struct blocks blocks, size_t length, size_t piece)
{
    for (ptrdiff_t i = 0; i < blocks.count; i++)
        copy_ends(blocks.to + i * blocks.to_stride, blocks.from + i * blocks.from_stride, length,
                  piece);
}

INLINE void copy_each_unrolled(struct blocks blocks, size_t length)
{
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < blocks.count; i++)
        copy_ends(blocks.to + i * blocks.to_stride, blocks.from + i * blocks.from_stride, length,
                  length);
}

INLINE void copy_any_length(struct blocks blocks, size_t length)
{
    if (length > (size_t)2 * LONGEST_PIECE)
        for (ptrdiff_t i = 0; i < blocks.count; i++)
            memmove(blocks.to + i * blocks.to_stride, blocks.from + i * blocks.from_stride, length);
    else if (length > LONGEST_PIECE)
        copy_each(blocks, length, LONGEST_PIECE);
    else if (length > 32)
        copy_each(blocks, length, 32);
    else if (length > 16)
        copy_each(blocks, length, 16);
    else if (length > 8)
        copy_each(blocks, length, 8);
    else if (length > 4)
        copy_each(blocks, length, 4);
    else if (length > 2)
        copy_each(blocks, length, 2);
}

__attribute__((noinline)) static void copy_strided(char *to, ptrdiff_t to_stride, const char *from,
                                                   ptrdiff_t from_stride, size_t length,
                                                   size_t count)
{
    const struct blocks blocks = {to, to_stride, from, from_stride, (ptrdiff_t)count};
    if (length == 8)
        copy_each_unrolled(blocks, 8);
    else if (length == 4)
        copy_each_unrolled(blocks, 4);
    else if (length == 16)
        copy_each_unrolled(blocks, 16);
    else if (length == 32)
        copy_each_unrolled(blocks, 32);
    else if (length == 64)
        copy_each_unrolled(blocks, 64);
    else if (length == 2)
        copy_each_unrolled(blocks, 2);
    else if (length == 1)
        copy_each_unrolled(blocks, 1);
    else
        copy_any_length(blocks, length);
}

void ch3rma_copy_blocks(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        size_t length, size_t count)
{
    if (count != 1)
        copy_strided(to, to_stride, from, from_stride, length, count);
    else if (length >= 8 && length <= 16)
        copy_ends(to, from, length, 8);
    else if (length >= 4 && length < 8)
        copy_ends(to, from, length, 4);
    else if (length > 0)
        memmove(to, from, length);
}
