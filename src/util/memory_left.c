#include "util/memory_left.h"

#include "util/bytes.h"
#include "util/proc.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES_AT_ONCE = 4096, NEGLIGIBLE_BYTES = 256 << 10 };

/* Where one version of control groups keeps its figures. */
struct hierarchy {
    const char *label; /* in /proc/self/cgroup */
    const char *root;
    const char *limit, *usage;
    const char *page_cache[2]; /* in memory.stat */
};

static const struct hierarchy HIERARCHIES[] = {
    {"0::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.current",
     {"\nactive_file ", "\ninactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

struct amounts {
    uint64_t allowed, left;
};

static int ranks = 1;

static uint64_t read_in_group(const struct hierarchy *hierarchy, const char *group,
                              const char *file, const char *label, uint64_t otherwise)
{
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s%s/%s", hierarchy->root, group, file);
    const uint64_t number =
        length < (int)sizeof path ? ch3rma_read_number(path, label) : UINT64_MAX;
    return number == UINT64_MAX ? otherwise : number;
}

static uint64_t used_by(const struct hierarchy *hierarchy, const char *group)
{
    uint64_t used = read_in_group(hierarchy, group, hierarchy->usage, "", 0);
    for (int k = 0; k < 2; k++)
        used -= ch3rma_min(
            used, read_in_group(hierarchy, group, "memory.stat", hierarchy->page_cache[k], 0));
    return used;
}

/* Any group on the way up from this process's may be the tightest. */
static void apply_groups(const struct hierarchy *hierarchy, uint64_t physical,
                         struct amounts *amounts)
{
    char text[CH3RMA_PROC_TEXT_BYTES];
    char *group =
        ch3rma_read_text("/proc/self/cgroup", text) ? strstr(text, hierarchy->label) : NULL;
    if (group == NULL)
        return;
    group += strlen(hierarchy->label);
    for (char *end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        const uint64_t limit = read_in_group(hierarchy, group, hierarchy->limit, "", UINT64_MAX);
        if (limit >= physical)
            continue;
        amounts->allowed = ch3rma_min(amounts->allowed, limit);
        amounts->left =
            ch3rma_min(amounts->left, limit - ch3rma_min(limit, used_by(hierarchy, group)));
    }
}

static struct amounts measure(void)
{
    const long pages = sysconf(_SC_PHYS_PAGES);
    const uint64_t physical = pages > 0 ? (uint64_t)pages * (uint64_t)getpagesize() : UINT64_MAX;
    const uint64_t kibibytes = ch3rma_read_number("/proc/meminfo", "MemAvailable:");
    struct amounts amounts = {physical, kibibytes == UINT64_MAX ? physical : kibibytes * 1024};
    for (size_t k = 0; k < sizeof HIERARCHIES / sizeof *HIERARCHIES; k++)
        apply_groups(&HIERARCHIES[k], physical, &amounts);
    return amounts;
}

uint64_t ch3rma_memory_allowed(void)
{
    return measure().allowed;
}

uint64_t ch3rma_memory_left(void)
{
    return measure().left;
}

uint64_t ch3rma_memory_absent(const void *start, uint64_t bytes)
{
    const uint64_t page_bytes = (uint64_t)getpagesize();
    const uint64_t first = (uintptr_t)start / page_bytes;
    const uint64_t pages = bytes <= NEGLIGIBLE_BYTES ? 0 : bytes / page_bytes;
    uint64_t absent = 0;
    for (uint64_t done = 0; done < pages; done += PAGES_AT_ONCE) {
        unsigned char resident[PAGES_AT_ONCE];
        const uint64_t count = ch3rma_min(pages - done, PAGES_AT_ONCE);
        /* Memory that is not mapped cannot be pinned either, and the device will say so. */
        if (mincore(ch3rma_pointer((first + done) * page_bytes), count * page_bytes, resident) != 0)
            break;
        for (uint64_t k = 0; k < count; k++)
            absent += (resident[k] & 1) == 0;
    }
    return absent * page_bytes <= NEGLIGIBLE_BYTES ? 0 : absent * page_bytes;
}

void ch3rma_memory_set_ranks(int node_ranks)
{
    ranks = node_ranks;
}

bool ch3rma_memory_fits_share(uint64_t bytes, uint64_t left)
{
    return bytes <= left / (uint64_t)ranks;
}

bool ch3rma_memory_can_pin(const void *start, uint64_t bytes)
{
    const uint64_t absent = ch3rma_memory_absent(start, bytes);
    return absent == 0 || ch3rma_memory_fits_share(absent, ch3rma_memory_left());
}
