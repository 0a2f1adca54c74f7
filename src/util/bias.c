#include "util/bias.h"

#include "util/membarrier.h"
#include "util/wait.h"

enum { UNCLAIMED = 0, NOBODY = 1 };

void ch3rma_bias_claim(struct ch3rma_bias *bias)
{
    const uintptr_t thread = ch3rma_thread_pointer();
    const uintptr_t favoured = atomic_load(&bias->thread);
    if (favoured == thread || favoured == NOBODY)
        return;
    if (favoured == UNCLAIMED) {
        atomic_store(&bias->thread, ch3rma_membarrier_exists() ? thread : NOBODY);
        return;
    }
    atomic_store(&bias->thread, NOBODY);
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_AGENT};
    while (!ch3rma_membarrier() || atomic_load(&bias->entered))
        ch3rma_wait_round(&wait);
}
