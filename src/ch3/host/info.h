/* Hints. Stock CH3 parses and echoes those that it knows, for our windows too. */
#ifndef CH3RMA_HOST_INFO_H
#define CH3RMA_HOST_INFO_H

#include "ch3/host/window.h"
#include "mpi/hints.h"

/* Gives a new window its default hints, then those in `info`, which may be NULL. */
ch3rma_status ch3rma_info_start(struct ch3rma_host_window *window, host_info *info);

#endif
