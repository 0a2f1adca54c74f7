/* An extent: pages of the program's private memory that lie in a shared file, at their old
 * addresses.
 *
 * During a move the range is one empty mapping that userfaultfd holds threads on, so no store is
 * lost. Each direction has the kernel's proof that no device has the old pages pinned. The caller
 * blocks signals, and its stack lies elsewhere. Nothing here allocates: see vm.h. */
#ifndef CH3RMA_SHARE_EXTENT_H
#define CH3RMA_SHARE_EXTENT_H

#include "share/share.h"
#include "share/vm.h"

enum { CH3RMA_MOST_PIECES = 16 };

struct ch3rma_mover {
    int blocker; /* the userfaultfd for a range that is moving */
    int watcher; /* the one that reports changes to an extent */
    int maps;    /* /proc/self/maps */
    bool proves; /* the kernel has UFFDIO_MOVE */
    /* Remaps a range that is registered with `blocker`, while another thread reads the event. */
    bool (*remap_registered)(uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty);
};

/* The program may unmap, move, grow or protect parts of an extent. */
struct ch3rma_piece {
    struct ch3rma_span span;
    uint64_t offset; /* from the extent's first byte */
    int protection;
};

struct ch3rma_extent {
    struct ch3rma_span pages; /* where it was made */
    int descriptor;
    uint64_t device, inode;
    /* The program's own mapping, set aside without pages. Put back, it has its old advice and NUMA
     * policy, and joins its neighbours again, as mremap needs. */
    struct ch3rma_span shell;
    struct ch3rma_piece pieces[CH3RMA_MOST_PIECES]; /* as last found */
    size_t piece_count;
};

/* For pages of one private, anonymous, writable mapping. A refusal leaves them as they were. */
enum ch3rma_refusal ch3rma_extent_move_in(const struct ch3rma_mover *mover,
                                          struct ch3rma_span pages, int numa_node,
                                          struct ch3rma_extent *extent);

/* False if there are too many, or the shell cannot grow to hold them. */
bool ch3rma_extent_find_pieces(const struct ch3rma_mover *mover, struct ch3rma_extent *extent);

/* Once its pieces are found, and no neighbour maps it. Ends it, or returns false and leaves it. */
bool ch3rma_extent_move_out(const struct ch3rma_mover *mover, struct ch3rma_extent *extent);

/* ---- For an extent that cannot be moved out, once its pieces are found ---- */

/* Before a fork; then in the parent, and in the child, where it ends the extent. */
void ch3rma_extent_snapshot(const struct ch3rma_extent *extent);
void ch3rma_extent_drop_snapshot(const struct ch3rma_extent *extent);
void ch3rma_extent_adopt_snapshot(struct ch3rma_extent *extent);

/* Makes those of the addresses that are its own read as zeros. */
void ch3rma_extent_discard(const struct ch3rma_extent *extent, struct ch3rma_span addresses);

#endif
