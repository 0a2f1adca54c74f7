/* Shortcuts for the common, valid case, which an adapter inlines into its entry points. Each
 * returns true if it did the whole job, and false if it did nothing: then the call takes the
 * ordinary way, which also finds and words any error. */
#ifndef CH3RMA_RMA_QUICK_H
#define CH3RMA_RMA_QUICK_H

#include "ch3/rma/lock.h"
#include "ch3/rma/wait.h"

#define CH3RMA_QUICK static inline __attribute__((always_inline))

/* For targets that are not mapped (quick.c). The address is checked. */
bool ch3rma_quick_send_put(struct ch3rma_window *window, int rank, uint64_t address,
                           const void *from, uint64_t bytes);
bool ch3rma_quick_send_get(struct ch3rma_window *window, int rank, uint64_t address, void *to,
                           uint64_t bytes);
bool ch3rma_quick_send_atomic(struct ch3rma_window *window, int rank, struct ch3rma_request request,
                              const void *from, const void *compare, void *result);

/* A short get with a request, from a target that is not mapped (quick.c). */
bool ch3rma_quick_send_rget(struct ch3rma_window *window, int rank, int64_t displacement, void *to,
                            uint64_t bytes, struct ch3rma_host_request *request);

/* The target, if it is open and has the bytes; otherwise NULL. */
CH3RMA_QUICK const struct ch3rma_target *ch3rma_quick_aim(const struct ch3rma_window *window,
                                                          int rank, int64_t displacement,
                                                          uint64_t bytes, uint64_t *address)
{
    if (__builtin_expect((unsigned)rank >= window->quick_ranks, 0))
        return NULL;
    const struct ch3rma_target *target = &window->targets[(unsigned)rank];
    uint64_t offset = 0;
    uint64_t end = 0;
    if (__builtin_expect(
            !(window->open_to_all | target->open) ||
                __builtin_mul_overflow((uint64_t)displacement, target->unit, &offset) ||
                __builtin_add_overflow(offset, bytes, &end) || end > target->size,
            0))
        return NULL;
    *address = target->address + offset;
    return target;
}

CH3RMA_QUICK bool ch3rma_is_mapped(const struct ch3rma_target *target)
{
    return __builtin_expect(target->reach == CH3RMA_REACH_MAPPED, 1);
}

CH3RMA_QUICK bool ch3rma_quick_put(struct ch3rma_window *window, int rank, int64_t displacement,
                                   const void *from, uint64_t bytes)
{
    uint64_t address = 0;
    const struct ch3rma_target *target =
        ch3rma_quick_aim(window, rank, displacement, bytes, &address);
    if (target == NULL || bytes == 0)
        return false;
    if (!ch3rma_is_mapped(target))
        return ch3rma_quick_send_put(window, rank, address, from, bytes);
    ch3rma_copy(ch3rma_pointer(address), from, bytes);
    return true;
}

CH3RMA_QUICK bool ch3rma_quick_get(struct ch3rma_window *window, int rank, int64_t displacement,
                                   void *to, uint64_t bytes)
{
    uint64_t address = 0;
    const struct ch3rma_target *target =
        ch3rma_quick_aim(window, rank, displacement, bytes, &address);
    if (target == NULL || bytes == 0)
        return false;
    if (!ch3rma_is_mapped(target))
        return ch3rma_quick_send_get(window, rank, address, to, bytes);
    ch3rma_copy(to, ch3rma_pointer(address), bytes);
    return true;
}

/* The request forms, where they are complete on return. A loop of them may be polling. */
CH3RMA_QUICK bool ch3rma_quick_completes(const struct ch3rma_window *window, int rank)
{
    return (unsigned)rank < window->quick_ranks && ch3rma_in_passive_epoch(window) &&
           ch3rma_is_mapped(&window->targets[(unsigned)rank]) && --ch3rma_polling_credit > 0;
}

CH3RMA_QUICK bool ch3rma_quick_rput(struct ch3rma_window *window, int rank, int64_t displacement,
                                    const void *from, uint64_t bytes)
{
    return ch3rma_quick_completes(window, rank) &&
           ch3rma_quick_put(window, rank, displacement, from, bytes);
}

CH3RMA_QUICK bool ch3rma_quick_rget(struct ch3rma_window *window, int rank, int64_t displacement,
                                    void *to, uint64_t bytes)
{
    return ch3rma_quick_completes(window, rank) &&
           ch3rma_quick_get(window, rank, displacement, to, bytes);
}

CH3RMA_QUICK bool ch3rma_send_accumulate(struct ch3rma_window *window, int rank, uint64_t address,
                                         enum ch3rma_op op, enum ch3rma_element element,
                                         uint32_t bytes, const void *from, void *result)
{
    const struct ch3rma_request request = {.kind = result == NULL ? CH3RMA_REQUEST_ACCUMULATE
                                                                  : CH3RMA_REQUEST_GET_ACCUMULATE,
                                           .op = (uint8_t)op,
                                           .element = (uint8_t)element,
                                           .length = bytes,
                                           .address = address};
    return ch3rma_quick_send_atomic(window, rank, request, op == CH3RMA_OP_NO_OP ? NULL : from,
                                    NULL, result);
}

/* One element without padding inside. `result` is NULL for a plain accumulate. */
CH3RMA_QUICK bool ch3rma_quick_accumulate(struct ch3rma_window *window, int rank,
                                          int64_t displacement, enum ch3rma_op op,
                                          enum ch3rma_element element, const void *from,
                                          void *result)
{
    ch3rma_single_kernel *kernel = ch3rma_single_kernels[op][element];
    const uint8_t bytes = ch3rma_element_bytes[element];
    uint64_t address = 0;
    const struct ch3rma_target *target =
        ch3rma_quick_aim(window, rank, displacement, bytes, &address);
    if (target == NULL || kernel == NULL)
        return false;
    if (!ch3rma_is_mapped(target))
        return ch3rma_send_accumulate(window, rank, address, op, element, bytes, from, result);
    struct ch3rma_control *control = target->control;
    uint64_t old[4];
    if (!ch3rma_guard_try(control))
        return false;
    if (result != NULL)
        ch3rma_copy(old, ch3rma_pointer(address), bytes);
    kernel(ch3rma_pointer(address), from);
    ch3rma_guard_release(control);
    if (result != NULL)
        ch3rma_copy(result, old, bytes);
    return true;
}

/* The same for several, end to end (quick.c). */
bool ch3rma_quick_accumulate_array(struct ch3rma_window *window, int rank, int64_t displacement,
                                   enum ch3rma_op op, enum ch3rma_element element, uint64_t bytes,
                                   const void *from, void *result);

CH3RMA_QUICK bool ch3rma_quick_compare_and_swap(struct ch3rma_window *window, int rank,
                                                int64_t displacement, enum ch3rma_element element,
                                                const void *from, const void *compare, void *result)
{
    const uint8_t bytes = ch3rma_element_bytes[element];
    uint64_t address = 0;
    const struct ch3rma_target *target =
        ch3rma_quick_aim(window, rank, displacement, bytes, &address);
    if (target == NULL || !ch3rma_element_swaps(element))
        return false;
    if (!ch3rma_is_mapped(target)) {
        const struct ch3rma_request request = {
            .kind = CH3RMA_REQUEST_SWAP, .length = bytes, .address = address};
        return ch3rma_quick_send_atomic(window, rank, request, from, compare, result);
    }
    if (!ch3rma_guard_try(target->control))
        return false;
    ch3rma_compare_and_swap(ch3rma_pointer(address), from, compare, result, bytes);
    ch3rma_guard_release(target->control);
    return true;
}

/* Takes the accumulate lock for one word of mapped memory; NULL if that takes any more work. */
CH3RMA_QUICK struct ch3rma_control *ch3rma_quick_guard(struct ch3rma_window *window, int rank,
                                                       int64_t displacement, uint64_t bytes,
                                                       uint64_t *address)
{
    const struct ch3rma_target *target =
        ch3rma_quick_aim(window, rank, displacement, bytes, address);
    if (target == NULL || !ch3rma_is_mapped(target))
        return NULL;
    struct ch3rma_control *control = target->control;
    return __builtin_expect(ch3rma_guard_try(control), 1) ? control : NULL;
}

/* With constant `bytes`, 4 or 8, and `real`, it compiles to code that calls nothing. */
CH3RMA_QUICK bool ch3rma_add_word_of(struct ch3rma_window *window, int rank, int64_t displacement,
                                     size_t bytes, bool real, const void *from, void *result)
{
    union word {
        uint64_t wide;
        uint32_t narrow;
        double real;
    } old = {0}, sum = {0};
    uint64_t address = 0;
    struct ch3rma_control *control =
        ch3rma_quick_guard(window, rank, displacement, bytes, &address);
    if (control == NULL)
        return false;
    memcpy(&old, ch3rma_pointer(address), bytes);
    memcpy(&sum, from, bytes);
    if (real)
        sum.real += old.real;
    else if (bytes == sizeof sum.wide)
        sum.wide += old.wide;
    else
        sum.narrow += old.narrow;
    memcpy(ch3rma_pointer(address), &sum, bytes);
    ch3rma_guard_release(control);
    if (result != NULL)
        memcpy(result, &old, bytes);
    return true;
}

/* MPI_SUM on one integer or double of mapped memory. */
CH3RMA_QUICK bool ch3rma_quick_add_word(struct ch3rma_window *window, int rank,
                                        int64_t displacement, enum ch3rma_element element,
                                        const void *from, void *result)
{
    if (element == CH3RMA_ELEMENT_DOUBLE)
        return ch3rma_add_word_of(window, rank, displacement, sizeof(double), true, from, result);
    if (element == CH3RMA_ELEMENT_INT64 || element == CH3RMA_ELEMENT_UINT64)
        return ch3rma_add_word_of(window, rank, displacement, sizeof(int64_t), false, from, result);
    return (element == CH3RMA_ELEMENT_INT32 || element == CH3RMA_ELEMENT_UINT32) &&
           ch3rma_add_word_of(window, rank, displacement, sizeof(int32_t), false, from, result);
}

CH3RMA_QUICK bool ch3rma_swap_word_of(struct ch3rma_window *window, int rank, int64_t displacement,
                                      size_t bytes, const void *from, const void *compare,
                                      void *result)
{
    uint64_t address = 0;
    struct ch3rma_control *control =
        ch3rma_quick_guard(window, rank, displacement, bytes, &address);
    if (control == NULL)
        return false;
    ch3rma_compare_and_swap(ch3rma_pointer(address), from, compare, result, bytes);
    ch3rma_guard_release(control);
    return true;
}

/* Compare-and-swap on 4 or 8 bytes of mapped memory, whose element allows it. */
CH3RMA_QUICK bool ch3rma_quick_swap_word(struct ch3rma_window *window, int rank,
                                         int64_t displacement, size_t bytes, const void *from,
                                         const void *compare, void *result)
{
    if (bytes == sizeof(int64_t))
        return ch3rma_swap_word_of(window, rank, displacement, sizeof(int64_t), from, compare,
                                   result);
    return bytes == sizeof(int32_t) &&
           ch3rma_swap_word_of(window, rank, displacement, sizeof(int32_t), from, compare, result);
}

CH3RMA_QUICK bool ch3rma_quick_flush(struct ch3rma_window *window, int rank)
{
    if (!ch3rma_quick_completes(window, rank))
        return false;
    atomic_thread_fence(memory_order_seq_cst);
    return true;
}

/* The flush of a neighbour's private memory, if it answers at once. */
CH3RMA_QUICK bool ch3rma_quick_drain(struct ch3rma_window *window, int rank)
{
    return (unsigned)rank < window->quick_ranks && ch3rma_in_passive_epoch(window) &&
           window->targets[(unsigned)rank].reach == CH3RMA_REACH_PRIVATE &&
           window->pending_locks == 0 && (ch3rma_polling_credit -= CH3RMA_DRAIN_POLL) > 0 &&
           ch3rma_link_drain_soon(ch3rma_link_of(window, rank)) && !window->fault.pending;
}

CH3RMA_QUICK bool ch3rma_quick_lock(struct ch3rma_window *window, int rank, bool exclusive)
{
    if ((unsigned)rank >= window->quick_ranks || window->access > CH3RMA_EPOCH_LOCKS ||
        ch3rma_lock_put_off.window != NULL)
        return false;
    struct ch3rma_target *target = &window->targets[(unsigned)rank];
    if (target->control == NULL || target->lock != CH3RMA_UNLOCKED ||
        !ch3rma_lockword_try(&target->control->lock, ch3rma_own_share(window, exclusive)))
        return false;
    ch3rma_enter_lock_epoch(window, target, CH3RMA_LOCK_HELD, exclusive);
    return true;
}

/* For a target on the node, once its operations are complete. */
CH3RMA_QUICK bool ch3rma_quick_release(struct ch3rma_window *window, int rank)
{
    struct ch3rma_target *target = &window->targets[(unsigned)rank];
    if (target->lock != CH3RMA_LOCK_HELD)
        return false;
    ch3rma_lockword_release(&target->control->lock, ch3rma_own_share(window, target->exclusive));
    ch3rma_leave_lock_epoch(window, target);
    return true;
}

CH3RMA_QUICK bool ch3rma_quick_unlock(struct ch3rma_window *window, int rank)
{
    return ch3rma_quick_completes(window, rank) && ch3rma_quick_release(window, rank);
}

#endif
