#include "dreg/uffd.h"

#include "util/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What headers before Linux 5.13 lack. The running kernel decides whether it works. */
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif
#ifndef UFFDIO_CONTINUE
struct uffdio_continue {
    struct uffdio_range range;
    uint64_t mode;
    int64_t mapped;
};
#define UFFDIO_CONTINUE _IOWR(UFFDIO, 0x07, struct uffdio_continue)
#endif

/* What this kernel can do. Every open finds the same. */
static atomic_bool write_protects, continues;

static struct uffdio_range range_of(struct ch3rma_span pages)
{
    return (struct uffdio_range){.start = pages.start, .len = ch3rma_span_bytes(pages)};
}

static bool register_in_mode(int descriptor, struct ch3rma_span pages, bool write_protect)
{
    struct uffdio_register request = {.range = range_of(pages),
                                      .mode = write_protect ? UFFDIO_REGISTER_MODE_WP
                                                            : UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(descriptor, UFFDIO_REGISTER, &request) == 0;
}

bool ch3rma_uffd_write_protects(void)
{
    return write_protects;
}

bool ch3rma_uffd_register(int descriptor, struct ch3rma_span pages)
{
    return register_in_mode(descriptor, pages, write_protects);
}

/* UFFDIO_CONTINUE has nothing to do on our memory; we want the checks that it makes first. It
 * refuses with EAGAIN from before a registered mapping changes until the event has been read, and
 * with ENOENT unless the range lies in one registered mapping. Past those, anonymous memory gives
 * EINVAL, and shared or huge pages EEXIST or EFAULT. */
static enum ch3rma_watch_state state_by_continue(int descriptor, struct ch3rma_span pages)
{
    struct uffdio_continue request = {.range = range_of(pages)};
    switch (ioctl(descriptor, UFFDIO_CONTINUE, &request) == 0 ? 0 : errno) {
    case 0:
    case EINVAL:
    case EEXIST:
    case EFAULT:
        return CH3RMA_WATCH_INTACT;
    case ENOENT:
        return CH3RMA_WATCH_LOST;
    case EAGAIN:
        return CH3RMA_WATCH_UNSETTLED;
    default:
        return CH3RMA_WATCH_UNKNOWN;
    }
}

/* Before Linux 5.13, UFFDIO_ZEROPAGE makes the same checks. It then stops at the first page that is
 * present, as pinned ones are. An absent one reads as zeros with or without it. */
static enum ch3rma_watch_state state_by_zeropage(int descriptor, struct ch3rma_span pages)
{
    struct uffdio_zeropage request = {.range = range_of(pages)};
    switch (ioctl(descriptor, UFFDIO_ZEROPAGE, &request) == 0 ? 0 : errno) {
    case 0:
    case EEXIST:
        return CH3RMA_WATCH_INTACT;
    case ENOENT:
        return CH3RMA_WATCH_LOST;
    case EAGAIN:
        return CH3RMA_WATCH_UNSETTLED;
    default:
        return CH3RMA_WATCH_UNKNOWN;
    }
}

enum ch3rma_watch_state ch3rma_uffd_state(int descriptor, struct ch3rma_span pages)
{
    return continues ? state_by_continue(descriptor, pages) : state_by_zeropage(descriptor, pages);
}

int ch3rma_uffd_read(int descriptor, struct ch3rma_uffd_event *event)
{
    struct uffd_msg message = {0};
    if (read(descriptor, &message, sizeof message) < 0)
        return errno;
    if (message.event == UFFD_EVENT_REMAP) { /* what the move lands on gets an event of its own */
        const uint64_t bytes = message.arg.remap.len;
        event->replaced =
            (struct ch3rma_span){message.arg.remap.from, message.arg.remap.from + bytes};
        event->registered =
            (struct ch3rma_span){message.arg.remap.to, message.arg.remap.to + bytes};
    } else if (message.event == UFFD_EVENT_UNMAP || message.event == UFFD_EVENT_REMOVE) {
        event->replaced = (struct ch3rma_span){message.arg.remove.start, message.arg.remove.end};
        event->registered =
            message.event == UFFD_EVENT_REMOVE ? event->replaced : (struct ch3rma_span){0};
    } else {
        event->replaced = (struct ch3rma_span){0, UINTPTR_MAX};
        event->registered = ch3rma_span_of_pages(ch3rma_pointer(message.arg.pagefault.address), 1);
    }
    return 0;
}

/* `trial` asks for no events, so nobody has to read it while the page is unmapped. */
static ch3rma_status try_on_a_page(int trial)
{
    const size_t bytes = ch3rma_page_bytes();
    void *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "cannot map a page: %s", strerror(errno));

    const struct ch3rma_span span = ch3rma_span_of_pages(page, bytes);
    continues = state_by_continue(trial, span) == CH3RMA_WATCH_LOST;
    const bool sees_loss = ch3rma_uffd_state(trial, span) == CH3RMA_WATCH_LOST;
    write_protects = register_in_mode(trial, span, true);
    const ch3rma_status status =
        sees_loss && ch3rma_uffd_register(trial, span) &&
                ch3rma_uffd_state(trial, span) == CH3RMA_WATCH_INTACT
            ? CH3RMA_OK
            : CH3RMA_FAIL(CH3RMA_ERR_OTHER, "userfaultfd cannot tell which memory it watches");
    (void)munmap(page, bytes); /* a failure costs one untouched page */
    return status;
}

static ch3rma_status create(uint64_t features, int *descriptor)
{
    int made = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (made < 0 && errno == EINVAL) /* the flag is from Linux 5.11 */
        made = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (made < 0)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "userfaultfd is refused: %s", strerror(errno));
    struct uffdio_api handshake = {.api = UFFD_API, .features = features};
    if (ioctl(made, UFFDIO_API, &handshake) != 0) {
        ch3rma_explain("userfaultfd reports no unmapping: %s", strerror(errno));
        (void)close(made);
        return CH3RMA_ERR_OTHER;
    }
    *descriptor = made;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_uffd_open(int *descriptor)
{
    int trial = -1;
    ch3rma_status status = create(0, &trial);
    if (status != CH3RMA_OK)
        return status;
    status = try_on_a_page(trial);
    (void)close(trial);
    if (status != CH3RMA_OK)
        return status;
    return create(UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE,
                  descriptor);
}

void ch3rma_uffd_unregister(int descriptor, struct ch3rma_span pages)
{
    struct uffdio_range range = range_of(pages);
    (void)ioctl(descriptor, UFFDIO_UNREGISTER, &range);
}
