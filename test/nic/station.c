#include "station.h"

#include "counts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SEGMENT_NAME "strict-nic"

enum { UNICAST_LIDS = 0xbfff, GENERATIONS = 32, PATH_BYTES = 320 };

struct station *home;
static int home_descriptor = -1;
static struct peer *peers;
static uint16_t ring_pages[ARENA_PAGES]; /* of the ring that starts at each page */

static struct station *map_station(int descriptor)
{
    void *start = mmap(NULL, sizeof *home, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED)
        return NULL;
    (void)madvise(start, sizeof *home, MADV_DONTDUMP);
    return start;
}

int station_open(void)
{
    if (home != NULL)
        return 0;
    int descriptor = memfd_create(SEGMENT_NAME, MFD_CLOEXEC);
    if (descriptor < 0)
        return errno;
    struct station *made = ftruncate(descriptor, sizeof *made) ? NULL : map_station(descriptor);
    if (made == NULL) {
        close(descriptor);
        return ENOMEM;
    }
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&made->lock, &kind);
    made->process = getpid();
    made->own_address = made;
    (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* fails where Yama is absent */
    atomic_store(&made->ready, true);
    home = made;
    home_descriptor = descriptor;
    return 0;
}

void station_forget(void)
{
    if (home != NULL)
        close(home_descriptor);
    home = NULL;
    peers = NULL;
    memset(ring_pages, 0, sizeof ring_pages);
}

void station_lock(struct station *station)
{
    if (pthread_mutex_lock(&station->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&station->lock);
}

void station_unlock(struct station *station)
{
    pthread_mutex_unlock(&station->lock);
}

uint16_t home_lid(void)
{
    return (uint16_t)(home->process % UNICAST_LIDS + 1);
}

uint32_t endpoint_number(uint32_t slot, uint32_t generation)
{
    uint32_t high = (uint32_t)home->process / UNICAST_LIDS + 1;
    return (high * GENERATIONS + generation % GENERATIONS) * ENDPOINT_SLOTS + slot;
}

struct endpoint *endpoint_find(struct station *station, uint32_t number)
{
    struct endpoint *endpoint = &station->endpoints[number % ENDPOINT_SLOTS];
    return endpoint->number == number ? endpoint : NULL;
}

static int open_segment_of(pid_t process)
{
    static const char wanted[] = "/memfd:" SEGMENT_NAME " ";
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = opendir(path);
    if (folder == NULL)
        return -1;
    int descriptor = -1;
    for (struct dirent *entry; descriptor < 0 && (entry = readdir(folder)) != NULL;) {
        char link[sizeof wanted] = "";
        if (readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1) > 0 &&
            strcmp(link, wanted) == 0)
            descriptor = openat(dirfd(folder), entry->d_name, O_RDWR | O_CLOEXEC);
    }
    closedir(folder);
    return descriptor;
}

static struct station *station_of(pid_t process)
{
    if (process == home->process)
        return home;
    int descriptor = open_segment_of(process);
    if (descriptor < 0)
        return NULL;
    bool whole = lseek(descriptor, 0, SEEK_END) == (off_t)sizeof *home;
    struct station *station = whole ? map_station(descriptor) : NULL;
    close(descriptor);
    /* The search may have met the descriptor with which that process was mapping a third. */
    if (station != NULL && (!atomic_load(&station->ready) || station->process != process)) {
        munmap(station, sizeof *station);
        return NULL;
    }
    return station;
}

struct peer *peer_find(uint16_t lid, uint32_t number)
{
    uint32_t high = number / ENDPOINT_SLOTS / GENERATIONS;
    REQUIRE(lid != 0 && lid <= UNICAST_LIDS && high != 0,
            "LID %u and queue pair %#x are nobody's address", lid, number);
    pid_t process = (pid_t)((high - 1) * UNICAST_LIDS + lid - 1);
    for (struct peer *peer = peers; peer != NULL; peer = peer->next)
        if (peer->station->process == process)
            return peer;

    struct station *station = station_of(process);
    if (station == NULL)
        return NULL;
    struct peer *peer = malloc(sizeof *peer);
    if (peer == NULL)
        give_up("out of memory");
    *peer = (struct peer){.station = station, .bell_descriptor = -1, .next = peers};
    peers = peer;
    return peer;
}

static void close_bell(struct peer *peer)
{
    if (peer->bell_descriptor >= 0)
        close(peer->bell_descriptor);
    peer->bell_descriptor = -1;
    peer->bell.serial = 0;
}

int peer_open_bell(struct peer *peer, struct bell bell)
{
    if (bell.serial == 0 || bell.serial == peer->bell.serial)
        return 0;
    close_bell(peer);
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", peer->station->process, bell.descriptor);
    /* As a reader too, so that the peer's death raises no SIGPIPE. */
    peer->bell_descriptor = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (peer->bell_descriptor < 0)
        return errno;
    peer->bell = bell;
    return 0;
}

void peers_close_bells(void)
{
    for (struct peer *peer = peers; peer != NULL; peer = peer->next)
        close_bell(peer);
}

ring_id ring_allocate(size_t bytes)
{
    size_t pages = (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
    ring_id first = 1;
    for (ring_id page = first; page < ARENA_PAGES;) {
        if (ring_pages[page] != 0) {
            page += ring_pages[page];
            first = page;
        } else if (++page - first == pages) {
            ring_pages[first] = (uint16_t)pages;
            memset(home->arena[first], 0, PAGE_BYTES);
            return first;
        }
    }
    return 0;
}

void ring_free(ring_id ring)
{
    ring_pages[ring] = 0;
}

void *ring_at(struct station *station, ring_id ring)
{
    return station->arena[ring];
}

struct span span_of(const struct ibv_sge *sges, int count, uint64_t offset, uint64_t bytes)
{
    struct span span;
    span.count = 0;
    for (int i = 0; i < count && bytes > 0; i++) {
        if (offset >= sges[i].length) {
            offset -= sges[i].length;
            continue;
        }
        uint64_t length = sges[i].length - offset < bytes ? sges[i].length - offset : bytes;
        span.parts[span.count++] = (struct iovec){(void *)(sges[i].addr + offset), length};
        bytes -= length;
        offset = 0;
    }
    return span;
}

struct span span_at(uint64_t address, uint64_t bytes)
{
    return span_of(&(struct ibv_sge){.addr = address, .length = (uint32_t)bytes}, 1, 0, bytes);
}

/* Plain system calls, because a sanitizer must no more see these copies than it sees DMA. */
bool station_copy(const struct station *station, enum direction direction, struct span here,
                  struct span there)
{
    char sign_of_life;
    if (here.count == 0) {
        direction = FROM_STATION;
        here = span_at((uintptr_t)&sign_of_life, 1);
        there = span_at((uintptr_t)station->own_address, 1);
    }
    long bytes = 0;
    for (int i = 0; i < here.count; i++)
        bytes += (long)here.parts[i].iov_len;
    long moved =
        syscall(direction == TO_STATION ? SYS_process_vm_writev : SYS_process_vm_readv,
                station->process, here.parts, (long)here.count, there.parts, (long)there.count, 0L);
    if (moved < 0 && errno == ESRCH)
        return false;
    if (moved < 0 && errno != EFAULT)
        give_up("cannot reach the memory of process %d: %s", station->process, strerror(errno));
    REQUIRE(moved == bytes, "registered memory at %p here or %p in process %d is gone",
            here.parts[0].iov_base, there.parts[0].iov_base, station->process);
    return true;
}
