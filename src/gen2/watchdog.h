/* CH3RMA_TIMEOUT. A device gives up on a peer only after some multiple of its ACK timeout, and a
 * device that hangs never does, so the origin side keeps the time itself. */
#ifndef CH3RMA_GEN2_WATCHDOG_H
#define CH3RMA_GEN2_WATCHDOG_H

#include <stdint.h>

/* Nanoseconds for which this process has watched. A long gap between two calls counts little: the
 * whole job may have been suspended. These two need the origin's lock. */
uint64_t ch3rma_watchdog_clock(uint64_t now);

/* Call it after polling. Fails each connection whose oldest work request is overdue. */
void ch3rma_watchdog_check(void);

/* Why a peer has not answered: this process's port or device, if either is at fault. The text
 * stays. Any thread may call it. */
const char *ch3rma_watchdog_explain_silence(void);

#endif
