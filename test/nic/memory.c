/* Registrations. A key is a slot, a generation, and one bit that tells remote from local. */
#include "nic.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr

#define REMOTE_BIT 0x80000000U

enum {
    GENERATIONS = 0x7fff,
    REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

static struct {
    uint32_t requests[KEY_SLOTS]; /* that have yet to finish with each slot's memory */
    uint16_t generations[KEY_SLOTS];
    uint32_t free_slots[KEY_SLOTS];
    uint32_t free_count;
} table;

void keys_forget(void)
{
    table.free_count = 0;
}

uint32_t remote_key_to_local(uint32_t key)
{
    return key ^ REMOTE_BIT;
}

static uint64_t page_floor(uint64_t address)
{
    return address & ~((uint64_t)getpagesize() - 1);
}

static uint64_t page_bytes_under(uint64_t start, uint64_t bytes)
{
    return page_floor(start + bytes + (uint64_t)getpagesize() - 1) - page_floor(start);
}

/* Faults the pages in as pinning would, which also proves that they have these rights. */
static bool can_pin(uint64_t start, uint64_t bytes, unsigned access)
{
    int advice = access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (madvise((void *)page_floor(start), page_bytes_under(start, bytes), advice) == 0)
        return true;
    if (madvise(home, PAGE_BYTES, advice) != 0)
        give_up("this kernel lacks MADV_POPULATE_READ, which came with Linux 5.14");
    return false;
}

static bool has_room_for(uint64_t pinned)
{
    return count_of(COUNT_PINNED_BYTES) + pinned <= settings.memlock_bytes &&
           (table.free_count > 0 || atomic_load(&home->key_slots_used) < KEY_SLOTS);
}

static uint32_t key_new(const struct ibv_mr *region, unsigned access)
{
    uint32_t index = table.free_count > 0 ? table.free_slots[--table.free_count]
                                          : atomic_fetch_add(&home->key_slots_used, 1);
    table.generations[index] = (uint16_t)(table.generations[index] % GENERATIONS + 1);
    table.requests[index] = 0;
    uint32_t key = table.generations[index] * (uint32_t)KEY_SLOTS + index;
    struct key_slot *slot = &home->keys[index];
    slot->domain = region->pd->handle;
    slot->access = access;
    slot->start = (uintptr_t)region->addr;
    slot->end = slot->start + region->length;
    atomic_store(&slot->hole_count, 0);
    atomic_store(&slot->key, key);
    return key;
}

static void count_region(const struct ibv_mr *region, int change)
{
    ((struct domain *)region->pd)->users += (unsigned)change;
    count_add(COUNT_LIVE_REGISTRATIONS, change);
    count_add(COUNT_PINNED_BYTES,
              change * (int64_t)page_bytes_under((uintptr_t)region->addr, region->length));
    if (home->keys[region->lkey % KEY_SLOTS].access & REMOTE_RIGHTS)
        count_add(COUNT_LIVE_REMOTE_KEYS, change);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t bytes, int flags)
{
    unsigned access = (unsigned)flags;
    REQUIRE(access & IBV_ACCESS_LOCAL_WRITE ||
                !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)),
            "remote write access needs local write access");
    REQUIRE(!(access & IBV_ACCESS_RELAXED_ORDERING), "relaxed ordering lets a flag pass its data");
    if (call_fails(__func__))
        return refuse(ENOMEM);
    if (bytes == 0)
        return refuse(EINVAL);
    uint64_t pinned = page_bytes_under((uintptr_t)start, bytes);
    if (pinned > settings.memlock_bytes)
        return refuse(ENOMEM);
    if (!can_pin((uintptr_t)start, bytes, access))
        return refuse(EFAULT);

    struct ibv_mr *region = NULL;
    nic_lock();
    if (has_room_for(pinned)) {
        region = object_new(sizeof *region);
        *region = (struct ibv_mr){
            .context = domain->context, .pd = domain, .addr = start, .length = bytes};
        region->lkey = key_new(region, access);
        region->rkey = region->lkey | REMOTE_BIT;
        count_region(region, 1);
        count_add(COUNT_REGISTRATIONS, 1);
    }
    nic_unlock();
    return region != NULL ? region : refuse(ENOMEM);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t bytes, uint64_t iova,
                                unsigned access)
{
    if (iova != (uintptr_t)start)
        return refuse(EOPNOTSUPP);
    return ibv_reg_mr(domain, start, bytes, (int)access);
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    if (call_fails(__func__))
        return errno = EBUSY;
    uint32_t index = region->lkey % KEY_SLOTS;
    nic_lock();
    REQUIRE(table.requests[index] == 0, "%zu bytes at %p are deregistered with a request in flight",
            region->length, region->addr);
    station_lock(home); /* waits for a peer that is using the key */
    atomic_store(&home->keys[index].key, 0);
    station_unlock(home);
    table.free_slots[table.free_count++] = index;
    count_region(region, -1);
    nic_unlock();
    object_free(region);
    return 0;
}

const char *key_objection(struct station *station, uint32_t key, uint32_t domain, unsigned access,
                          uint64_t address, uint64_t bytes)
{
    struct key_slot *slot = &station->keys[key % KEY_SLOTS];
    if (key == 0 || atomic_load(&slot->key) != key)
        return "no such key";
    if (slot->domain != domain)
        return "the key is of another domain";
    if ((slot->access & access) != access)
        return "the key lacks the right";
    if (address < slot->start || address > slot->end || bytes > slot->end - address)
        return "outside the key's range";
    for (uint32_t i = 0; i < HOLES_PER_KEY && i < atomic_load(&slot->hole_count); i++) {
        struct hole *hole = &slot->holes[i];
        if (atomic_load(&hole->key) == key && address < hole->end && hole->start < address + bytes)
            return "stale registration: the pages were replaced after it was made";
    }
    return NULL;
}

void require_local_keys(struct station *station, const struct ibv_sge *sges, int count,
                        uint32_t domain, unsigned access)
{
    for (const struct ibv_sge *sge = sges; sge < sges + count; sge++) {
        REQUIRE(sge->length != 0, "an empty scatter entry, which some devices take for 2 GiB");
        const char *why = key_objection(station, sge->lkey, domain, access, sge->addr, sge->length);
        REQUIRE(why == NULL, "local key %#x for %u bytes at %#lx in process %d: %s", sge->lkey,
                sge->length, sge->addr, station->process, why);
    }
}

void keys_hold(const struct request *request, int change)
{
    if (!(request->flags & IBV_SEND_INLINE))
        for (int i = 0; i < request->sge_count; i++)
            table.requests[request->sges[i].lkey % KEY_SLOTS] += (uint32_t)change;
}

/* The slot's key if it covers part of the range, or 0. The slot may change hands meanwhile. */
static uint32_t key_within(struct key_slot *slot, uint64_t start, uint64_t end)
{
    uint32_t key = atomic_load(&slot->key);
    return slot->start < end && start < slot->end && atomic_load(&slot->key) == key ? key : 0;
}

bool keys_overlap(uint64_t start, uint64_t end)
{
    for (uint32_t i = 0; home != NULL && i < atomic_load(&home->key_slots_used); i++)
        if (key_within(&home->keys[i], start, end) != 0)
            return true;
    return false;
}

void keys_note_replaced(uint64_t start, uint64_t end)
{
    end = start + page_bytes_under(start, end - start);
    for (uint32_t i = 0; home != NULL && i < atomic_load(&home->key_slots_used); i++) {
        struct key_slot *slot = &home->keys[i];
        uint32_t key = key_within(slot, start, end);
        if (key == 0 || getpid() != home->process)
            continue;
        uint32_t index = atomic_fetch_add(&slot->hole_count, 1);
        if (index >= HOLES_PER_KEY)
            continue;
        slot->holes[index].start = start;
        slot->holes[index].end = end;
        atomic_store(&slot->holes[index].key, key);
    }
}
