/* Decides which pages become an extent. */
#include "share/share.h"

#include "config/settings.h"
#include "dreg/dreg.h"
#include "share/owner.h"
#include "util/bytes.h"
#include "util/clock.h"
#include "util/numa.h"

#include <sys/mman.h>

/* Half of the kernel's usual limit, so that no step of a move can run into that. */
enum { MOST_MAPPINGS = 32768 };

static const uint64_t FIXED_COST = 500 * CH3RMA_MICROSECOND;
static const uint64_t BYTES_A_NANOSECOND = 3;

static struct ch3rma_owner *const owner = &ch3rma_owner;

uint64_t ch3rma_share_cost(uint64_t bytes)
{
    return FIXED_COST + bytes / BYTES_A_NANOSECOND;
}

struct ch3rma_share_counts ch3rma_share_counts(void)
{
    sigset_t before;
    ch3rma_owner_lock(&before);
    struct ch3rma_share_counts counts = owner->counts;
    ch3rma_owner_unlock(&before);
    if (ch3rma_settings.share_pages == CH3RMA_SHARE_PAGES_NO)
        counts.last_refusal = CH3RMA_REFUSAL_OFF;
    return counts;
}

bool ch3rma_probe_between_moves(uint64_t address, uint64_t length, struct ch3rma_stride blocks,
                                bool writes)
{
    if (ch3rma_probe(address, length, blocks, writes))
        return true;
    sigset_t before;
    ch3rma_owner_lock(&before);
    const bool mapped = ch3rma_probe(address, length, blocks, writes);
    ch3rma_owner_unlock(&before);
    return mapped;
}

struct search {
    uint64_t address;
    struct ch3rma_vma found;
    size_t mappings;
};

static void note_mapping(const struct ch3rma_vma *vma, void *context)
{
    struct search *search = context;
    search->mappings++;
    if (vma->span.start <= search->address && search->address < vma->span.end)
        search->found = *vma;
}

/* Cuts the pages down to the mapping that has the address. */
static enum ch3rma_refusal fit_to_mapping(uint64_t address, struct ch3rma_span *pages)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    struct search search = {.address = address};
    const struct ch3rma_vma *vma = &search.found;
    if (!ch3rma_vm_list(owner->mover.maps, note_mapping, &search) ||
        search.mappings > MOST_MAPPINGS)
        return CH3RMA_REFUSAL_RESOURCES;
    if (vma->shared || vma->inode != 0 || vma->protection != (PROT_READ | PROT_WRITE))
        return CH3RMA_REFUSAL_NOT_ANONYMOUS;
    if (vma->stack || (vma->span.start <= frame && frame < vma->span.end))
        return CH3RMA_REFUSAL_STACK;
    pages->start = ch3rma_max(pages->start, vma->span.start);
    pages->end = ch3rma_min(pages->end, vma->span.end);
    return CH3RMA_REFUSAL_NONE;
}

/* Widens the pages over the extents that they overlap, and returns the set of those. */
static uint32_t absorb_extents(struct ch3rma_span *pages)
{
    const struct ch3rma_span wanted = *pages;
    uint32_t slots = 0;
    for (int slot = 0; slot < CH3RMA_EXTENTS; slot++) {
        const struct ch3rma_span other = owner->extents[slot].pages;
        if (other.start >= wanted.end || wanted.start >= other.end)
            continue;
        slots |= UINT32_C(1) << slot;
        pages->start = ch3rma_min(pages->start, other.start);
        pages->end = ch3rma_max(pages->end, other.end);
    }
    return slots;
}

/* The new extent takes the place of the `absorbed` ones, which have moved out. */
static enum ch3rma_refusal move_in(const struct ch3rma_share_request *request,
                                   struct ch3rma_span pages, uint32_t absorbed)
{
    if (!ch3rma_vm_is_unlimited())
        return CH3RMA_REFUSAL_LIMITS;
    int slot = 0;
    while (slot < CH3RMA_EXTENTS && ch3rma_extent_exists(slot))
        slot++;
    if (slot == CH3RMA_EXTENTS || owner->forks != 0 || !ch3rma_vm_can_spare(owner->mover.maps))
        return CH3RMA_REFUSAL_RESOURCES;
    enum ch3rma_refusal refusal = fit_to_mapping(request->address, &pages);
    int node = -1;
    if (refusal == CH3RMA_REFUSAL_NONE &&
        !ch3rma_numa_node_of(ch3rma_pointer(pages.start), ch3rma_span_bytes(pages), &node))
        refusal = CH3RMA_REFUSAL_NUMA;
    if (refusal == CH3RMA_REFUSAL_NONE)
        refusal = ch3rma_extent_move_in(&owner->mover, pages, node, &owner->extents[slot]);
    if (refusal != CH3RMA_REFUSAL_NONE)
        return refusal;
    uint64_t windows = ch3rma_window_bit(request->window);
    for (uint32_t left = absorbed; left != 0; left &= left - 1)
        windows |= owner->windows[__builtin_ctz(left)];
    const bool unexposed = request->has_unexposed_pages || (owner->unexposed & absorbed) != 0;
    owner->windows[slot] = windows;
    owner->unexposed = (owner->unexposed & ~(UINT32_C(1) << slot)) | (uint32_t)unexposed << slot;
    owner->counts.moves_in++;
    owner->counts.bytes_in += ch3rma_span_bytes(pages);
    ch3rma_owner_publish(slot);
    return refusal;
}

static bool is_published(uint32_t slots, struct ch3rma_span pages)
{
    const struct ch3rma_span first = owner->extents[slots == 0 ? 0 : __builtin_ctz(slots)].pages;
    return (slots & atomic_load(&owner->header->published)) != 0 && first.start == pages.start &&
           first.end == pages.end;
}

static enum ch3rma_refusal share(struct ch3rma_share_request request, struct ch3rma_span pages,
                                 uint64_t *price)
{
    const uint32_t overlapped = absorb_extents(&pages);
    const uint64_t cost = ch3rma_share_cost(ch3rma_span_bytes(pages));
    if (is_published(overlapped, pages)) {
        *price = ch3rma_max(cost, 2 * ch3rma_min(request.credit, UINT64_MAX / 4));
        return CH3RMA_REFUSAL_NONE;
    }
    *price = cost > request.credit ? cost : 0;
    if (*price != 0)
        return CH3RMA_REFUSAL_NONE;
    if (!ch3rma_owner_may_block())
        return CH3RMA_REFUSAL_THREADS;
    if ((overlapped & ~ch3rma_owner_safe_from_unmaps()) != 0 ||
        (request.has_unexposed_pages && ch3rma_program_threads() > 1))
        return CH3RMA_REFUSAL_UNEXPOSED;
    return ch3rma_owner_move_out(overlapped) != 0 ? CH3RMA_REFUSAL_PINNED
                                                  : move_in(&request, pages, overlapped);
}

/* Registration caches would go on using the old pages, and their idle pins would fail the proof. */
static void drop_cached_pins(const struct ch3rma_heap *heap, struct ch3rma_span pages)
{
    heap->invalidate(ch3rma_pointer(pages.start), ch3rma_span_bytes(pages));
    ch3rma_dreg_forget(ch3rma_pointer(pages.start), ch3rma_span_bytes(pages));
}

enum ch3rma_refusal ch3rma_share(const struct ch3rma_share_request *request, uint64_t *price)
{
    const struct ch3rma_span pages = ch3rma_span_of_pages(ch3rma_pointer(request->bytes.start),
                                                          ch3rma_span_bytes(request->bytes));
    const uint64_t cost = ch3rma_share_cost(ch3rma_span_bytes(pages));
    *price = cost > request->credit ? cost : 0;
    if (*price != 0)
        return CH3RMA_REFUSAL_NONE;
    (void)ch3rma_numa_nodes(); /* its first call allocates */
    enum ch3rma_refusal refusal = ch3rma_owner_start(request->heap, request->host_uses_cma);
    if (refusal == CH3RMA_REFUSAL_NONE)
        drop_cached_pins(request->heap, pages);
    sigset_t before;
    ch3rma_owner_lock(&before);
    if (refusal == CH3RMA_REFUSAL_NONE)
        refusal = share(*request, pages, price);
    if (refusal != CH3RMA_REFUSAL_NONE) {
        owner->counts.refusals++;
        owner->counts.last_refusal = refusal;
    }
    ch3rma_owner_unlock(&before);
    return refusal;
}
