#include "shm/control.h"

#include "util/clock.h"
#include "util/pace.h"
#include "util/stall.h"

#include <errno.h>
#include <signal.h>

enum { ROUNDS_PER_LIFE_CHECK = 1 << 16 };

int32_t ch3rma_process_id = -1; /* any value but 0 locks; the real one lets waiters check on it */

static bool has_died(int32_t process)
{
    return process > 0 && kill(process, 0) != 0 && errno == ESRCH;
}

ch3rma_status ch3rma_guard_wait(struct ch3rma_control *control)
{
    struct ch3rma_stall stall = {0};
    for (uint64_t round = 1;; round++) {
        const int32_t holder = atomic_load_explicit(&control->guard, memory_order_relaxed);
        if (holder == 0 && ch3rma_guard_try(control))
            return CH3RMA_OK;
        if (round % ROUNDS_PER_LIFE_CHECK == 0 && has_died(holder) &&
            atomic_load(&control->guard) == holder)
            return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "process %d died in the middle of an accumulate",
                               holder);
        if (round >= CH3RMA_EAGER_ROUNDS && holder != 0 && ch3rma_stall_is_due(&stall))
            ch3rma_stall_tell(&stall, "process %d to finish an accumulate", holder);
        ch3rma_relax();
        ch3rma_pace(round);
    }
}
