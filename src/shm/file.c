#include "shm/file.h"

#include "shm/capacity.h"
#include "shm/file_server.h"
#include "util/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct path {
    char text[sizeof "/proc/-2147483648/fd/-2147483648"];
};

static ch3rma_status system_failure(const char *what)
{
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot %s shared memory: %s", what, strerror(errno));
}

static struct path path_of(struct ch3rma_file file)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/fd/%d", file.process, file.descriptor);
    return path;
}

ch3rma_status ch3rma_file_grow(int descriptor, uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return system_failure("measure");
    /* Past the limit, ftruncate would raise SIGXFSZ. */
    if (limit.rlim_cur != RLIM_INFINITY && bytes > limit.rlim_cur)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                           "shared memory needs a file size limit (ulimit -f) of %" PRIu64 " bytes",
                           bytes);
    return ftruncate(descriptor, (off_t)bytes) == 0 ? CH3RMA_OK : system_failure("grow");
}

ch3rma_status ch3rma_file_create(uint64_t bytes, int *descriptor)
{
    const int made = memfd_create("ch3rma", MFD_CLOEXEC);
    if (made < 0)
        return system_failure("create");
    const ch3rma_status status = fchmod(made, S_IRUSR | S_IWUSR) != 0
                                     ? system_failure("protect")
                                     : ch3rma_file_grow(made, bytes);
    if (status == CH3RMA_OK)
        *descriptor = made;
    else
        (void)close(made);
    return status;
}

int ch3rma_file_open(struct ch3rma_file file)
{
    return file.process < 0 ? ch3rma_file_server_fetch(file.process, file.descriptor)
                            : open(path_of(file).text, O_RDWR | O_CLOEXEC);
}

bool ch3rma_process_lives(int32_t process)
{
    return process < 0 ? ch3rma_file_server_lives(process)
                       : kill(process, 0) == 0 || errno != ESRCH;
}

int ch3rma_file_inode(struct ch3rma_file file, uint64_t *inode)
{
    struct stat facts;
    if ((file.process == 0 ? fstat(file.descriptor, &facts) : stat(path_of(file).text, &facts)) !=
        0)
        return errno;
    *inode = facts.st_ino;
    return 0;
}

/* Reserves more than is needed, maps over the aligned part, and gives back the rest. */
static void *map_aligned(uint64_t bytes, uint64_t alignment, int flags, int descriptor,
                         uint64_t position)
{
    char *reserved = mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return MAP_FAILED;
    const uint64_t before = -(uintptr_t)reserved % alignment;
    if (mmap(reserved + before, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, descriptor,
             (off_t)position) == MAP_FAILED) {
        (void)munmap(reserved, bytes + alignment);
        return MAP_FAILED;
    }
    /* If either fails, only address space is lost. */
    if (before != 0)
        (void)munmap(reserved, before);
    (void)munmap(reserved + before + bytes, alignment - before);
    return reserved + before;
}

static ch3rma_status map(int descriptor, uint64_t position, uint64_t bytes, uint64_t alignment,
                         void **memory)
{
    const uint64_t page_bytes = (uint64_t)getpagesize();
    const bool private = descriptor == CH3RMA_NO_FILE;
    const int flags = MAP_NORESERVE | (private ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    const ch3rma_status status =
        private ? CH3RMA_OK : ch3rma_capacity_commit(descriptor, position, bytes);
    if (status != CH3RMA_OK)
        return status;
    void *mapped = alignment > page_bytes ? map_aligned(ch3rma_round_up(bytes, page_bytes),
                                                        alignment, flags, descriptor, position)
                                          : mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags,
                                                 descriptor, (off_t)position);
    if (mapped == MAP_FAILED)
        return system_failure("map");
    *memory = mapped;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_file_map(struct ch3rma_file file, uint64_t position, uint64_t bytes,
                              uint64_t alignment, void **memory)
{
    if (file.process == 0)
        return map(file.descriptor, position, bytes, alignment, memory);
    int descriptor = -1;
    do /* its owner is stopped, which holds up this collective call in any case */
        descriptor = ch3rma_file_open(file);
    while (descriptor < 0 && errno == ETIMEDOUT);
    if (descriptor < 0)
        return system_failure("open a neighbour's");
    const ch3rma_status status = map(descriptor, position, bytes, alignment, memory);
    (void)close(descriptor); /* the mapping keeps the file */
    return status;
}
