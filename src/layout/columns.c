#include "layout/columns.h"

#include "layout/cursor.h"

enum { ROWS_AHEAD = 12 };

typedef uint64_t pair __attribute__((vector_size(2 * sizeof(uint64_t)), aligned(1), may_alias));

struct tile {
    char *first, *packed;
    int64_t row_stride, extent, packed_stride; /* the last two from one column to the next */
    uint64_t rows, columns, length;
};

static inline char *row_at(struct tile tile, uint64_t row)
{
    return ch3rma_displace(tile.first, (int64_t)(row * (uint64_t)tile.row_stride));
}

/* A tile's row is too short for the processor to see the next one coming. */
CH3RMA_INLINE void prefetch_row(struct tile tile, uint64_t row, bool packs)
{
    const int64_t bytes = (int64_t)tile.columns * tile.extent;
    for (int64_t at = 0; row < tile.rows && at < bytes + CH3RMA_CACHE_LINE - 1;
         at += CH3RMA_CACHE_LINE) {
        const char *line = ch3rma_displace(row_at(tile, row), at < bytes ? at : bytes - 1);
        if (packs)
            __builtin_prefetch(line);
        else
            ch3rma_prefetch_for_write(line);
    }
}

/* Two words by two. */
CH3RMA_INLINE void turn_square(char *to, int64_t to_stride, const char *from, int64_t from_stride)
{
    const pair upper = *(const pair *)from;
    const pair lower = *(const pair *)(from + from_stride);
    *(pair *)to = (pair){upper[0], lower[0]};
    *(pair *)(to + to_stride) = (pair){upper[1], lower[1]};
}

/* For an even number of columns of adjacent words. Returns how many rows it has copied. */
CH3RMA_INLINE uint64_t copy_row_pairs(struct tile tile, bool packs)
{
    uint64_t row = 0;
    for (; row + 1 < tile.rows; row += 2) {
        char *matrix = row_at(tile, row);
        char *packed = tile.packed + row * sizeof(uint64_t);
        prefetch_row(tile, row + ROWS_AHEAD, packs);
        prefetch_row(tile, row + ROWS_AHEAD + 1, packs);
        for (uint64_t column = 0; column < tile.columns; column += 2) {
            if (packs)
                turn_square(packed, tile.packed_stride, matrix, tile.row_stride);
            else
                turn_square(matrix, tile.row_stride, packed, tile.packed_stride);
            matrix += sizeof(pair);
            packed += 2 * tile.packed_stride;
        }
    }
    return row;
}

CH3RMA_INLINE void move(struct tile tile, ch3rma_kernel *kernel, bool packs)
{
    const bool in_pairs = kernel == ch3rma_copy_blocks && tile.length == sizeof(uint64_t) &&
                          tile.extent == sizeof(uint64_t) && tile.columns % 2 == 0;
    for (uint64_t row = 0; row < ROWS_AHEAD; row++)
        prefetch_row(tile, row, packs);
    for (uint64_t row = in_pairs ? copy_row_pairs(tile, packs) : 0; row < tile.rows; row++) {
        char *matrix = row_at(tile, row);
        char *packed = tile.packed + row * tile.length;
        prefetch_row(tile, row + ROWS_AHEAD, packs);
        if (packs)
            kernel(packed, tile.packed_stride, matrix, tile.extent, tile.length, tile.columns);
        else
            kernel(matrix, tile.extent, packed, tile.packed_stride, tile.length, tile.columns);
    }
}

void ch3rma_move_tile(const struct ch3rma_layout *layout, char *item, uint64_t items, char *packed,
                      ch3rma_kernel *kernel, bool packs)
{
    const struct ch3rma_run column = layout->runs[0];
    const struct tile tile = {.first = ch3rma_displace(item, column.offset),
                              .packed = packed,
                              .row_stride = column.stride,
                              .extent = layout->extent,
                              .packed_stride = (int64_t)layout->size,
                              .rows = column.count,
                              .columns = items,
                              .length = column.length};
    if (packs)
        move(tile, kernel, true);
    else
        move(tile, kernel, false);
}
