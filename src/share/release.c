/* What becomes of an extent when a window stops exposing its pages. The owner's `windows` and
 * `unexposed`, and the entries' bounds, change only under the host lock, so reading them needs no
 * other. */
#include "share/share.h"

#include "share/owner.h"

static struct ch3rma_owner *const owner = &ch3rma_owner;

static uint32_t extents_of(uint32_t window, struct ch3rma_span bytes)
{
    uint32_t slots = 0;
    for (int slot = 0; owner->heap != NULL && slot < CH3RMA_EXTENTS; slot++) {
        const struct ch3rma_extent_entry *entry = &owner->header->extents[slot];
        if ((owner->windows[slot] & ch3rma_window_bit(window)) != 0 && entry->start < bytes.end &&
            bytes.start < entry->end)
            slots |= UINT32_C(1) << slot;
    }
    return slots;
}

/* Returns the size of the extents that it has tried to move out. */
static uint64_t end_exposure(uint32_t slots, bool moves_out)
{
    const uint32_t leaving = moves_out ? slots : 0;
    uint64_t bytes = 0;
    for (uint32_t left = leaving; left != 0; left &= left - 1) {
        const struct ch3rma_extent_entry *entry = &owner->header->extents[__builtin_ctz(left)];
        owner->heap->invalidate(ch3rma_pointer(entry->start), entry->end - entry->start);
        bytes += entry->end - entry->start;
    }
    sigset_t before;
    ch3rma_owner_lock(&before);
    (void)ch3rma_owner_move_out(leaving); /* those that remain are still looked after */
    owner->unexposed |= slots;
    ch3rma_owner_unlock(&before);
    return bytes;
}

void ch3rma_share_release(uint32_t window)
{
    const uint32_t slots = extents_of(window, (struct ch3rma_span){0, UINTPTR_MAX});
    if (slots != 0)
        (void)end_exposure(slots, true);
    for (uint32_t left = slots; left != 0; left &= left - 1)
        owner->windows[__builtin_ctz(left)] &= ~ch3rma_window_bit(window);
}

bool ch3rma_share_overlaps(uint32_t window, struct ch3rma_span bytes)
{
    return (extents_of(window, bytes) & ~owner->unexposed) != 0;
}

/* A lone thread's own unmap waits for the move out, so its pages can stay for other regions. */
uint64_t ch3rma_share_withdraw(uint32_t window, struct ch3rma_span bytes)
{
    return end_exposure(extents_of(window, bytes) & ~owner->unexposed,
                        ch3rma_program_threads() > 1 && ch3rma_owner_may_block());
}
