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

/* Before a flush waits for an AM, while `waits_to_skip` lasts or patience is tried: does the same
 * at once, or else settles how long to wait first. With patience, the second call ends that flush.
 */
void ch3rma_ep_begin_flush(struct ch3rma_ep *ep);
void ch3rma_ep_end_flush(struct ch3rma_ep *ep);

#endif
