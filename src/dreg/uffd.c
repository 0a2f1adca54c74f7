#include "dreg/uffd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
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

static struct uffdio_range range_of(struct ch3rma_span pages)
{
    return (struct uffdio_range){.start = pages.start, .len = ch3rma_span_bytes(pages)};
}

bool ch3rma_uffd_register(int descriptor, struct ch3rma_span pages)
{
    struct uffdio_register request = {.range = range_of(pages), .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(descriptor, UFFDIO_REGISTER, &request) == 0;
}

/* UFFDIO_CONTINUE has nothing to do on our memory; we want the checks that it makes first. It
 * refuses with EAGAIN from before a registered mapping changes until the event has been read, and
 * with ENOENT unless the range lies in one registered mapping. Past those, anonymous memory gives
 * EINVAL, and shared or huge pages EEXIST or EFAULT. */
enum ch3rma_watch_state ch3rma_uffd_state(int descriptor, struct ch3rma_span pages)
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

int ch3rma_uffd_read(int descriptor, struct ch3rma_span *replaced)
{
    struct uffd_msg event = {0};
    if (read(descriptor, &event, sizeof event) < 0)
        return errno;
    if (event.event == UFFD_EVENT_REMAP) /* what the move lands on gets an event of its own */
        *replaced =
            (struct ch3rma_span){event.arg.remap.from, event.arg.remap.from + event.arg.remap.len};
    else if (event.event == UFFD_EVENT_UNMAP || event.event == UFFD_EVENT_REMOVE)
        *replaced = (struct ch3rma_span){event.arg.remove.start, event.arg.remove.end};
    else
        *replaced = (struct ch3rma_span){0, UINTPTR_MAX};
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
    ch3rma_status status = CH3RMA_OK;
    if (ch3rma_uffd_state(trial, span) != CH3RMA_WATCH_LOST)
        status = CH3RMA_FAIL(CH3RMA_ERR_OTHER, "userfaultfd is older than that of Linux 5.13");
    else if (!ch3rma_uffd_register(trial, span) ||
             ch3rma_uffd_state(trial, span) != CH3RMA_WATCH_INTACT)
        status = CH3RMA_FAIL(CH3RMA_ERR_OTHER, "userfaultfd has no write-protect mode here");
    (void)munmap(page, bytes); /* a failure costs one untouched page */
    return status;
}

static ch3rma_status create(uint64_t features, int *descriptor)
{
    const int made = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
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
