#include "share/vm.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { LARGEST_GUARD = 1 << 20, LISTING_BYTES = 8192 /* more than the longest line */ };

static rlim_t limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : 0;
}

bool ch3rma_vm_is_unlimited(void)
{
    return limit_of(RLIMIT_AS) == RLIM_INFINITY && limit_of(RLIMIT_DATA) == RLIM_INFINITY &&
           limit_of(RLIMIT_FSIZE) == RLIM_INFINITY;
}

bool ch3rma_vm_can_spare(int descriptor)
{
    const int lowest_free = (int)syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, 0);
    if (lowest_free < 0)
        return false;
    (void)close(lowest_free);
    return (rlim_t)lowest_free < limit_of(RLIMIT_NOFILE) / 2;
}

/* ---- Mappings ---- */

static uintptr_t map(uintptr_t start, uint64_t bytes, int protection, int flags, int descriptor)
{
    const long mapped =
        syscall(SYS_mmap, start, bytes, (long)protection, (long)flags, (long)descriptor, 0L);
    return mapped == -1 ? 0 : (uintptr_t)mapped;
}

/* It fails only while the kernel is short of memory. A mapping of an extent's file that stayed
 * would be taken for a part of the program's. */
void ch3rma_vm_unmap(uintptr_t start, uint64_t bytes)
{
    while (bytes != 0 && syscall(SYS_munmap, start, bytes) != 0 && errno != EINVAL)
        (void)sched_yield();
}

uintptr_t ch3rma_vm_map_like(struct ch3rma_span like, int protection, int descriptor)
{
    const uint64_t bytes = ch3rma_span_bytes(like);
    const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const uintptr_t room = map(0, bytes + CH3RMA_HUGE_PAGE, PROT_NONE, anonymous, -1);
    if (room == 0)
        return 0;
    const uint64_t before = (like.start - room) % CH3RMA_HUGE_PAGE;
    ch3rma_vm_unmap(room, before);
    ch3rma_vm_unmap(room + before + bytes, CH3RMA_HUGE_PAGE - before);
    const uintptr_t start = map(room + before, bytes, protection,
                                MAP_FIXED | (descriptor < 0 ? anonymous : MAP_SHARED), descriptor);
    if (start == 0)
        ch3rma_vm_unmap(room + before, bytes);
    return start;
}

bool ch3rma_vm_remap(uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty)
{
    const long flags = MREMAP_MAYMOVE | MREMAP_FIXED | (leave_empty ? MREMAP_DONTUNMAP : 0);
    return syscall(SYS_mremap, from, bytes, bytes, flags, to) != -1;
}

bool ch3rma_vm_advise(uintptr_t start, uint64_t bytes, int advice)
{
    return syscall(SYS_madvise, start, bytes, (long)advice) == 0;
}

/* A line is "start-end rwxp offset major:minor inode name". */
static struct ch3rma_vma parse(char *line, const struct ch3rma_vma *below)
{
    struct ch3rma_vma vma = {.span.start = strtoull(line, &line, 16)};
    vma.span.end = strtoull(line + 1, &line, 16);
    vma.protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                     (line[3] == 'x' ? PROT_EXEC : 0);
    vma.shared = line[4] == 's';
    vma.offset = strtoull(line + 5, &line, 16);
    const unsigned major = (unsigned)strtoull(line, &line, 16);
    vma.device = makedev(major, (unsigned)strtoull(line + 1, &line, 16));
    vma.inode = strtoull(line, &line, 10);
    vma.stack = strstr(line, "[stack]") != NULL ||
                (below->protection == PROT_NONE && below->span.end == vma.span.start &&
                 ch3rma_span_bytes(below->span) <= LARGEST_GUARD);
    return vma;
}

bool ch3rma_vm_list(int maps, void (*visit)(const struct ch3rma_vma *vma, void *context),
                    void *context)
{
    char text[LISTING_BYTES];
    struct ch3rma_vma vma = {0};
    size_t kept = 0;
    for (off_t position = 0;;) {
        const ssize_t more = pread(maps, text + kept, sizeof text - kept, position);
        if (more <= 0)
            return more == 0 && kept == 0;
        position += more;
        kept += (size_t)more;
        char *line = text;
        for (char *end; (end = memchr(line, '\n', kept)) != NULL; line = end + 1) {
            *end = '\0';
            kept -= (size_t)(end + 1 - line);
            vma = parse(line, &vma);
            visit(&vma, context);
        }
        memmove(text, line, kept);
    }
}

/* ---- userfaultfd ---- */

/* Linux 6.1: a site can give the privilege through this file's mode. */
static int open_through_device(int flags)
{
    const int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
    if (device < 0)
        return -1;
    const int uffd = ioctl(device, _IO(UFFDIO, 0), flags);
    (void)close(device);
    return uffd;
}

int ch3rma_vm_open_uffd(uint64_t features, bool *holds_kernel)
{
    const int flags = O_CLOEXEC | O_NONBLOCK;
    int uffd = (int)syscall(SYS_userfaultfd, flags);
    if (uffd < 0)
        uffd = open_through_device(flags);
    *holds_kernel = uffd >= 0;
    if (uffd < 0)
        uffd = (int)syscall(SYS_userfaultfd, flags | UFFD_USER_MODE_ONLY);
    struct uffdio_api handshake = {.api = UFFD_API, .features = features};
    if (uffd < 0 || ioctl(uffd, UFFDIO_API, &handshake) == 0)
        return uffd;
    (void)close(uffd);
    return -1;
}

static struct uffdio_range range_of(struct ch3rma_span pages)
{
    return (struct uffdio_range){pages.start, ch3rma_span_bytes(pages)};
}

bool ch3rma_vm_register(int uffd, struct ch3rma_span pages, uint64_t mode)
{
    struct uffdio_register request = {.range = range_of(pages), .mode = mode};
    return ioctl(uffd, UFFDIO_REGISTER, &request) == 0;
}

/* Either has nothing to do if the program has unmapped the range. Any other failure would leave
 * threads asleep. */
static void insist(int uffd, unsigned long request, struct ch3rma_span pages)
{
    struct uffdio_range range = range_of(pages);
    while (ioctl(uffd, request, &range) != 0 && errno == ENOMEM)
        continue;
}

void ch3rma_vm_unregister(int uffd, struct ch3rma_span pages)
{
    insist(uffd, UFFDIO_UNREGISTER, pages);
}

void ch3rma_vm_wake(int uffd, struct ch3rma_span pages)
{
    insist(uffd, UFFDIO_WAKE, pages);
}

bool ch3rma_vm_next_event(int uffd, struct uffd_msg *message)
{
    return read(uffd, message, sizeof *message) == sizeof *message;
}

/* The kernel tests this before it looks at the request, which is empty. */
bool ch3rma_vm_is_changing(int uffd)
{
    struct uffdio_zeropage nothing = {0};
    return ioctl(uffd, UFFDIO_ZEROPAGE, &nothing) != 0 && errno == EAGAIN;
}

struct continue_request {
    struct uffdio_range range;
    uint64_t mode;
    int64_t mapped;
};

/* The kernel looks for the mapping before it refuses UFFDIO_CONTINUE on anonymous memory. */
bool ch3rma_vm_is_registered(int uffd, struct ch3rma_span pages)
{
    struct continue_request request = {.range = range_of(pages)};
    return ioctl(uffd, _IOWR(UFFDIO, 7, struct continue_request), &request) == 0 || errno != ENOENT;
}

struct move_request {
    uint64_t to, from, bytes, mode;
    int64_t moved;
};

uint64_t ch3rma_vm_move(int uffd, uintptr_t from, uint64_t bytes, uintptr_t to)
{
    enum { ALLOW_HOLES = 2 };
    struct move_request request = {.to = to, .from = from, .bytes = bytes, .mode = ALLOW_HOLES};
    if (ioctl(uffd, _IOWR(UFFDIO, 5, struct move_request), &request) == 0)
        return bytes;
    return request.moved > 0 ? (uint64_t)request.moved : 0;
}
