/* The agent takes locks for remote origins. One that must wait is queued here, and hears nothing
 * until it is granted or its time is up. All with the agent's lock held. */
#ifndef CH3RMA_AGENT_GRANTS_H
#define CH3RMA_AGENT_GRANTS_H

#include "agent/exposure.h"
#include "util/am.h"

enum ch3rma_am_status ch3rma_grants_lock(const struct ch3rma_exposure *exposure, uint32_t origin,
                                       const struct ch3rma_request *request,
                                       struct ch3rma_return_path path);
enum ch3rma_am_status ch3rma_grants_unlock(const struct ch3rma_exposure *exposure, uint32_t origin,
                                         const struct ch3rma_request *request);

/* The state of the lock; of several, that of one which is held exclusively if any is. */
uint64_t ch3rma_grants_obstacle(const struct ch3rma_exposure *exposure,
                                const struct ch3rma_request *request);

/* Tries again for every waiter. Holders on the node release without telling the agent, so this
 * returns the nanoseconds after which it should be called again, or 0 if nobody waits. */
uint64_t ch3rma_grants_advance(void);

/* Refuses the waiters of a window that is closing. */
void ch3rma_grants_cancel(const struct ch3rma_exposure *exposure);

#endif
