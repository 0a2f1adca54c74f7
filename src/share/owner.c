/* Keeps the extents unnoticed: they move out before a fork, and before any change to them goes on.
 */
#include "share/owner.h"

#include "config/settings.h"
#include "share/discards.h"
#include "share/view.h"
#include "shm/capacity.h"
#include "util/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { STACK_REACH = 64 << 10 /* more than a move needs */ };

/* A neighbour that keeps its view for this long is stopped or dead. */
static const uint64_t PATIENCE = CH3RMA_SECOND;
static const uint64_t DOZE = 10 * CH3RMA_MICROSECOND;
static const uint32_t ALL_SLOTS = UINT32_MAX;

struct ch3rma_owner ch3rma_owner = {.lock = PTHREAD_MUTEX_INITIALIZER};
static struct ch3rma_owner *const owner = &ch3rma_owner;

/* None of these can fail with valid arguments. */
void ch3rma_owner_lock(sigset_t *before)
{
    sigset_t all;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, before);
    (void)pthread_mutex_lock(&owner->lock);
}

void ch3rma_owner_unlock(const sigset_t *before)
{
    (void)pthread_mutex_unlock(&owner->lock);
    (void)pthread_sigmask(SIG_SETMASK, before, NULL);
}

/* A program's only thread is the one that asks for the move, or whose event is unread. */
bool ch3rma_owner_may_block(void)
{
    return owner->holds_kernel || ch3rma_settings.share_pages == CH3RMA_SHARE_PAGES_YES ||
           ch3rma_program_threads() == 1;
}

uint32_t ch3rma_owner_safe_from_unmaps(void)
{
    return owner->unexposed != 0 && ch3rma_program_threads() > 1 ? ~owner->unexposed : ALL_SLOTS;
}

static uint32_t movable_among(uint32_t slots)
{
    return slots != 0 && ch3rma_owner_may_block() ? slots & ch3rma_owner_safe_from_unmaps() : 0;
}

/* ---- Publishing and revoking ---- */

void ch3rma_owner_publish(int slot)
{
    struct ch3rma_extent_entry *entry = &owner->header->extents[slot];
    entry->start = owner->extents[slot].pages.start;
    entry->end = owner->extents[slot].pages.end;
    entry->descriptor = owner->extents[slot].descriptor;
    atomic_fetch_add(&entry->generation, 1);
    atomic_fetch_or(&owner->header->published, UINT32_C(1) << slot);
}

static void revoke_views(uint32_t slots)
{
    const uint32_t revoked = atomic_fetch_and(&owner->header->published, ~slots) & slots;
    for (uint32_t left = revoked; left != 0; left &= left - 1) {
        atomic_fetch_add(&owner->header->extents[__builtin_ctz(left)].generation, 1);
        owner->revoked_at[__builtin_ctz(left)] = ch3rma_now();
    }
    if (revoked != 0)
        ch3rma_views_tell_neighbours();
}

static bool outwait_viewers(int slot)
{
    const struct timespec doze = ch3rma_timespec(DOZE);
    while (atomic_load(&owner->header->extents[slot].viewers) != 0) {
        if (ch3rma_now() > owner->revoked_at[slot] + PATIENCE)
            return false;
        (void)nanosleep(&doze, NULL); /* signals are blocked */
    }
    return true;
}

static uint32_t existing(void)
{
    uint32_t slots = 0;
    for (int slot = 0; slot < CH3RMA_EXTENTS; slot++)
        slots |= (uint32_t)ch3rma_extent_exists(slot) << slot;
    return slots;
}

/* A library of coroutines may have taken a stack from it since. */
static bool holds_own_stack(const struct ch3rma_extent *extent)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    for (size_t k = 0; k < extent->piece_count; k++)
        if (frame > extent->pieces[k].span.start - STACK_REACH &&
            frame < extent->pieces[k].span.end + STACK_REACH)
            return true;
    return false;
}

uint32_t ch3rma_owner_move_out(uint32_t slots)
{
    slots &= existing();
    revoke_views(slots);
    const uint32_t movable = movable_among(slots);
    for (uint32_t left = owner->forks == 0 ? slots : 0; left != 0; left &= left - 1) {
        const int slot = __builtin_ctz(left);
        struct ch3rma_extent *extent = &owner->extents[slot];
        if (outwait_viewers(slot) && ch3rma_extent_find_pieces(&owner->mover, extent) &&
            ((movable >> slot & 1) != 0 || extent->piece_count == 0) && !holds_own_stack(extent))
            owner->counts.moves_out += ch3rma_extent_move_out(&owner->mover, extent);
    }
    return slots & existing();
}

/* ---- Events ---- */

static void discard(uint32_t slots, struct ch3rma_span addresses)
{
    for (; slots != 0; slots &= slots - 1) {
        struct ch3rma_extent *extent = &owner->extents[__builtin_ctz(slots)];
        if (owner->forks == 0) /* otherwise a child is about to need the pieces as they are */
            (void)ch3rma_extent_find_pieces(&owner->mover, extent); /* or there are none */
        ch3rma_extent_discard(extent, addresses);
    }
}

/* In the extents that remain, discarded pages must be zeros before the thread goes on and stores to
 * them. Only a discard that /proc does not show is made up for afterwards. */
static void read_event(uint32_t remaining, bool waiters_were_woken)
{
    struct ch3rma_discards done = {0};
    struct uffd_msg message;
    if (remaining != 0)
        ch3rma_discards_find(waiters_were_woken, &done);
    for (size_t k = 0; k < done.count; k++)
        discard(remaining, done.pages[k]);
    if (!ch3rma_vm_next_event(owner->mover.watcher, &message) || message.event != UFFD_EVENT_REMOVE)
        return;
    const struct ch3rma_span pages = {message.arg.remove.start, message.arg.remove.end};
    if (!ch3rma_discards_include(&done, pages))
        discard(remaining, pages);
}

/* Reading an event lets its thread go on, and only then tells which range it was for. So every
 * extent moves out first. */
static void run(const struct ch3rma_thread *self)
{
    struct pollfd sources[] = {{.fd = owner->mover.watcher, .events = POLLIN},
                               {.fd = owner->stop_signal, .events = POLLIN}};
    bool waiters_were_woken = false;
    while (!ch3rma_thread_must_stop(self)) {
        if (poll(sources, 2, -1) <= 0 || sources[0].revents == 0)
            continue;
        sigset_t before;
        ch3rma_owner_lock(&before);
        read_event(ch3rma_owner_move_out(ALL_SLOTS), waiters_were_woken);
        ch3rma_owner_unlock(&before);
        waiters_were_woken = poll(sources, 1, 0) != 0;
    }
}

void ch3rma_share_settle(struct ch3rma_span bytes)
{
    bool overlaps = false;
    for (uint32_t left = owner->heap == NULL ? 0 : atomic_load(&owner->header->published);
         left != 0; left &= left - 1) {
        const struct ch3rma_extent_entry *entry = &owner->header->extents[__builtin_ctz(left)];
        overlaps |= entry->start < bytes.end && bytes.start < entry->end;
    }
    if (!overlaps || !ch3rma_vm_is_changing(owner->mover.watcher))
        return;
    sigset_t before;
    ch3rma_owner_lock(&before);
    revoke_views(ALL_SLOTS);
    ch3rma_owner_unlock(&before);
}

/* ---- Forks. The lock is not held across one: an event's thread may hold malloc's. ---- */

static void before_fork(void)
{
    sigset_t before;
    ch3rma_owner_lock(&before);
    (void)ch3rma_owner_move_out(movable_among(existing()));
    for (uint32_t remaining = existing(); remaining != 0; remaining &= remaining - 1) {
        struct ch3rma_extent *extent = &owner->extents[__builtin_ctz(remaining)];
        if (owner->forks != 0 || ch3rma_extent_find_pieces(&owner->mover, extent))
            ch3rma_extent_snapshot(extent);
    }
    owner->forks++;
    ch3rma_owner_unlock(&before);
}

static void in_parent(void)
{
    sigset_t before;
    ch3rma_owner_lock(&before);
    owner->forks--;
    for (uint32_t left = owner->forks == 0 ? existing() : 0; left != 0; left &= left - 1)
        ch3rma_extent_drop_snapshot(&owner->extents[__builtin_ctz(left)]);
    ch3rma_owner_unlock(&before);
}

static void close_descriptors(void)
{
    const int descriptors[] = {owner->mover.blocker, owner->mover.watcher, owner->mover.maps,
                               owner->stop_signal};
    for (size_t k = 0; k < sizeof descriptors / sizeof *descriptors; k++)
        if (descriptors[k] >= 0)
            (void)close(descriptors[k]);
    owner->heap = NULL;
}

static void in_child(void)
{
    for (uint32_t left = existing(); left != 0; left &= left - 1)
        ch3rma_extent_adopt_snapshot(&owner->extents[__builtin_ctz(left)]);
    if (owner->heap != NULL)
        close_descriptors();
    *owner = (struct ch3rma_owner){.lock = PTHREAD_MUTEX_INITIALIZER, .has_fork_handlers = true};
}

/* ---- Start and stop ---- */

static bool remap_registered(uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty)
{
    return ch3rma_views_remap(owner->mover.blocker, from, bytes, to, leave_empty);
}

/* Whatever it returns, the caller closes the descriptors. */
static enum ch3rma_refusal open_descriptors(void)
{
    const uint64_t blocking = UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE;
    const uint64_t watching = blocking | UFFD_FEATURE_EVENT_UNMAP | CH3RMA_UFFD_FEATURE_WP_SHMEM;
    struct ch3rma_mover *mover = &owner->mover;
    *mover = (struct ch3rma_mover){-1, -1, -1, .remap_registered = remap_registered};
    owner->stop_signal = -1;
    if (ch3rma_settings.share_pages == CH3RMA_SHARE_PAGES_NO || !ch3rma_settings.userfaultfd)
        return CH3RMA_REFUSAL_OFF;
    if (!ch3rma_vm_is_unlimited() || ch3rma_capacity_is_strict())
        return CH3RMA_REFUSAL_LIMITS;
    owner->stop_signal = eventfd(0, EFD_CLOEXEC);
    mover->maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (owner->stop_signal < 0 || mover->maps < 0 || !ch3rma_vm_can_spare(mover->maps))
        return CH3RMA_REFUSAL_RESOURCES;
    mover->watcher = ch3rma_vm_open_uffd(watching, &owner->holds_kernel);
    if (mover->watcher < 0)
        return CH3RMA_REFUSAL_NO_USERFAULTFD;
    mover->blocker = ch3rma_vm_open_uffd(blocking | CH3RMA_UFFD_FEATURE_MOVE, &owner->holds_kernel);
    mover->proves = mover->blocker >= 0;
    if (!mover->proves && ch3rma_settings.share_pages == CH3RMA_SHARE_PAGES_YES)
        mover->blocker = ch3rma_vm_open_uffd(blocking, &owner->holds_kernel);
    return mover->blocker >= 0 ? CH3RMA_REFUSAL_NONE : CH3RMA_REFUSAL_OLD_KERNEL;
}

static bool lacks_privilege(void)
{
    return !owner->holds_kernel && ch3rma_settings.share_pages != CH3RMA_SHARE_PAGES_YES;
}

enum ch3rma_refusal ch3rma_share_probe(void)
{
    const enum ch3rma_refusal refusal = open_descriptors();
    close_descriptors();
    return refusal == CH3RMA_REFUSAL_NONE && lacks_privilege() ? CH3RMA_REFUSAL_THREADS : refusal;
}

static bool publish_in(struct ch3rma_segment_header *header)
{
    if (owner->header != header) {
        sigset_t before;
        ch3rma_owner_lock(&before);
        owner->header = header;
        ch3rma_owner_unlock(&before);
    }
    return ch3rma_views_start(header);
}

static bool start_threads(const struct ch3rma_heap *heap)
{
    owner->has_fork_handlers =
        owner->has_fork_handlers || pthread_atfork(before_fork, in_parent, in_child) == 0;
    return owner->has_fork_handlers && publish_in(heap->segment.header) &&
           ch3rma_thread_start(&owner->thread, "ch3rma-pages", run) == CH3RMA_OK;
}

enum ch3rma_refusal ch3rma_owner_start(const struct ch3rma_heap *heap, bool host_uses_cma)
{
    if (owner->heap != NULL)
        return publish_in(heap->segment.header) ? CH3RMA_REFUSAL_NONE : CH3RMA_REFUSAL_RESOURCES;
    enum ch3rma_refusal refusal = open_descriptors();
    if (refusal == CH3RMA_REFUSAL_NONE && lacks_privilege() && host_uses_cma)
        refusal = CH3RMA_REFUSAL_HOST_CMA;
    if (refusal == CH3RMA_REFUSAL_NONE && !ch3rma_owner_may_block())
        refusal = CH3RMA_REFUSAL_THREADS;
    if (refusal == CH3RMA_REFUSAL_NONE && !start_threads(heap))
        refusal = CH3RMA_REFUSAL_RESOURCES;
    if (refusal == CH3RMA_REFUSAL_NONE)
        owner->heap = heap;
    else
        close_descriptors();
    return refusal;
}

static void wake_thread(void)
{
    (void)eventfd_write(owner->stop_signal, 1); /* its count cannot overflow */
}

/* Extents that remain still need both threads, which then outlive the segment. */
void ch3rma_share_stop(void)
{
    static struct ch3rma_segment_header unseen;
    sigset_t before;
    ch3rma_owner_lock(&before);
    const uint32_t remaining = owner->heap == NULL ? 0 : ch3rma_owner_move_out(ALL_SLOTS);
    owner->header = &unseen;
    ch3rma_owner_unlock(&before);
    if (owner->heap != NULL && remaining == 0) {
        ch3rma_thread_stop(&owner->thread, wake_thread);
        close_descriptors();
    }
    ch3rma_views_stop();
    if (remaining != 0 && !ch3rma_views_start(&unseen))
        ch3rma_say("pages that are still shared cannot be looked after: %s", ch3rma_explanation());
}
