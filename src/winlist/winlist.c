#include "winlist/winlist.h"

#include "dreg/dreg.h"
#include "winlist/regions.h"

#include <pthread.h>
#include <stdlib.h>

enum { BLOCKS_AT_A_TIME = 4 };

static struct {
    pthread_mutex_t lock;
    struct ch3rma_exposure **by_number;
    uint32_t capacity;
    uint32_t count;
    uint32_t first_free; /* no free number is lower */
    TAILQ_HEAD(, ch3rma_exposure) by_age;
} winlist = {.lock = PTHREAD_MUTEX_INITIALIZER, .by_age = TAILQ_HEAD_INITIALIZER(winlist.by_age)};

/* A default mutex, used rightly, has no way to fail. */
void ch3rma_winlist_lock(void)
{
    (void)pthread_mutex_lock(&winlist.lock);
}

bool ch3rma_winlist_trylock(void)
{
    return pthread_mutex_trylock(&winlist.lock) == 0;
}

void ch3rma_winlist_unlock(void)
{
    (void)pthread_mutex_unlock(&winlist.lock);
}

static ch3rma_status out_of_memory(void)
{
    return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the list of windows");
}

static bool make_room(void)
{
    if (winlist.count < winlist.capacity)
        return true;
    const uint32_t capacity = 2 * winlist.capacity + 16;
    struct ch3rma_exposure **grown = reallocarray(winlist.by_number, capacity, sizeof(void *));
    if (grown == NULL)
        return false;
    memset(grown + winlist.capacity, 0, (capacity - winlist.capacity) * sizeof(void *));
    winlist.by_number = grown;
    winlist.capacity = capacity;
    return true;
}

ch3rma_status ch3rma_winlist_add(struct ch3rma_exposure *exposure)
{
    ch3rma_winlist_lock();
    exposure->listed = make_room();
    if (exposure->listed) {
        while (winlist.by_number[winlist.first_free] != NULL)
            winlist.first_free++;
        exposure->number = winlist.first_free;
        winlist.by_number[exposure->number] = exposure;
        winlist.count++;
        TAILQ_INSERT_TAIL(&winlist.by_age, exposure, link);
    }
    ch3rma_winlist_unlock();
    return exposure->listed ? CH3RMA_OK : out_of_memory();
}

struct ch3rma_exposure *ch3rma_winlist_find(uint32_t number)
{
    return number < winlist.capacity ? winlist.by_number[number] : NULL;
}

struct ch3rma_exposure *ch3rma_winlist_next(const struct ch3rma_exposure *exposure)
{
    return exposure != NULL ? TAILQ_NEXT(exposure, link) : TAILQ_FIRST(&winlist.by_age);
}

struct ch3rma_peer_flags *ch3rma_winlist_peer_flags(struct ch3rma_exposure *exposure, int rank)
{
    struct ch3rma_peer_flags *flags = ch3rma_rank_map_find(&exposure->peer_flags, rank);
    if (flags != NULL)
        return flags;
    flags = ch3rma_rank_map_add(&exposure->peer_flags, rank, sizeof *flags);
    if (flags == NULL)
        return NULL;
    flags->here = flags->spare;
    if (exposure->next_pair + CH3RMA_PSCW_FLAGS <= exposure->flag_count) {
        flags->here = &exposure->control->flags[exposure->next_pair];
        exposure->next_pair += CH3RMA_PSCW_FLAGS;
    }
    return flags;
}

static ch3rma_status key_of(ch3rma_status pinned, const struct ch3rma_pin *pin, uint32_t *key)
{
    *key = pinned == CH3RMA_OK && pin != NULL ? ch3rma_pin_remote_key(pin) : 0;
    return pinned;
}

ch3rma_status ch3rma_winlist_pin_memory(struct ch3rma_exposure *exposure, uint32_t *remote_key)
{
    const ch3rma_status status =
        exposure->size == 0 ? CH3RMA_OK
                            : ch3rma_dreg_pin_window(ch3rma_pointer(exposure->start),
                                                     exposure->size, &exposure->memory_pin);
    if (exposure->memory_pin != NULL) {
        ch3rma_winlist_lock();
        exposure->rail_keys = ch3rma_pin_registration(exposure->memory_pin)->rail_keys;
        ch3rma_winlist_unlock();
    }
    return key_of(status, exposure->memory_pin, remote_key);
}

ch3rma_status ch3rma_winlist_pin_flags(struct ch3rma_exposure *exposure, uint32_t *remote_key)
{
    const ch3rma_status status = ch3rma_dreg_pin_exact((void *)exposure->control->flags,
                                                       exposure->flag_count * sizeof(uint64_t),
                                                       CH3RMA_ACCESS_REMOTE, &exposure->flags_pin);
    return key_of(status, exposure->flags_pin, remote_key);
}

ch3rma_status ch3rma_winlist_hold(struct ch3rma_exposure *exposure, struct ch3rma_heap *heap,
                                  struct ch3rma_block block)
{
    if (block.kind == CH3RMA_BLOCK_NONE)
        return CH3RMA_OK;
    if (exposure->block_count % BLOCKS_AT_A_TIME == 0) {
        struct ch3rma_block *grown =
            reallocarray(exposure->blocks, exposure->block_count + BLOCKS_AT_A_TIME, sizeof block);
        if (grown == NULL) {
            ch3rma_block_release(heap, &block);
            return out_of_memory();
        }
        exposure->blocks = grown;
    }
    exposure->blocks[exposure->block_count++] = block;
    return CH3RMA_OK;
}

static void unlist(struct ch3rma_exposure *exposure)
{
    ch3rma_winlist_lock();
    TAILQ_REMOVE(&winlist.by_age, exposure, link);
    winlist.by_number[exposure->number] = NULL;
    winlist.first_free = (uint32_t)ch3rma_min(winlist.first_free, exposure->number);
    if (--winlist.count == 0) {
        free(winlist.by_number);
        winlist.by_number = NULL;
        winlist.capacity = 0;
    }
    ch3rma_winlist_unlock();
}

void ch3rma_winlist_remove(struct ch3rma_exposure *exposure, struct ch3rma_heap *heap)
{
    if (exposure->listed)
        unlist(exposure);
    if (exposure->dynamic)
        ch3rma_regions_destroy(exposure);
    ch3rma_dreg_unpin_window(exposure->memory_pin);
    ch3rma_dreg_release(exposure->flags_pin);
    for (size_t k = 0; heap != NULL && k < exposure->block_count; k++)
        ch3rma_block_release(heap, &exposure->blocks[k]);
    free(exposure->blocks);
    ch3rma_rank_map_free(&exposure->peer_flags);
}
