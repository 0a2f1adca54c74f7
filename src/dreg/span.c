#include "dreg/span.h"

#include <search.h>
#include <unistd.h>

/* Inclusive bounds on a member's start and on its end. */
struct search {
    uintptr_t least_start, greatest_start, least_end, greatest_end;
};

size_t ch3rma_page_bytes(void)
{
    return (size_t)getpagesize();
}

struct ch3rma_span ch3rma_span_of_pages(const void *start, size_t bytes)
{
    const uintptr_t offset_mask = ch3rma_page_bytes() - 1;
    uintptr_t end = 0;
    if (bytes == 0 || __builtin_add_overflow((uintptr_t)start, bytes, &end) ||
        __builtin_add_overflow(end, offset_mask, &end))
        return (struct ch3rma_span){0};
    return (struct ch3rma_span){(uintptr_t)start & ~offset_mask, end & ~offset_mask};
}

static int compare_starts(const void *left, const void *right)
{
    const struct ch3rma_span *first = left;
    const struct ch3rma_span *second = right;
    return (first->start > second->start) - (first->start < second->start);
}

static int steer(const void *key, const void *node)
{
    const struct search *search = key;
    const struct ch3rma_span *member = node;
    if (member->start > search->greatest_start || member->end > search->greatest_end)
        return -1;
    return member->start < search->least_start || member->end < search->least_end;
}

static struct ch3rma_span *find(const struct ch3rma_span_tree *tree, struct search search)
{
    struct ch3rma_span *const *node = tfind(&search, &tree->root, steer);
    return node ? *node : NULL;
}

bool ch3rma_span_tree_add(struct ch3rma_span_tree *tree, struct ch3rma_span *member)
{
    struct ch3rma_span *const *node = tsearch(member, &tree->root, compare_starts);
    return node && *node == member;
}

void ch3rma_span_tree_remove(struct ch3rma_span_tree *tree, const struct ch3rma_span *member)
{
    (void)tdelete(member, &tree->root, compare_starts);
}

static void keep_member(void *member)
{
    (void)member;
}

void ch3rma_span_tree_clear(struct ch3rma_span_tree *tree)
{
    tdestroy(tree->root, keep_member);
    tree->root = NULL;
}

struct ch3rma_span *ch3rma_span_tree_between(const struct ch3rma_span_tree *tree,
                                             struct ch3rma_span inner, struct ch3rma_span outer)
{
    return find(tree, (struct search){outer.start, inner.start, inner.end, outer.end});
}

struct ch3rma_span *ch3rma_span_tree_covering(const struct ch3rma_span_tree *tree,
                                              struct ch3rma_span span)
{
    return find(tree, (struct search){0, span.start, span.end, UINTPTR_MAX});
}

struct ch3rma_span *ch3rma_span_tree_within(const struct ch3rma_span_tree *tree,
                                            struct ch3rma_span span)
{
    return find(tree, (struct search){span.start, UINTPTR_MAX, 0, span.end});
}

struct ch3rma_span *ch3rma_span_tree_overlapping(const struct ch3rma_span_tree *tree,
                                                 struct ch3rma_span span)
{
    if (span.start >= span.end)
        return NULL;
    return find(tree, (struct search){0, span.end - 1, span.start + 1, UINTPTR_MAX});
}
