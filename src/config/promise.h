/* What a window's hints promise about its accumulates, under the keys of MPICH and Open MPI. */
#ifndef CH3RMA_CONFIG_PROMISE_H
#define CH3RMA_CONFIG_PROMISE_H

#include "config/settings_values.h"

enum ch3rma_promise_key {
    CH3RMA_PROMISE_SINGLE,    /* acc_single_intrinsic is true */
    CH3RMA_PROMISE_ONE_WORD,  /* accumulate_max_bytes is at most 8 */
    CH3RMA_PROMISE_PLAIN_OPS, /* which_accumulate_ops has only sum, no_op, cswap and replace */
    CH3RMA_PROMISE_KEYS
};

/* Their names, in that order. */
extern const struct ch3rma_word ch3rma_promise_keys[];

enum ch3rma_promised { CH3RMA_UNSAID, CH3RMA_PROMISED, CH3RMA_DENIED };

struct ch3rma_promise {
    enum ch3rma_promised says[CH3RMA_PROMISE_KEYS];
};

/* False, and no change, if the value makes no sense for that key. */
bool ch3rma_promise_read(struct ch3rma_promise *promise, enum ch3rma_promise_key key,
                         const char *value);

/* Fills in what is unsaid from a list like CH3RMA_HINTS, for the window with that number. A later
 * entry outranks an earlier one. False if any entry is wrong, and then `nearest` may be set. */
bool ch3rma_promise_add_defaults(struct ch3rma_promise *promise, const char *list, uint64_t number,
                                 struct ch3rma_suggestion *nearest);

#endif
