/* The requests of MPI_Rput, MPI_Rget and the others that are not complete yet. */
#ifndef CH3RMA_RMA_REQUESTS_H
#define CH3RMA_RMA_REQUESTS_H

#include "agent/link.h"
#include "ch3/rma/host.h"

/* Before the operation starts, so that adding its request cannot run out of memory. */
ch3rma_status ch3rma_requests_reserve(void);

/* Completes the request once the link's work so far is locally complete; at once without a link. */
ch3rma_status ch3rma_requests_add(struct ch3rma_link *link, struct ch3rma_host_request *request);

bool ch3rma_requests_pending(void);

/* The latest request that is not complete, or NULL. */
struct ch3rma_host_request *ch3rma_requests_latest(void);

/* Completes that one, if it is for a neighbour who answers at once. */
void ch3rma_requests_hurry(void);

/* True if it completed any. */
bool ch3rma_requests_advance(void);

void ch3rma_requests_close(void);

#endif
