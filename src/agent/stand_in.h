/* While a neighbour computes, the origin can serve its own plain copies with cross-memory attach,
 * which is sooner done than waking the neighbour's thread and takes none of its time. */
#ifndef CH3RMA_AGENT_STAND_IN_H
#define CH3RMA_AGENT_STAND_IN_H

#include "agent/link.h"

bool ch3rma_link_has_cma(struct ch3rma_link *link);

/* True if the oldest frame has its verdict now. */
bool ch3rma_stand_in(struct ch3rma_link *link);

#endif
