#include "shm/segment.h"

#include "dreg/dreg.h"
#include "util/clock.h"
#include "util/numa.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static ch3rma_status system_failure(const char *what)
{
    const int error = errno;
    return CH3RMA_FAIL(error == ENOMEM ? CH3RMA_ERR_NO_MEM : CH3RMA_ERR_OTHER,
                       "cannot %s shared memory: %s", what, strerror(error));
}

static int zone_of(uint64_t offset)
{
    const uint64_t above_first = offset >> CH3RMA_FIRST_ZONE_BITS;
    return above_first == 0 ? 0 : 64 - __builtin_clzll(above_first);
}

static uint64_t zone_end(int zone)
{
    return UINT64_C(1) << (CH3RMA_FIRST_ZONE_BITS + zone);
}

static uint64_t zone_start(int zone)
{
    return zone == 0 ? 0 : zone_end(zone - 1);
}

static uint64_t zone_bytes(int zone)
{
    return zone_end(zone) - zone_start(zone);
}

static ch3rma_status grow_file(int descriptor, uint64_t bytes)
{
    struct stat file;
    struct rlimit limit;
    if (fstat(descriptor, &file) != 0 || getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return system_failure("measure");
    if ((uint64_t)file.st_size >= bytes)
        return CH3RMA_OK;
    /* Past the limit, ftruncate would raise SIGXFSZ. */
    if (limit.rlim_cur != RLIM_INFINITY && bytes > limit.rlim_cur)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                           "shared memory needs a file size limit (ulimit -f) of %" PRIu64 " bytes",
                           bytes);
    return ftruncate(descriptor, (off_t)bytes) == 0 ? CH3RMA_OK : system_failure("grow");
}

ch3rma_status ch3rma_segment_map(const struct ch3rma_segment *segment, uint64_t position,
                                 uint64_t bytes, void **memory)
{
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                        segment->descriptor, (off_t)position);
    if (mapped == MAP_FAILED)
        return system_failure("map");
    /* A core dump would give memory to every hole. Without the advice it is only larger. */
    (void)madvise(mapped, bytes, MADV_DONTDUMP);
    *memory = mapped;
    return CH3RMA_OK;
}

static ch3rma_status map_porch(struct ch3rma_segment *segment)
{
    void *porch = NULL;
    const ch3rma_status status = ch3rma_segment_map(segment, 0, sizeof *segment->porch, &porch);
    segment->porch = porch;
    return status;
}

/* The kernel drops a record lock when its holder exits, and a forked child does not inherit it. */
static struct flock sign_of_life(void)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
}

static ch3rma_status prepare_file(struct ch3rma_segment *segment, uint64_t heap_start)
{
    struct stat file;
    struct flock lock = sign_of_life();
    if (fchmod(segment->descriptor, S_IRUSR | S_IWUSR) != 0 ||
        fstat(segment->descriptor, &file) != 0 || fcntl(segment->descriptor, F_SETLK, &lock) != 0)
        return system_failure("prepare");
    segment->name = (struct ch3rma_segment_name){.inode = file.st_ino,
                                                 .token = ch3rma_now() ^ (file.st_ino << 32),
                                                 .process = getpid(),
                                                 .descriptor = segment->descriptor};
    const ch3rma_status status = grow_file(segment->descriptor, heap_start);
    return status != CH3RMA_OK ? status : map_porch(segment);
}

ch3rma_status ch3rma_segment_create(struct ch3rma_segment *segment, uint32_t ring_capacity,
                                    uint64_t ring_bytes)
{
    const uint64_t heap_start = CH3RMA_FILE_ALIGNMENT + ring_capacity * ring_bytes;
    *segment =
        (struct ch3rma_segment){.descriptor = memfd_create("ch3rma", MFD_CLOEXEC), .own = true};
    if (segment->descriptor < 0)
        return system_failure("create");
    const ch3rma_status status = prepare_file(segment, heap_start);
    if (status != CH3RMA_OK) {
        (void)close(segment->descriptor);
        return status;
    }
    segment->porch->token = segment->name.token;
    segment->porch->own_address = (uintptr_t)segment->porch;
    segment->porch->heap_start = heap_start;
    segment->porch->ring_capacity = ring_capacity;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_segment_open(struct ch3rma_segment *segment,
                                  const struct ch3rma_segment_name *name)
{
    char path[64];
    struct stat file;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", name->process, name->descriptor);
    *segment = (struct ch3rma_segment){.name = *name};
    if (stat(path, &file) != 0)
        return system_failure("find a neighbour's");
    if (!S_ISREG(file.st_mode) || file.st_ino != name->inode)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "ranks of one node are in different PID namespaces");
    segment->descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (segment->descriptor < 0)
        return system_failure("open a neighbour's");
    const ch3rma_status status = map_porch(segment);
    if (status != CH3RMA_OK)
        (void)close(segment->descriptor);
    return status;
}

/* Unmapping whole mappings and closing a memory file cannot fail. */
void ch3rma_segment_close(struct ch3rma_segment *segment)
{
    if (segment->porch == NULL)
        return;
    for (int zone = 0; zone < CH3RMA_ZONES; zone++) {
        if (segment->zones[zone] == NULL)
            continue;
        if (segment->own)
            ch3rma_dreg_remove_shared(segment->zones[zone], zone_bytes(zone));
        (void)munmap(segment->zones[zone], zone_bytes(zone));
    }
    (void)munmap(segment->porch, sizeof *segment->porch);
    (void)close(segment->descriptor);
    *segment = (struct ch3rma_segment){0};
}

static ch3rma_status map_zone(struct ch3rma_segment *segment, int zone)
{
    const uint64_t heap = segment->porch->heap_start;
    void *memory = NULL;
    ch3rma_status status =
        segment->own ? grow_file(segment->descriptor, heap + zone_end(zone)) : CH3RMA_OK;
    if (status == CH3RMA_OK)
        status = ch3rma_segment_map(segment, heap + zone_start(zone), zone_bytes(zone), &memory);
    if (status == CH3RMA_OK && segment->own) {
        ch3rma_numa_place(memory, zone_bytes(zone));
        /* Only the owner punches holes, and through this mapping, where the watcher sees it. */
        ch3rma_dreg_add_shared(memory, zone_bytes(zone));
    }
    segment->zones[zone] = memory;
    return status;
}

ch3rma_status ch3rma_segment_locate(struct ch3rma_segment *segment, uint64_t offset, char **memory)
{
    const int zone = zone_of(offset);
    if (zone >= CH3RMA_ZONES)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "the shared heap is full");
    if (segment->zones[zone] == NULL) {
        const ch3rma_status status = map_zone(segment, zone);
        if (status != CH3RMA_OK)
            return status;
    }
    *memory = segment->zones[zone] + (offset - zone_start(zone));
    return CH3RMA_OK;
}

uint64_t ch3rma_segment_offset(const struct ch3rma_segment *segment, const void *start,
                               uint64_t bytes)
{
    for (int zone = 0; zone < CH3RMA_ZONES; zone++) {
        const uint64_t within = (uintptr_t)start - (uintptr_t)segment->zones[zone];
        if (segment->zones[zone] != NULL && within < zone_bytes(zone) &&
            bytes <= zone_bytes(zone) - within)
            return zone_start(zone) + within;
    }
    return 0;
}

bool ch3rma_segment_owner_lives(const struct ch3rma_segment *segment)
{
    struct flock lock = sign_of_life();
    /* If the question fails, a job is not ended on a guess. */
    return fcntl(segment->descriptor, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}
