/* Where frames and greetings arrive, and what the agent's thread sleeps on. */
#ifndef CH3RMA_GEN2_INBOX_H
#define CH3RMA_GEN2_INBOX_H

#include "gen2/wire.h"

enum { CH3RMA_RECEIVE_BYTES = CH3RMA_NET_LINE_BYTES + CH3RMA_NET_AM_BYTES };

struct ch3rma_inbox {
    struct ibv_comp_channel *channel;
    struct ibv_cq *arrivals;
    struct ibv_srq *receives; /* shared by all connections */
    uint32_t capacity;        /* of `arrivals` */
};

extern struct ch3rma_inbox ch3rma_inbox;

/* Opens first contact too. The queue pairs that use it must go before it closes. */
ch3rma_status ch3rma_inbox_open(size_t frames);
void ch3rma_inbox_close(void);

/* The buffer of a receive, by its work request's id. */
char *ch3rma_inbox_message(uint64_t id);
void ch3rma_inbox_recycle(uint64_t id);

#endif
