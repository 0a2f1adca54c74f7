#include "shm/capacity.h"

#include "util/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { UNASKED_BYTES = 16 << 20, TEXT_BYTES = 4096, NEVER_OVERCOMMIT = 2 };

static bool read_text(const char *path, char text[TEXT_BYTES])
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const ssize_t length = read(descriptor, text, TEXT_BYTES - 1);
    (void)close(descriptor);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* The number after `label` in a file, or UINT64_MAX. */
static uint64_t read_number(const char *path, const char *label)
{
    char text[TEXT_BYTES];
    const char *found = read_text(path, text) ? strstr(text, label) : NULL;
    if (found == NULL)
        return UINT64_MAX;
    const char *digits = found + strlen(label);
    char *end = NULL;
    const uint64_t number = strtoull(digits, &end, 10);
    return end == digits ? UINT64_MAX : number;
}

/* The tightest limit on the way up from this process's group, in one version's hierarchy. */
static uint64_t group_limit(const char *label, const char *root, const char *file)
{
    char text[TEXT_BYTES];
    char *group = read_text("/proc/self/cgroup", text) ? strstr(text, label) : NULL;
    uint64_t limit = UINT64_MAX;
    if (group == NULL)
        return limit;
    group += strlen(label);
    for (char *end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        if (snprintf(path, sizeof path, "%s%s/%s", root, group, file) < (int)sizeof path)
            limit = ch3rma_min(limit, read_number(path, ""));
    }
    return limit;
}

static uint64_t available_bytes(void)
{
    struct sysinfo system;
    if (sysinfo(&system) != 0)
        return UINT64_MAX;
    const uint64_t kibibytes = read_number("/proc/meminfo", "MemAvailable:");
    uint64_t bytes =
        kibibytes == UINT64_MAX ? (uint64_t)system.totalram * system.mem_unit : kibibytes * 1024;
    bytes = ch3rma_min(bytes, group_limit("0::", "/sys/fs/cgroup", "memory.max"));
    bytes = ch3rma_min(bytes,
                       group_limit(":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"));
    return bytes + (uint64_t)system.freeswap * system.mem_unit;
}

ch3rma_status ch3rma_capacity_check(uint64_t bytes)
{
    const uint64_t available = bytes <= UNASKED_BYTES ? UINT64_MAX : available_bytes();
    if (bytes <= available)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                       "%" PRIu64 " bytes are wanted on this node, which has %" PRIu64 " available",
                       bytes, available);
}

bool ch3rma_capacity_is_strict(void)
{
    static uint64_t policy = UINT64_MAX; /* read once, under the host lock */
    if (policy == UINT64_MAX)
        policy = read_number("/proc/sys/vm/overcommit_memory", "");
    return policy == NEVER_OVERCOMMIT;
}

ch3rma_status ch3rma_capacity_commit(int descriptor, uint64_t position, uint64_t bytes)
{
    if (!ch3rma_capacity_is_strict())
        return CH3RMA_OK;
    while (fallocate(descriptor, 0, (off_t)position, (off_t)bytes) != 0)
        if (errno != EINTR)
            return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                               "cannot commit %" PRIu64 " bytes of shared memory: %s", bytes,
                               strerror(errno));
    return CH3RMA_OK;
}
