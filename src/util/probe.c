/* Futex calls report a bad address instead of faulting. They need no descriptor, and unlike
 * process_vm_readv or MADV_POPULATE_READ every kernel and container has them. */
#include "util/probe.h"

#include "util/bytes.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_readable(const void *word)
{
    /* Compares the word with 0, then moves no waiter. */
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) >= 0 ||
           errno == EAGAIN;
}

static bool is_writable(void *word)
{
    /* Atomically adds 0 to the word. */
    const uint32_t unwatched = 0;
    return syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

bool ch3rma_probe(uint64_t address, uint64_t length, struct ch3rma_stride blocks, bool writes)
{
    const uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t known_page = UINT64_MAX;
    for (uint64_t k = 0; k < blocks.count; k++, address += (uint64_t)blocks.stride) {
        if (length > UINT64_MAX - address)
            return false;
        for (uint64_t at = address; at < address + length; at = (known_page + 1) * page_bytes) {
            void *word = ch3rma_pointer(at - at % sizeof(uint32_t));
            if (at / page_bytes != known_page && !(writes ? is_writable(word) : is_readable(word)))
                return false;
            known_page = at / page_bytes;
        }
    }
    return true;
}
