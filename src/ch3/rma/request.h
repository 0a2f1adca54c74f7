/* The requests of MPI_Rput, MPI_Rget and the others, from their call until they are complete. */
#ifndef CH3RMA_RMA_REQUEST_H
#define CH3RMA_RMA_REQUEST_H

#include "ch3/rma/window.h"

struct ch3rma_request {
    struct ch3rma_request *next;
    struct ch3rma_host_request *host; /* NULL for as long as it may turn out not to be needed */
    struct ch3rma_ticket ticket;      /* set by the route, unless that is complete on return */
    struct ch3rma_window *window;
    int rank;
    bool refused;  /* the target did not have the memory that it fetches */
    bool spun_for; /* by ch3rma_requests_spin */
};

/* Sets op->pending, before the operation starts. With `for_host`, the application's request is made
 * now too. */
ch3rma_status ch3rma_request_prepare(struct ch3rma_window *window, struct ch3rma_operation *op,
                                     bool for_host);

/* After the operation has started, or has failed to with that status. Returns the status. */
ch3rma_status ch3rma_request_track(const struct ch3rma_operation *op, ch3rma_status status);

/* Completes those that it can; true if there were any. */
bool ch3rma_requests_advance(void);

/* Takes the host lock. Spins for as long as a neighbour takes to reply to the newest request, which
 * is less than one turn of the host's progress loop. */
void ch3rma_requests_spin(void);

void ch3rma_requests_free_spares(void);

#endif
