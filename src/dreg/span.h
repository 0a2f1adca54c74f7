/* Address ranges, and a balanced tree of them. */
#ifndef CH3RMA_DREG_SPAN_H
#define CH3RMA_DREG_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ch3rma_span {
    uintptr_t start, end; /* the end is excluded */
};

static inline size_t ch3rma_span_bytes(struct ch3rma_span span)
{
    return span.end - span.start;
}

static inline bool ch3rma_span_covers(struct ch3rma_span outer, struct ch3rma_span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

size_t ch3rma_page_bytes(void);

/* The whole pages that hold these bytes. Empty if there are none, or if they wrap around. */
struct ch3rma_span ch3rma_span_of_pages(const void *start, size_t bytes);

/* Members may overlap, but none may cover another. Their starts and their ends are then in the
 * same order, so every search below is one descent. Only adding allocates. */
struct ch3rma_span_tree {
    void *root;
};

bool ch3rma_span_tree_add(struct ch3rma_span_tree *tree, struct ch3rma_span *member);
void ch3rma_span_tree_remove(struct ch3rma_span_tree *tree, const struct ch3rma_span *member);
void ch3rma_span_tree_clear(struct ch3rma_span_tree *tree);

/* Any member that covers `inner` and lies within `outer`, or NULL. */
struct ch3rma_span *ch3rma_span_tree_between(const struct ch3rma_span_tree *tree,
                                             struct ch3rma_span inner, struct ch3rma_span outer);
struct ch3rma_span *ch3rma_span_tree_covering(const struct ch3rma_span_tree *tree,
                                              struct ch3rma_span span);
struct ch3rma_span *ch3rma_span_tree_within(const struct ch3rma_span_tree *tree,
                                            struct ch3rma_span span);
struct ch3rma_span *ch3rma_span_tree_overlapping(const struct ch3rma_span_tree *tree,
                                                 struct ch3rma_span span);

#endif
