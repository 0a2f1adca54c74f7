/* What the engine knows of this process. */
#ifndef CH3RMA_RMA_PROCESS_H
#define CH3RMA_RMA_PROCESS_H

#include "ch3/rma/engine.h"

extern struct ch3rma_job ch3rma_job;

ch3rma_status ch3rma_process_open_arena(void);

/* Counts the windows in which an agent takes part, here or at a peer. */
void ch3rma_process_count_relayed(int change);

/* Whether the application still holds memory from ch3rma_memory_allocate. */
bool ch3rma_memory_in_use(void);

#endif
