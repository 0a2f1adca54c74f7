/* First contact: greetings over the process's one datagram queue pair. Both sides use it, so it
 * has a lock of its own. */
#ifndef CH3RMA_GEN2_CONTACT_H
#define CH3RMA_GEN2_CONTACT_H

#include "gen2/wire.h"

/* Posts that many receives, which complete on `arrivals`. */
ch3rma_status ch3rma_contact_open(struct ibv_cq *arrivals, uint32_t receives);
void ch3rma_contact_close(void);

struct ch3rma_net_address ch3rma_contact_address(void);

/* Origin: repeats a hello until the peer welcomes or refuses it, or the timeout passes. */
ch3rma_status ch3rma_contact_call(const struct ch3rma_net_address *peer, struct ch3rma_endpoint end,
                                  void (*idle)(void), struct ch3rma_greeting *welcome);

/* Target: whether a completion on `arrivals` is one of these receives. */
bool ch3rma_contact_owns(const struct ibv_wc *arrival);

/* Target: takes a datagram in. True if it is a hello; an answer goes to the waiting call. */
bool ch3rma_contact_receive(const struct ibv_wc *arrival, struct ch3rma_greeting *hello);

/* Target: if the answer is lost, the hello comes again. */
void ch3rma_contact_welcome(const struct ch3rma_greeting *hello, struct ch3rma_endpoint end);
void ch3rma_contact_refuse(const struct ch3rma_greeting *hello, const char *reason);

#endif
