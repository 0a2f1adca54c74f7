/* Private to src/layout: items that are columns lie side by side, and so share their cache lines.
 * They move in tiles, row by row, so that each line is visited once. */
#ifndef CH3RMA_LAYOUT_COLUMNS_H
#define CH3RMA_LAYOUT_COLUMNS_H

#include "layout/layout.h"
#include "util/bytes.h"
#include "util/compiler.h"

enum { CH3RMA_NARROWEST_TILE = 2, CH3RMA_WIDEST_TILE = 16 };

static inline bool ch3rma_has_columns(const struct ch3rma_layout *layout)
{
    return layout->run_count == 1 && layout->extent > 0 && layout->extent < CH3RMA_CACHE_LINE &&
           layout->runs[0].stride >= CH3RMA_WIDEST_TILE * layout->extent &&
           (int64_t)layout->runs[0].length <= layout->extent;
}

/* Between that many items and their packed bytes. */
void ch3rma_move_tile(const struct ch3rma_layout *layout, char *item, uint64_t items, char *packed,
                      ch3rma_kernel *kernel, bool packs);

#endif
