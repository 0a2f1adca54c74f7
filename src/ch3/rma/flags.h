/* The flags in control blocks, which carry fence, post and complete. */
#ifndef CH3RMA_RMA_FLAGS_H
#define CH3RMA_RMA_FLAGS_H

#include "ch3/rma/window.h"

static inline uint64_t ch3rma_own_flag(const struct ch3rma_window *window, uint32_t flag)
{
    return atomic_load_explicit(&window->exposure.control->flags[flag], memory_order_acquire);
}

/* Sets a flag of a prepared target, without waiting for it to land. With `behind_operations`, it
 * lands after all the operations given so far for that target. */
ch3rma_status ch3rma_raise_flag(struct ch3rma_window *window, int rank, uint32_t flag,
                                uint64_t value, bool behind_operations);

static inline struct ch3rma_remote_address ch3rma_flag_place(const struct ch3rma_window_row *row,
                                                        uint32_t flag)
{
    return (struct ch3rma_remote_address){row->flags_address + flag * sizeof(uint64_t), row->flags_key};
}

#endif
