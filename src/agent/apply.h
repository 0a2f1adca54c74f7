/* Applies a peer's active message to this process's windows, trusting nothing in it. */
#ifndef CH3RMA_AGENT_APPLY_H
#define CH3RMA_AGENT_APPLY_H

#include "util/am.h"

#include <stdbool.h>

/* Under the winlist lock. With `memcheck`, the memory checker is shown each access. */
enum ch3rma_am_status ch3rma_apply(const struct ch3rma_am *am, bool memcheck);

#endif
