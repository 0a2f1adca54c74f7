/* The agent applies peers' requests. The rank runs it while it is inside MPI. Otherwise a sleeping
 * thread does: one for the rings, and one for the network, each started when first needed. Those
 * threads never touch the host. */
#ifndef CH3RMA_AGENT_AGENT_H
#define CH3RMA_AGENT_AGENT_H

#include "gen2/net.h"

/* Each does nothing if that side is served already. The arena must be open for the rings. */
ch3rma_status ch3rma_agent_serve_rings(void);
ch3rma_status ch3rma_agent_serve_network(uint64_t fabric, struct ch3rma_net_address *self);

/* Ends the threads and closes the device. */
void ch3rma_agent_stop(void);

/* Covers the exposures, the queue of lock waiters and the target side of the network. */
void ch3rma_agent_lock(void);
void ch3rma_agent_unlock(void);

/* From the application's thread. With `linger`, it stays a moment after a frame: an origin that
 * waited for the answer is likely to send its next one at once. */
void ch3rma_agent_poll(bool linger);

#endif
