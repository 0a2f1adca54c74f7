/* Joins a fresh queue pair to its other end. */
#ifndef CH3RMA_GEN2_PAIR_H
#define CH3RMA_GEN2_PAIR_H

#include "gen2/queue.h"
#include "gen2/wire.h"

enum ch3rma_pair_role { CH3RMA_PAIR_ORIGIN, CH3RMA_PAIR_TARGET };

struct ch3rma_endpoint ch3rma_pair_describe(const struct ch3rma_queue *queue,
                                            enum ch3rma_pair_role role,
                                            struct ch3rma_remote_address area);

/* Makes it ready to receive and to send, within the limits of both ends. */
ch3rma_status ch3rma_pair_join(struct ch3rma_queue *queue, enum ch3rma_pair_role role,
                               const struct ch3rma_greeting *peer);

/* The wait for an acknowledgement, as verbs encodes it, at which all retries fit the timeout. */
uint8_t ch3rma_pair_ack_timeout(uint64_t timeout_nanoseconds);

#endif
