/* Applies a peer's frame to this process's windows, trusting nothing in it. */
#ifndef CH3RMA_AGENT_APPLY_H
#define CH3RMA_AGENT_APPLY_H

#include "util/am.h"

/* With the agent's lock held. */
ch3rma_am_handler ch3rma_apply;

#endif
