/* A device that has pinned the pages, as io_uring does for a registered buffer, never loses them.
 * Pages that must stay shared for that still behave like private ones.
 * ranks: 2
 * routes: shm
 * setting: CH3RMA_SHARE_PAGES=yes
 */
#include "sharing.h"

#include <linux/io_uring.h>
#include <sys/uio.h>

enum { BYTES = 4 * PAGE, LAST_PAGE = BYTES - PAGE };

/* The first request of a new ring needs none of its indices but the tail. */
static int pin(char *page)
{
    struct io_uring_params parameters = {0};
    const struct iovec buffer = {page, PAGE};
    const int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring < 0 || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1))
        skip("io_uring cannot register a buffer here");
    char *indices = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    if (indices == MAP_FAILED || request == MAP_FAILED)
        give_up("cannot map the ring");
    *request = (struct io_uring_sqe){.opcode = IORING_OP_READ_FIXED,
                                     .fd = open("/dev/zero", O_RDONLY),
                                     .addr = (uintptr_t)page,
                                     .len = PAGE};
    *(unsigned *)(indices + parameters.sq_off.tail) = 1;
    munmap(request, PAGE);
    munmap(indices, PAGE);
    return ring;
}

/* Has the kernel write zeros through its pin, and lets go of that. */
static void check_pin_reaches(int ring, const char *page)
{
    CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1 &&
              holds_only(page, 0, PAGE),
          "the device has written to a page that the program no longer has");
    CHECK(!syscall(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, NULL, 0),
          "cannot unpin");
    close(ring);
}

static void pinned_before(void)
{
    char *memory = memset(new_pages(NULL, BYTES), 'x', BYTES);
    const int ring = pin(memory + LAST_PAGE);
    struct window window = window_over(CREATE, memory, BYTES);
    read_first_word(&window, 10 * EPOCHS_TO_SHARE);
    CHECK(!is_shared(memory) && holds_only(memory, 'x', BYTES), "pinned pages have moved");
    check_pin_reaches(ring, memory + LAST_PAGE);
    check_put_lands(&window, 0, 1);
    window_leave(&window);
    munmap(memory, BYTES);
}

static void pinned_after(void)
{
    char *memory = memset(new_pages(NULL, BYTES), 'x', BYTES);
    struct window window = window_over(CREATE, memory, BYTES);
    get_shared(&window);
    const int ring = pin(memory + LAST_PAGE);
    MPI_Barrier(WORLD);
    check_child_has_a_copy(memory, BYTES);
    check_put_lands(&window, 0, 1);
    window_leave(&window);
    CHECK(is_shared(memory), "pinned pages have moved out");
    check_pin_reaches(ring, memory + LAST_PAGE);
    CHECK(!madvise(memory, PAGE, MADV_DONTNEED) && holds_only(memory, 0, PAGE) &&
              !is_shared(memory),
          "pages that are no longer pinned stay shared");
    munmap(memory, BYTES);
}

int main(void)
{
    begin_sharing();
    pinned_before();
    pinned_after();

    char *memory = memset(new_pages(NULL, BYTES), 'x', BYTES);
    struct window window = window_over(CREATE, memory, BYTES);
    get_shared(&window);
    const int ring = pin(memory + LAST_PAGE);
    window_leave(&window);
    const int failed = end();
    check_child_has_a_copy(memory, BYTES);
    check_pin_reaches(ring, memory + LAST_PAGE);
    return failed || munmap(memory, BYTES) || errors;
}
