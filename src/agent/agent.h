/* The agent applies peers' active messages. The rank runs it while it is inside MPI. Otherwise a
 * sleeping thread does: one for the rings, and one for the network, each started when first needed.
 * Those threads never touch the host. These calls are for the application's threads. */
#ifndef CH3RMA_AGENT_AGENT_H
#define CH3RMA_AGENT_AGENT_H

#include "gen2/net.h"
#include "shm/segment.h"

/* Each does nothing if that side is served already, or is not served. */
ch3rma_status ch3rma_agent_start_rings(const struct ch3rma_segment *own, int ring_count);
ch3rma_status ch3rma_agent_start_network(uint64_t fabric, struct ch3rma_net_address *self);
void ch3rma_agent_stop_rings(void);
void ch3rma_agent_stop_network(void);

/* Each returns true if it served anything. With `linger`, it stays a moment after an AM: an origin
 * that waited for the reply is likely to send its next one at once. */
bool ch3rma_agent_poll_rings(bool linger);
bool ch3rma_agent_poll_network(void);

/* Whether a ring holds an unanswered AM of that neighbour's, which it may be applying itself. */
bool ch3rma_agent_has_am_from(int32_t process);

/* Changes whenever anybody serves an AM in one of this process's rings. */
unsigned ch3rma_agent_ring_traffic(void);

#endif
