/* A branch on each block's length would mostly be mispredicted. So every block is copied as the
 * same number of pieces, which overlap in the shorter ones. */
#include "layout/list.h"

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

/* The blocks of a layout's item, or else listed ones. */
struct blocks {
    const struct ch3rma_layout *layout;
    struct ch3rma_listed_blocks listed;
    char *base;
};

CH3RMA_INLINE void copy_in_pieces(struct blocks blocks, char *packed, bool packs, size_t piece,
                                  size_t pieces)
{
    for (uint64_t k = 0; k < blocks.listed.count; k++) {
        const struct ch3rma_listed_block listed = ch3rma_listed_block_at(blocks.listed.list, k);
        const size_t length = pieces == 1 ? piece : listed.length;
        char *block = ch3rma_displace(blocks.base, listed.offset);
        copy_block(packs ? packed : block, packs ? block : packed, length, piece, pieces);
        packed += length;
    }
    if (blocks.layout == NULL)
        return;
    const struct ch3rma_run *end = blocks.layout->runs + blocks.layout->run_count;
    for (const struct ch3rma_run *run = blocks.layout->runs; run < end; run++) {
        const size_t length = pieces == 1 ? piece : run->length;
        char *block = ch3rma_displace(blocks.base, run->offset);
        for (uint64_t left = run->count;; block = ch3rma_displace(block, run->stride)) {
            copy_block(packs ? packed : block, packs ? block : packed, length, piece, pieces);
            packed += length;
            if (CH3RMA_LIKELY(--left == 0))
                break;
        }
    }
}

CH3RMA_INLINE bool copy_if_fits(struct blocks blocks, char *packed, bool packs, size_t piece,
                                size_t pieces)
{
    if (blocks.listed.shortest < piece || blocks.listed.longest > piece * pieces)
        return false;
    if (packs)
        copy_in_pieces(blocks, packed, true, piece, pieces);
    else
        copy_in_pieces(blocks, packed, false, piece, pieces);
    return true;
}

CH3RMA_INLINE bool copy_if_short(struct blocks blocks, char *packed, bool packs)
{
    return copy_if_fits(blocks, packed, packs, 4, 1) || copy_if_fits(blocks, packed, packs, 8, 1) ||
           copy_if_fits(blocks, packed, packs, 16, 1) ||
           copy_if_fits(blocks, packed, packs, 16, MOST_PIECES) ||
           copy_if_fits(blocks, packed, packs, 8, MOST_PIECES) ||
           copy_if_fits(blocks, packed, packs, 4, MOST_PIECES);
}

bool ch3rma_copy_list(const struct ch3rma_layout *layout, char *item, char *packed, bool packs)
{
    const struct ch3rma_listed_blocks none = {NULL, 0, layout->shortest, layout->longest};
    return layout->shortest != 0 &&
           copy_if_short((struct blocks){layout, none, item}, packed, packs);
}

void ch3rma_copy_listed(const struct ch3rma_listed_blocks *blocks, char *base, char *packed,
                        bool packs)
{
    if (copy_if_short((struct blocks){NULL, *blocks, base}, packed, packs))
        return;
    for (uint64_t k = 0; k < blocks->count; k++) {
        const struct ch3rma_listed_block listed = ch3rma_listed_block_at(blocks->list, k);
        char *block = ch3rma_displace(base, listed.offset);
        ch3rma_copy(packs ? packed : block, packs ? block : packed, listed.length);
        packed += listed.length;
    }
}
