/* The agent takes locks for remote origins. One that must wait is queued here, and is notified
 * when it is granted or its time is up. All under the winlist lock. */
#ifndef CH3RMA_AGENT_LOCK_QUEUE_H
#define CH3RMA_AGENT_LOCK_QUEUE_H

#include "am/format.h"
#include "util/am.h"
#include "winlist/winlist.h"

enum ch3rma_am_status ch3rma_lock_queue_lock(const struct ch3rma_exposure *exposure,
                                             uint32_t origin, const struct ch3rma_command *command,
                                             struct ch3rma_return_path path);
enum ch3rma_am_status ch3rma_lock_queue_unlock(const struct ch3rma_exposure *exposure,
                                               uint32_t origin,
                                               const struct ch3rma_command *command);

/* Tries again for every waiter. Holders on the node release without telling the agent, so this
 * returns the nanoseconds after which it should be called again, or 0 if nobody waits. */
uint64_t ch3rma_lock_queue_advance(void);

/* Refuses the waiters of a window that is closing. */
void ch3rma_lock_queue_cancel(const struct ch3rma_exposure *exposure);

#endif
