/* Stands between the MPI library and libibverbs, and notes every registration. Include it in one
 * file of a program. */
#ifndef CH3RMA_TEST_SPY_H
#define CH3RMA_TEST_SPY_H

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#undef ibv_reg_mr

enum { MOST_LIVE_REGISTRATIONS = 8192 };
enum {
    REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC
};

struct sighting {
    const struct ibv_mr *region;
    struct ibv_pd *domain;
    uintptr_t start, end;
    uint32_t remote_key;
    bool remote;
};

static struct {
    pthread_mutex_t lock;
    struct sighting live[MOST_LIVE_REGISTRATIONS];
    int live_count;
    uintptr_t followed; /* an address */
    int times_followed; /* how often it has been registered */
} spy = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void *real_verb(const char *name, const char *version)
{
    void *verb = dlvsym(RTLD_NEXT, name, version);
    if (!verb)
        abort();
    return verb;
}

/* With the lock held. The count of live ones if it is not among them. */
static inline int index_of_sighting(const struct ibv_mr *region)
{
    int index = 0;
    while (index < spy.live_count && spy.live[index].region != region)
        index++;
    return index;
}

/* One verb may call the other, so a region can come here twice. */
static inline struct ibv_mr *note_sighting(struct ibv_mr *region, unsigned access)
{
    pthread_mutex_lock(&spy.lock);
    if (region && index_of_sighting(region) == spy.live_count) {
        const uintptr_t start = (uintptr_t)region->addr;
        const uintptr_t end = start + region->length;
        if (spy.live_count == MOST_LIVE_REGISTRATIONS)
            abort();
        spy.live[spy.live_count++] =
            (struct sighting){region, region->pd, start, end, region->rkey, access & REMOTE_RIGHTS};
        spy.times_followed += start <= spy.followed && spy.followed < end;
    }
    pthread_mutex_unlock(&spy.lock);
    return region;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    __typeof__(ibv_reg_mr_iova2) *real = real_verb("ibv_reg_mr_iova2", "IBVERBS_1.8");
    return note_sighting(real(pd, addr, length, iova, access), access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    __typeof__(ibv_reg_mr) *real = real_verb("ibv_reg_mr", "IBVERBS_1.1");
    return note_sighting(real(pd, addr, length, access), (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    __typeof__(ibv_dereg_mr) *real = real_verb("ibv_dereg_mr", "IBVERBS_1.1");
    pthread_mutex_lock(&spy.lock);
    const int index = index_of_sighting(mr);
    const int error = real(mr);
    if (error == 0 && index < spy.live_count)
        spy.live[index] = spy.live[--spy.live_count];
    pthread_mutex_unlock(&spy.lock);
    return error;
}

/* Returns how often the address of the last call has been registered since. */
static inline int spy_follow(const void *address)
{
    pthread_mutex_lock(&spy.lock);
    const int times = spy.times_followed;
    spy.followed = (uintptr_t)address;
    spy.times_followed = 0;
    pthread_mutex_unlock(&spy.lock);
    return times;
}

/* Counts the live registrations of any of these bytes, with or without remote access, and gives one
 * of them. */
static inline int spy_registrations_over(const void *start, size_t bytes, bool remote,
                                         struct sighting *one)
{
    int count = 0;
    pthread_mutex_lock(&spy.lock);
    for (const struct sighting *each = spy.live; each < spy.live + spy.live_count; each++) {
        if (each->remote == remote && each->start < (uintptr_t)start + bytes &&
            (uintptr_t)start < each->end) {
            *one = *each;
            count++;
        }
    }
    pthread_mutex_unlock(&spy.lock);
    return count;
}

#endif
