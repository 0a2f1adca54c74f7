/* The kernel's calls for moving pages. While a range is blocked, any thread may be asleep on it
 * with malloc's lock held. So nothing here allocates, and hosts' hooks on libc's calls are
 * bypassed. The build binds every call at load time (-fno-plt), since the dynamic linker reads the
 * heap. */
#ifndef CH3RMA_SHARE_VM_H
#define CH3RMA_SHARE_VM_H

#include "dreg/span.h"
#include "util/bytes.h"

#include <linux/userfaultfd.h>

enum { CH3RMA_HUGE_PAGE = 2 << 20 };

/* Whether no limit could refuse the further mappings and the large files that sharing needs. */
bool ch3rma_vm_is_unlimited(void);

/* Whether the program has half of its descriptors left. Takes any open one. */
bool ch3rma_vm_can_spare(int descriptor);

/* ---- Mappings ---- */

static inline struct ch3rma_span ch3rma_huge_pages_of(struct ch3rma_span pages)
{
    return (struct ch3rma_span){pages.start & -(uintptr_t)CH3RMA_HUGE_PAGE,
                                ch3rma_round_up(pages.end, CH3RMA_HUGE_PAGE)};
}

/* Maps as many bytes as `like` has, at the same offset into a huge page: private memory, or with a
 * descriptor the start of that file. Returns the address, or 0. */
uintptr_t ch3rma_vm_map_like(struct ch3rma_span like, int protection, int descriptor);
void ch3rma_vm_unmap(uintptr_t start, uint64_t bytes);

/* Replaces what is at `to` in one step. With `leave_empty`, the old mapping stays without pages. */
bool ch3rma_vm_remap(uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty);

bool ch3rma_vm_advise(uintptr_t start, uint64_t bytes, int advice);

struct ch3rma_vma {
    struct ch3rma_span span;
    uint64_t offset, device, inode;
    int protection;
    bool shared;
    bool stack; /* the main thread's, or just above a small guard like another's */
};

/* Calls `visit` for each mapping in /proc/self/maps, open as `maps`. False if it cannot be read. */
bool ch3rma_vm_list(int maps, void (*visit)(const struct ch3rma_vma *vma, void *context),
                    void *context);

/* ---- userfaultfd ---- */

/* Linux 5.19 and 6.8, which older headers lack. */
#define CH3RMA_UFFD_FEATURE_WP_SHMEM (UINT64_C(1) << 12)
#define CH3RMA_UFFD_FEATURE_MOVE (UINT64_C(1) << 16)

/* Returns a descriptor that does not block, or -1. `holds_kernel` says whether a system call that
 * touches a blocked page waits, as a thread does. Without privilege it fails with EFAULT. */
int ch3rma_vm_open_uffd(uint64_t features, bool *holds_kernel);

bool ch3rma_vm_register(int uffd, struct ch3rma_span pages, uint64_t mode);
void ch3rma_vm_unregister(int uffd, struct ch3rma_span pages);
void ch3rma_vm_wake(int uffd, struct ch3rma_span pages);

/* Reads one message, which lets the thread behind an event go on. False if there is none. */
bool ch3rma_vm_next_event(int uffd, struct uffd_msg *message);

/* Whether some thread has changed a registered mapping, and its event is unread. */
bool ch3rma_vm_is_changing(int uffd);

/* Whether anonymous pages still lie in one registered mapping. Before Linux 5.13, always true. */
bool ch3rma_vm_is_registered(int uffd, struct ch3rma_span pages);

/* Moves pages to a registered range, up to the first that is pinned or not this process's alone.
 * Returns how many bytes it has moved. */
uint64_t ch3rma_vm_move(int uffd, uintptr_t from, uint64_t bytes, uintptr_t to);

#endif
