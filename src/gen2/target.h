/* The target side, as the rest of gen2 sees it. */
#ifndef CH3RMA_GEN2_TARGET_H
#define CH3RMA_GEN2_TARGET_H

#include "gen2/cm.h"
#include "gen2/rail.h"
#include "gen2/receive_ring.h"

#include <sys/queue.h>

enum ch3rma_incoming_state {
    CH3RMA_INCOMING_CLOSED,
    CH3RMA_INCOMING_REFUSED,  /* its QP could not be made; a repeat of its REQ tries again */
    CH3RMA_INCOMING_WAITING,  /* for a QP and a ring */
    CH3RMA_INCOMING_ACCEPTED, /* the origin's QP may not be ready for a WRITE yet */
    CH3RMA_INCOMING_OPEN,
    CH3RMA_INCOMING_CLOSING, /* the origin has drained, and this end's WRITEs must complete */
};

/* A connection of another process's to this one. It outlives its QPs, until the close. */
struct ch3rma_incoming {
    struct ch3rma_qp qp; /* first, so that a pointer to either can be cast to the other */
    enum ch3rma_incoming_state state;
    struct ch3rma_net_address peer;
    uint32_t id; /* the origin's */
    uint32_t memo;
    uint64_t request_id;           /* of its latest REQ */
    struct ch3rma_qp_info peer_qp; /* likewise */
    struct ch3rma_receive_ring *ring;
    struct ch3rma_incoming_rails *rails; /* NULL unless this process has further ones */
    bool writes_in_order;
    bool may_owe_notification; /* if it fails, the origin must fail too */
    bool is_backlogged;
    uint64_t evicted_at; /* or 0 */
    struct ch3rma_cm_timer evict_timer, recall_timer;
    struct ch3rma_backlog_write *backlog_head, *backlog_tail;
    struct ch3rma_incoming *next, *next_backlogged;
    TAILQ_ENTRY(ch3rma_incoming) link; /* while it is WAITING or CLOSING */
};

struct ch3rma_gen2_target {
    /* Constant while it is open, so the agent's thread sleeps on these without the lock. */
    ch3rma_am_handler *handler; /* NULL while closed */
    const struct ch3rma_mr *own_reply_mr;
    struct ibv_comp_channel *channel;
    int interrupt_fd;       /* valid while there is a channel; -1 if it could not be made */
    struct ibv_cq *recv_cq; /* for every incoming QP and the CM */

    _Atomic uint64_t next_due; /* when a datagram may have to be repeated, or 0 */

    /* Guarded by the agent's lock. */
    struct ch3rma_sender sender;
    struct ch3rma_incoming *backlogged; /* each connection that has a backlog */
    uint32_t serves;
    alignas(CH3RMA_WIRE_ALIGNMENT) char reply[CH3RMA_NET_AM_BYTES];
};

extern struct ch3rma_gen2_target ch3rma_gen2_target;

/* ---- Dispatch: target.c ---- */

ch3rma_status ch3rma_gen2_target_open(size_t units, uint32_t qp_limit, ch3rma_am_handler *handler,
                                      const struct ch3rma_mr *own_reply_mr);
void ch3rma_gen2_target_close(void);

/* ---- What the agent's thread sleeps on: channel.c ---- */

ch3rma_status ch3rma_gen2_channel_open(void);
void ch3rma_gen2_channel_close(void);

/* ---- Accepting and closing: incoming.c ---- */

void ch3rma_incoming_open(uint32_t qp_limit);
void ch3rma_incoming_close_all(void); /* and the sender */

/* A datagram from an origin. */
void ch3rma_incoming_take_message(const struct ch3rma_cm_message *message);

/* Finishes closes, accepts those who wait, makes room for them, and repeats datagrams. */
void ch3rma_incoming_manage(void);

/* Asks each origin whose connection has a backlog, and is not open, to open it. */
void ch3rma_incoming_recall(void);

/* Says why, and fails the connection. */
void ch3rma_incoming_drop(struct ch3rma_incoming *incoming, const char *reason);

/* ---- Replies: reply.c ----
 * Waiting for room would let one slow origin hold up the agent. So what finds none, or no open
 * connection, is copied to the connection's backlog and sent later, in order. The origin's credits
 * and notifications bound that backlog. */

/* An `immediate` other than 0 completes at the origin, once all WRITEs so far are in its memory. */
void ch3rma_incoming_write(struct ch3rma_incoming *incoming, struct ch3rma_remote_address to,
                           const char *data, size_t bytes, uint32_t immediate);

/* One word, which may land before earlier WRITEs. */
void ch3rma_incoming_write_status(struct ch3rma_incoming *incoming, struct ch3rma_remote_address to,
                                  enum ch3rma_am_status status);

static inline struct ch3rma_remote_address
ch3rma_incoming_reply_mr(const struct ch3rma_incoming *incoming, uint64_t offset)
{
    return (struct ch3rma_remote_address){incoming->peer_qp.reply_mr + offset,
                                          incoming->peer_qp.rkey};
}

void ch3rma_incoming_drop_backlog(struct ch3rma_incoming *incoming);

/* Polls the send CQs and sends from the backlogs; true if it sent anything. If some is left, the
 * agent's thread wakes when there is room. */
bool ch3rma_incoming_progress(void);

#endif
