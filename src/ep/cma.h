/* While a neighbour computes, the origin can apply its own plain copies and updates with
 * cross-memory attach (CMA), which is sooner done than waking the neighbour's thread and takes none
 * of its time. */
#ifndef CH3RMA_EP_CMA_H
#define CH3RMA_EP_CMA_H

#include "ep/endpoint.h"

bool ch3rma_ep_has_cma(struct ch3rma_ep *ep);

/* If so it is inside MPI, though a copy may keep it from answering. Two ranks that took that for
 * absence would go on copying, each too busy to answer the other. */
bool ch3rma_ep_neighbour_is_sending(const struct ch3rma_ep *ep);

/* True if the oldest outstanding AM has its reply now. */
bool ch3rma_ep_apply_by_cma(struct ch3rma_ep *ep);

/* For a flush, while `waits_to_skip` lasts: does the same at once, with no wait for a reply. */
void ch3rma_ep_skip_wait(struct ch3rma_ep *ep);

#endif
