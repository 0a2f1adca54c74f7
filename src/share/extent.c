#include "share/extent.h"

#include "util/bytes.h"
#include "util/numa.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    READ_WRITE = PROT_READ | PROT_WRITE,
    COLLAPSE = 25, /* MADV_COLLAPSE, Linux 6.1 */
    SMALLEST_PAGE = 4096,
    MOST_TRIES = 1000,
};

/* The file is sparse and all but endless, so that mremap grows a piece into zeros. */
static const off_t FILE_BYTES = (off_t)1 << 47;

/* The file is aligned like the addresses, so that both can have huge pages. */
static off_t position_of(const struct ch3rma_extent *extent, uint64_t offset)
{
    return (off_t)(extent->pages.start % CH3RMA_HUGE_PAGE + offset);
}

static struct ch3rma_span span_at(uintptr_t start, uint64_t bytes)
{
    return (struct ch3rma_span){start, start + bytes};
}

/* For a step after the point of no return, which only the kernel's own shortage can fail. */
static void try_again(int *tries)
{
    if (++*tries < MOST_TRIES) {
        (void)nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        return;
    }
    static const char message[] = "ch3rma: the kernel refuses to put a window's pages back\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

static void must_remap(uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty)
{
    for (int tries = 0; !ch3rma_vm_remap(from, bytes, to, leave_empty);)
        try_again(&tries);
}

static void end(struct ch3rma_extent *extent)
{
    ch3rma_vm_unmap(extent->shell.start, ch3rma_span_bytes(extent->shell));
    (void)close(extent->descriptor);
    *extent = (struct ch3rma_extent){0};
}

/* Lets all threads go on that a move has held up. */
static void unblock(const struct ch3rma_mover *mover, struct ch3rma_span pages)
{
    struct uffd_msg message;
    ch3rma_vm_wake(mover->blocker, pages);
    while (ch3rma_vm_next_event(mover->blocker, &message))
        continue;
}

void ch3rma_extent_discard(const struct ch3rma_extent *extent, struct ch3rma_span addresses)
{
    for (size_t k = 0; k < extent->piece_count; k++) {
        const struct ch3rma_piece *piece = &extent->pieces[k];
        const uint64_t start = ch3rma_max(addresses.start, piece->span.start);
        const uint64_t end = ch3rma_min(addresses.end, piece->span.end);
        for (int tries = 0;
             start < end &&
             fallocate(extent->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                       position_of(extent, piece->offset + start - piece->span.start),
                       (off_t)(end - start)) != 0;)
            try_again(&tries);
    }
}

/* ---- In ---- */

static bool is_mostly_resident(uintptr_t start, uint64_t bytes)
{
    unsigned char resident[CH3RMA_HUGE_PAGE / SMALLEST_PAGE];
    const size_t pages = bytes / ch3rma_page_bytes();
    size_t count = 0;
    if (syscall(SYS_mincore, start, bytes, resident) != 0)
        return false;
    for (size_t k = 0; k < pages; k++)
        count += resident[k] & 1;
    return count >= pages - pages / 4;
}

/* Up to a huge page. What the program has never touched stays without memory. */
static void copy_block(uintptr_t to, uintptr_t from, uint64_t bytes, bool to_file)
{
    const size_t page = ch3rma_page_bytes();
    if (!is_mostly_resident(from, bytes)) {
        for (uint64_t at = 0; at < bytes; at += page) {
            const char *source = ch3rma_pointer(from + at);
            if (source[0] != 0 || memcmp(source, source + 1, page - 1) != 0)
                memcpy(ch3rma_pointer(to + at), source, page);
        }
        return;
    }
    /* One huge page is far quicker to make and to map than a quarter of its small ones. The kernel
     * collapses only a range that has a page. Without either advice, this is merely slower. */
    *(volatile char *)ch3rma_pointer(to) = 0;
    if (!to_file || bytes < CH3RMA_HUGE_PAGE / 4 ||
        !ch3rma_vm_advise(to - to % CH3RMA_HUGE_PAGE, CH3RMA_HUGE_PAGE, COLLAPSE))
        (void)ch3rma_vm_advise(to, bytes, MADV_POPULATE_WRITE);
    memcpy(ch3rma_pointer(to), ch3rma_pointer(from), bytes);
}

/* Frees the source as it goes, so that the process never needs the memory twice. */
static void drain_into(uintptr_t to, uintptr_t from, uint64_t bytes, bool to_file)
{
    for (uint64_t at = 0, step = 0; at < bytes; at += step) {
        step = ch3rma_min(bytes - at, CH3RMA_HUGE_PAGE - (from + at) % CH3RMA_HUGE_PAGE);
        copy_block(to + at, from + at, step, to_file);
        (void)ch3rma_vm_advise(from + at, step, MADV_DONTNEED); /* or they go at the end */
    }
}

/* The proof: the kernel moves no page that is pinned. It also refuses one that a fork has shared,
 * until that is written to. */
static bool move_all(const struct ch3rma_mover *mover, uintptr_t from, uint64_t bytes, uintptr_t to)
{
    uint64_t moved = 0;
    if (ch3rma_vm_register(mover->blocker, span_at(to, bytes), UFFDIO_REGISTER_MODE_MISSING)) {
        for (int futile = 0; moved < bytes && futile < 3;) {
            const uint64_t more =
                ch3rma_vm_move(mover->blocker, from + moved, bytes - moved, to + moved);
            moved += more;
            futile = more == 0 ? futile + 1 : 0;
            if (moved < bytes) /* if this fails, so does the next move */
                (void)ch3rma_vm_advise(from + moved,
                                       ch3rma_min(bytes - moved, 16 * ch3rma_page_bytes()),
                                       MADV_POPULATE_WRITE);
        }
        ch3rma_vm_unregister(mover->blocker, span_at(to, bytes));
    }
    if (moved < bytes)
        drain_into(from, to, moved, false);
    return moved == bytes;
}

static bool create_file(struct ch3rma_extent *extent)
{
    struct stat facts;
    extent->descriptor = memfd_create("ch3rma-pages", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (extent->descriptor < 0)
        return false;
    if (fchmod(extent->descriptor, S_IRUSR | S_IWUSR) != 0 ||
        ftruncate(extent->descriptor, FILE_BYTES) != 0 || fstat(extent->descriptor, &facts) != 0) {
        (void)close(extent->descriptor);
        return false;
    }
    extent->device = facts.st_dev;
    extent->inode = facts.st_ino;
    return true;
}

/* Empties the range, and holds up whoever touches it. */
static enum ch3rma_refusal set_aside(const struct ch3rma_mover *mover, struct ch3rma_extent *extent)
{
    if (!ch3rma_vm_register(mover->blocker, extent->pages, UFFDIO_REGISTER_MODE_MISSING))
        return CH3RMA_REFUSAL_WATCHED;
    if (mover->remap_registered(extent->pages.start, ch3rma_span_bytes(extent->pages),
                                extent->shell.start, true)) {
        ch3rma_vm_unregister(mover->blocker, extent->shell);
        return CH3RMA_REFUSAL_NONE;
    }
    ch3rma_vm_unregister(mover->blocker, extent->pages);
    return CH3RMA_REFUSAL_RESOURCES;
}

/* `file` maps the file, and `staging` is spare memory. */
static enum ch3rma_refusal replace(const struct ch3rma_mover *mover, struct ch3rma_extent *extent,
                                   uintptr_t file, uintptr_t staging)
{
    const uint64_t bytes = ch3rma_span_bytes(extent->pages);
    const enum ch3rma_refusal refusal = set_aside(mover, extent);
    if (refusal != CH3RMA_REFUSAL_NONE)
        return refusal;
    if (mover->proves && !move_all(mover, extent->shell.start, bytes, staging)) {
        must_remap(extent->shell.start, bytes, extent->pages.start, false);
        extent->shell = (struct ch3rma_span){0};
        return CH3RMA_REFUSAL_PINNED;
    }
    drain_into(file, mover->proves ? staging : extent->shell.start, bytes, true);
    for (struct uffd_msg message; ch3rma_vm_next_event(mover->blocker, &message);)
        if (message.event == UFFD_EVENT_REMOVE)
            ch3rma_extent_discard(
                extent, (struct ch3rma_span){message.arg.remove.start, message.arg.remove.end});
    must_remap(file, bytes, extent->pages.start, false);
    return CH3RMA_REFUSAL_NONE;
}

/* No page is ever protected: this asks only for the events. */
static void watch(const struct ch3rma_mover *mover, struct ch3rma_span pages)
{
    for (int tries = 0; !ch3rma_vm_register(mover->watcher, pages, UFFDIO_REGISTER_MODE_WP);)
        try_again(&tries);
}

enum ch3rma_refusal ch3rma_extent_move_in(const struct ch3rma_mover *mover,
                                          struct ch3rma_span pages, int numa_node,
                                          struct ch3rma_extent *extent)
{
    const uint64_t bytes = ch3rma_span_bytes(pages);
    *extent = (struct ch3rma_extent){.pages = pages, .pieces[0].span = pages, .piece_count = 1};
    if (!create_file(extent)) {
        *extent = (struct ch3rma_extent){0};
        return CH3RMA_REFUSAL_RESOURCES;
    }
    const struct ch3rma_span whole = ch3rma_huge_pages_of(pages);
    const uint64_t before = pages.start - whole.start;
    const uintptr_t file = ch3rma_vm_map_like(whole, READ_WRITE, extent->descriptor);
    const uintptr_t staging = ch3rma_vm_map_like(pages, READ_WRITE, -1);
    const uintptr_t shell = ch3rma_vm_map_like(pages, PROT_NONE, -1);
    extent->shell = span_at(shell, shell != 0 ? bytes : 0);
    enum ch3rma_refusal refusal = CH3RMA_REFUSAL_RESOURCES;
    if (file != 0 && staging != 0 && shell != 0) {
        ch3rma_numa_prefer(numa_node, ch3rma_pointer(file), ch3rma_span_bytes(whole));
        refusal = replace(mover, extent, file + before, staging);
    }
    if (refusal == CH3RMA_REFUSAL_NONE)
        watch(mover, pages);
    unblock(mover, pages);
    ch3rma_vm_unmap(staging, staging != 0 ? bytes : 0);
    if (refusal == CH3RMA_REFUSAL_NONE) {
        ch3rma_vm_unmap(file, before);
        ch3rma_vm_unmap(file + before + bytes, whole.end - pages.end);
    } else {
        ch3rma_vm_unmap(file, file != 0 ? ch3rma_span_bytes(whole) : 0);
        end(extent);
    }
    return refusal;
}

/* ---- Out ---- */

static void note_piece(const struct ch3rma_vma *vma, void *context)
{
    struct ch3rma_extent *extent = context;
    if (vma->inode != extent->inode || vma->device != extent->device)
        return;
    if (extent->piece_count < CH3RMA_MOST_PIECES)
        extent->pieces[extent->piece_count] = (struct ch3rma_piece){
            vma->span, vma->offset - (uint64_t)position_of(extent, 0), vma->protection};
    extent->piece_count++;
}

static uint64_t bytes_in_use(const struct ch3rma_extent *extent)
{
    uint64_t bytes = 0;
    for (size_t k = 0; k < extent->piece_count; k++)
        bytes =
            ch3rma_max(bytes, extent->pieces[k].offset + ch3rma_span_bytes(extent->pieces[k].span));
    return bytes;
}

bool ch3rma_extent_find_pieces(const struct ch3rma_mover *mover, struct ch3rma_extent *extent)
{
    extent->piece_count = 0;
    if (!ch3rma_vm_list(mover->maps, note_piece, extent) ||
        extent->piece_count > CH3RMA_MOST_PIECES) {
        extent->piece_count = 0;
        return false;
    }
    const uint64_t bytes = bytes_in_use(extent);
    if (bytes <= ch3rma_span_bytes(extent->shell))
        return true;
    const long grown = syscall(SYS_mremap, extent->shell.start, ch3rma_span_bytes(extent->shell),
                               bytes, (long)MREMAP_MAYMOVE);
    if (grown == -1)
        extent->piece_count = 0;
    else
        extent->shell = span_at((uintptr_t)grown, bytes);
    return grown != -1;
}

/* Copies the file's data between two positions to the shell, and leaves out its holes. */
static void read_back(const struct ch3rma_extent *extent, off_t from, off_t until)
{
    const uintptr_t origin = extent->shell.start - (uintptr_t)position_of(extent, 0);
    const int file = extent->descriptor;
    for (int tries = 0; from < until;) {
        const off_t data = lseek(file, from, SEEK_DATA);
        if (data >= until || (data < 0 && errno == ENXIO))
            return;
        from = data > from ? data : from; /* if the kernel will not say, holes are copied too */
        const off_t hole = lseek(file, from, SEEK_HOLE);
        const size_t bytes = (size_t)((hole > from && hole < until ? hole : until) - from);
        (void)ch3rma_vm_advise(origin + (uintptr_t)from, bytes, MADV_POPULATE_WRITE); /* quicker */
        const ssize_t copied = pread(file, ch3rma_pointer(origin + (uintptr_t)from), bytes, from);
        if (copied > 0)
            from += copied;
        else
            try_again(&tries);
    }
}

/* From the end, since a sealed file can only shrink. */
static void drain_into_shell(const struct ch3rma_extent *extent)
{
    const off_t first = position_of(extent, 0);
    for (off_t until = position_of(extent, bytes_in_use(extent)); until > first;) {
        const off_t from = (until - 1) / CH3RMA_HUGE_PAGE * CH3RMA_HUGE_PAGE;
        read_back(extent, from > first ? from : first, until);
        (void)!ftruncate(extent->descriptor, from); /* or they go at the close */
        until = from;
    }
}

/* Another thread may have unmapped some of the blocked pages meanwhile, and mapped others there. */
static void place_where_blocked(int blocker, uintptr_t from, struct ch3rma_span pages)
{
    const uint64_t page = ch3rma_page_bytes();
    for (uint64_t at = pages.start, bytes = 0; at < pages.end; at += bytes) {
        bytes = pages.end - at;
        bool blocked = false;
        while (!(blocked = ch3rma_vm_is_registered(blocker, span_at(at, bytes))) && bytes > page)
            bytes = bytes / page / 2 * page;
        if (blocked)
            must_remap(from + at - pages.start, bytes, at, true);
    }
}

/* `mover` is NULL where nothing is blocked. */
static void place_shell(const struct ch3rma_mover *mover, const struct ch3rma_extent *extent)
{
    for (size_t k = 0; k < extent->piece_count; k++) {
        const struct ch3rma_piece *piece = &extent->pieces[k];
        const uint64_t bytes = ch3rma_span_bytes(piece->span);
        const uintptr_t from = extent->shell.start + piece->offset;
        for (int tries = 0; syscall(SYS_mprotect, from, bytes, (long)piece->protection) != 0;)
            try_again(&tries);
        if (mover != NULL)
            place_where_blocked(mover->blocker, from, piece->span);
        else
            must_remap(from, bytes, piece->span.start, true);
    }
}

static bool block(const struct ch3rma_mover *mover, struct ch3rma_span pages)
{
    const uint64_t bytes = ch3rma_span_bytes(pages);
    const uintptr_t empty = ch3rma_vm_map_like(pages, READ_WRITE, -1);
    if (empty == 0)
        return false;
    if (ch3rma_vm_register(mover->blocker, span_at(empty, bytes), UFFDIO_REGISTER_MODE_MISSING)) {
        ch3rma_vm_unregister(mover->watcher, pages);
        if (mover->remap_registered(empty, bytes, pages.start, false))
            return true;
        watch(mover, pages);
    }
    ch3rma_vm_unmap(empty, bytes);
    return false;
}

static void map_file_again(const struct ch3rma_mover *mover, const struct ch3rma_extent *extent,
                           const struct ch3rma_piece *piece)
{
    for (int tries = 0;
         syscall(SYS_mmap, piece->span.start, ch3rma_span_bytes(piece->span),
                 (long)piece->protection, (long)(MAP_SHARED | MAP_FIXED), (long)extent->descriptor,
                 position_of(extent, piece->offset)) == -1;)
        try_again(&tries);
    watch(mover, piece->span);
}

bool ch3rma_extent_move_out(const struct ch3rma_mover *mover, struct ch3rma_extent *extent)
{
    size_t blocked = 0;
    while (blocked < extent->piece_count && block(mover, extent->pieces[blocked].span))
        blocked++;
    /* The proof: the kernel seals no file that has a pinned page. */
    const bool moves =
        blocked == extent->piece_count &&
        (blocked == 0 || syscall(SYS_fcntl, extent->descriptor, F_ADD_SEALS, F_SEAL_WRITE) == 0);
    if (moves) {
        drain_into_shell(extent);
        place_shell(mover, extent);
    }
    for (size_t k = 0; !moves && k < blocked; k++)
        map_file_again(mover, extent, &extent->pieces[k]);
    for (size_t k = 0; k < blocked; k++)
        unblock(mover, extent->pieces[k].span);
    if (moves)
        end(extent);
    return moves;
}

/* ---- Forks ---- */

void ch3rma_extent_snapshot(const struct ch3rma_extent *extent)
{
    read_back(extent, position_of(extent, 0), position_of(extent, bytes_in_use(extent)));
}

void ch3rma_extent_drop_snapshot(const struct ch3rma_extent *extent)
{
    for (int tries = 0;
         !ch3rma_vm_advise(extent->shell.start, ch3rma_span_bytes(extent->shell), MADV_DONTNEED);)
        try_again(&tries);
}

void ch3rma_extent_adopt_snapshot(struct ch3rma_extent *extent)
{
    /* A child has no shell if the program told the kernel to keep the range from it. */
    if (ch3rma_vm_advise(extent->shell.start, ch3rma_span_bytes(extent->shell), MADV_NORMAL))
        place_shell(NULL, extent);
    end(extent);
}
