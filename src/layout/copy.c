/* Strided copies. The length is looked at once, so that no short block costs a call or a branch. */
#include "layout/kernel.h"

#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

enum { WORD_BYTES = 16, LONGEST_PIECE = 4 * WORD_BYTES };

typedef char word __attribute__((vector_size(WORD_BYTES)));

/* Up to LONGEST_PIECE bytes, in registers. */
struct piece {
    word first, second, third, fourth;
};

INLINE struct piece load(const char *from, size_t bytes)
{
    struct piece piece = {0};
    memcpy(&piece.first, from, WORD_BYTES);
    if (bytes > WORD_BYTES)
        memcpy(&piece.second, from + WORD_BYTES, WORD_BYTES);
    if (bytes == LONGEST_PIECE) {
        memcpy(&piece.third, from + LONGEST_PIECE / 2, WORD_BYTES);
        memcpy(&piece.fourth, from + LONGEST_PIECE - WORD_BYTES, WORD_BYTES);
    }
    return piece;
}

INLINE void store(char *to, struct piece piece, size_t bytes)
{
    memcpy(to, &piece.first, WORD_BYTES);
    if (bytes > WORD_BYTES)
        memcpy(to + WORD_BYTES, &piece.second, WORD_BYTES);
    if (bytes == LONGEST_PIECE) {
        memcpy(to + LONGEST_PIECE / 2, &piece.third, WORD_BYTES);
        memcpy(to + LONGEST_PIECE - WORD_BYTES, &piece.fourth, WORD_BYTES);
    }
}

/* Covers a length of `piece` to twice that with its first and its last `piece` bytes. */
INLINE void copy_ends(char *to, const char *from, size_t length, size_t piece)
{
    const size_t last = length - piece;
    if (piece >= WORD_BYTES) {
        const struct piece head = load(from, piece);
        const struct piece tail = load(from + last, piece);
        store(to, head, piece);
        if (!__builtin_constant_p(last) || last > 0)
            store(to + last, tail, piece);
    } else {
        uint64_t head = 0;
        uint64_t tail = 0;
        memcpy(&head, from, piece);
        memcpy(&tail, from + last, piece);
        memcpy(to, &head, piece);
        if (!__builtin_constant_p(last) || last > 0)
            memcpy(to + last, &tail, piece);
    }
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
    struct blocks blocks = {NULL, to_stride, from, from_stride, (ptrdiff_t)count};
    blocks.to = to;
    if (length == 8)
        copy_each_unrolled(blocks, 8);
    else if (length == 4)
        copy_each_unrolled(blocks, 4);
    else if (length == 16)
        copy_each_unrolled(blocks, 16);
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
