/* A branch on each block's length would mostly be mispredicted. So every block is copied as the
 * same number of pieces, which overlap in the shorter ones. */
#include "layout/list.h"

#include "layout/cursor.h"
#include "util/bytes.h"
#include "util/compiler.h"

enum { MOST_PIECES = 4, LONGEST_PIECE = 16 };

/* The last two are constants. All loads come first, since a block may overlap its source. */
CH3RMA_INLINE void copy_block(char *to, const char *from, size_t length, size_t piece,
                              size_t pieces)
{
    char held[MOST_PIECES][LONGEST_PIECE];
#pragma GCC unroll 4
    for (size_t k = 0; k < pieces; k++)
        memcpy(held[k], from + ch3rma_min(k * piece, length - piece), piece);
#pragma GCC unroll 4
    for (size_t k = 0; k < pieces; k++)
        memcpy(to + ch3rma_min(k * piece, length - piece), held[k], piece);
}

CH3RMA_INLINE void copy_in_pieces(const struct ch3rma_layout *layout, char *item, char *packed,
                                  bool packs, size_t piece, size_t pieces)
{
    const struct ch3rma_run *end = layout->runs + layout->run_count;
    for (const struct ch3rma_run *run = layout->runs; run < end; run++) {
        const size_t length = pieces == 1 ? piece : run->length;
        char *block = ch3rma_displace(item, run->offset);
        for (uint64_t left = run->count;; block = ch3rma_displace(block, run->stride)) {
            copy_block(packs ? packed : block, packs ? block : packed, length, piece, pieces);
            packed += length;
            if (CH3RMA_LIKELY(--left == 0))
                break;
        }
    }
}

CH3RMA_INLINE bool copy_if_fits(const struct ch3rma_layout *layout, char *item, char *packed,
                                bool packs, size_t piece, size_t pieces)
{
    if (layout->shortest < piece || layout->longest > piece * pieces)
        return false;
    if (packs)
        copy_in_pieces(layout, item, packed, true, piece, pieces);
    else
        copy_in_pieces(layout, item, packed, false, piece, pieces);
    return true;
}

bool ch3rma_copy_list(const struct ch3rma_layout *layout, char *item, char *packed, bool packs)
{
    return layout->shortest != 0 && (copy_if_fits(layout, item, packed, packs, 4, 1) ||
                                     copy_if_fits(layout, item, packed, packs, 8, 1) ||
                                     copy_if_fits(layout, item, packed, packs, 16, 1) ||
                                     copy_if_fits(layout, item, packed, packs, 16, MOST_PIECES) ||
                                     copy_if_fits(layout, item, packed, packs, 8, MOST_PIECES) ||
                                     copy_if_fits(layout, item, packed, packs, 4, MOST_PIECES));
}
