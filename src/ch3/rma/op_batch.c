/* Holds batched accumulates, and applies them target by target. */
#include "ch3/rma/op_batch.h"

#include "util/clock.h"
#include "util/thread.h"

#include <semaphore.h>

enum { CAPACITY = 128, CHAINS = 64, CHAIN_END = CAPACITY };

static const uint64_t TICK = 5 * CH3RMA_MILLISECOND;

struct entry {
    char *memory;
    struct ch3rma_acc_lock *lock;
    struct ch3rma_view *view;
    struct ch3rma_burst *burst;
    struct ch3rma_batched accumulate;
    uint8_t next; /* in its chain */
    char operand[CH3RMA_LONGEST_BATCHED];
};

/* Under `busy`. The entries for one rank are in one chain, oldest first. */
static struct {
    atomic_bool busy;
    _Atomic uint64_t chains; /* a bit for each that has entries; also read without `busy` */
    unsigned count;
    uintptr_t adder; /* the one thread that may add; 0 while the watchdog sleeps */
    uint64_t applications;
    uint8_t first[CHAINS], last[CHAINS];
    struct entry entries[CAPACITY];
    struct ch3rma_thread watchdog; /* under the host lock */
    sem_t wakes;
} batch;

static bool try_lock(void)
{
    return !atomic_exchange_explicit(&batch.busy, true, memory_order_acquire);
}

static void lock(void)
{
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_AGENT};
    while (!try_lock())
        ch3rma_wait_round(&wait);
}

static void unlock(void)
{
    atomic_store_explicit(&batch.busy, false, memory_order_release);
}

static void combine(const struct entry *entry)
{
    const struct ch3rma_batched *accumulate = &entry->accumulate;
    if (accumulate->bytes == ch3rma_element_bytes[accumulate->element])
        ch3rma_single_kernels[accumulate->op][accumulate->element](entry->memory, entry->operand);
    else
        ch3rma_kernels[accumulate->op][accumulate->element](entry->memory, 0, entry->operand, 0,
                                                            accumulate->bytes, 1);
}

/* Applies the entry and those of its followers that go the same way. Returns the next other one. */
static unsigned apply_stretch(unsigned at)
{
    const struct entry *head = &batch.entries[at];
    struct ch3rma_acc_lock *acc_lock = head->lock;
    struct ch3rma_view *view = head->view;
    const bool locked = ch3rma_acc_lock_take(acc_lock, CH3RMA_WAIT_IN_AGENT) == CH3RMA_OK;
    head->burst->lost |= !locked;
    for (const struct entry *entry = head;
         at != CHAIN_END && entry->lock == acc_lock && entry->view == view;
         at = entry->next, entry = &batch.entries[at % CAPACITY]) {
        if (locked)
            combine(entry);
    }
    if (locked)
        ch3rma_acc_lock_release(acc_lock);
    if (view != NULL)
        ch3rma_view_release(view);
    return at;
}

static void apply_all(void)
{
    const uint64_t chains = atomic_load_explicit(&batch.chains, memory_order_relaxed);
    for (uint64_t left = chains; left != 0; left &= left - 1)
        ch3rma_prefetch_for_write(batch.entries[batch.first[__builtin_ctzll(left)]].lock);
    for (uint64_t left = chains; left != 0; left &= left - 1)
        for (unsigned at = batch.first[__builtin_ctzll(left)]; at != CHAIN_END;)
            at = apply_stretch(at);
    batch.count = 0;
    batch.applications++;
    /* Release: the updates come before whatever a thread that sees no chain does next. */
    atomic_store_explicit(&batch.chains, 0, memory_order_release);
}

/* Each stretch of a chain holds its view once. */
static void link_entry(uint8_t at)
{
    const uint64_t chains = atomic_load_explicit(&batch.chains, memory_order_relaxed);
    const struct entry *entry = &batch.entries[at];
    const unsigned chain = entry->accumulate.rank % CHAINS;
    struct entry *before = chains >> chain & 1 ? &batch.entries[batch.last[chain]] : NULL;
    if (entry->view != NULL &&
        (before == NULL || before->lock != entry->lock || before->view != entry->view))
        ch3rma_view_hold_entered(entry->view);
    *(before != NULL ? &before->next : &batch.first[chain]) = at;
    batch.last[chain] = at;
    atomic_store_explicit(&batch.chains, chains | UINT64_C(1) << chain, memory_order_relaxed);
}

bool ch3rma_batch_add(struct ch3rma_burst *burst, struct ch3rma_acc_lock *acc_lock,
                      struct ch3rma_view *view, char *memory, const void *operand,
                      struct ch3rma_batched accumulate)
{
    if (!try_lock())
        return false;
    const bool may_add = batch.adder == ch3rma_thread_pointer() && batch.count < CAPACITY &&
                         CH3RMA_READ_ONCE(burst->state) == CH3RMA_BURST_BATCHING;
    if (may_add) {
        struct entry *entry = &batch.entries[batch.count];
        ch3rma_prefetch_for_write(memory);
        entry->memory = memory;
        entry->lock = acc_lock;
        entry->view = view;
        entry->burst = burst;
        entry->accumulate = accumulate;
        entry->next = CHAIN_END;
        ch3rma_copy(entry->operand, operand, accumulate.bytes);
        link_entry((uint8_t)batch.count++);
        burst->length++;
    }
    unlock();
    return may_add;
}

void ch3rma_batch_apply(int rank)
{
    const uint64_t chains = atomic_load_explicit(&batch.chains, memory_order_acquire);
    if (rank == CH3RMA_ALL_RANKS ? chains == 0 : (chains >> (unsigned)rank % CHAINS & 1) == 0)
        return;
    lock();
    apply_all();
    unlock();
}

bool ch3rma_batch_close(struct ch3rma_burst *burst)
{
    lock();
    apply_all();
    CH3RMA_WRITE_ONCE(burst->state, CH3RMA_BURST_NONE);
    const bool left_behind = burst->left_behind;
    burst->left_behind = false;
    unlock();
    return !left_behind;
}

/* True while the batch is in use. A program may be waiting, outside MPI, for the effect of what it
 * has left there. */
static bool inspect(uint64_t *applications_seen)
{
    lock();
    const bool in_use = batch.applications != *applications_seen;
    if (!in_use) {
        for (unsigned at = 0; at < batch.count; at++)
            batch.entries[at].burst->left_behind = true;
        apply_all();
        batch.adder = 0;
    }
    *applications_seen = batch.applications;
    unlock();
    return in_use;
}

static void run_watchdog(const struct ch3rma_thread *self)
{
    uint64_t applications_seen = 0;
    bool ticks = false;
    while (!ch3rma_thread_must_stop(self)) {
        const struct timespec next = ch3rma_timespec(ch3rma_now() + TICK);
        /* Each fails only when the time is up, since this thread takes no signal. */
        const bool woken = (ticks ? sem_clockwait(&batch.wakes, CLOCK_MONOTONIC, &next)
                                  : sem_wait(&batch.wakes)) == 0;
        ticks = woken || inspect(&applications_seen);
    }
}

static void wake_watchdog(void)
{
    (void)sem_post(&batch.wakes); /* one post a sleep cannot overflow */
}

bool ch3rma_batch_open(struct ch3rma_burst *burst)
{
    const uintptr_t thread = ch3rma_thread_pointer();
    if (!batch.watchdog.running &&
        (sem_init(&batch.wakes, 0, 0) != 0 ||
         ch3rma_thread_start(&batch.watchdog, "ch3rma-batch", run_watchdog) != CH3RMA_OK))
        return false;
    lock();
    const bool sleeps = batch.adder == 0;
    const bool may_open = (sleeps || batch.adder == thread) && !burst->left_behind;
    if (may_open) {
        if (batch.count == CAPACITY)
            apply_all();
        batch.adder = thread;
        CH3RMA_WRITE_ONCE(burst->state, CH3RMA_BURST_BATCHING);
    }
    unlock();
    if (may_open && sleeps)
        wake_watchdog();
    return may_open;
}

void ch3rma_batch_stop(void)
{
    if (!batch.watchdog.running)
        return;
    ch3rma_thread_stop(&batch.watchdog, wake_watchdog);
    (void)sem_destroy(&batch.wakes); /* nobody waits on it */
    batch.adder = 0;
}
