/* The target side, as the rest of gen2 sees it. */
#ifndef CH3RMA_GEN2_TARGET_H
#define CH3RMA_GEN2_TARGET_H

#include "gen2/qp.h"

enum { CH3RMA_SRQ_BUFFER_BYTES = CH3RMA_WIRE_ALIGNMENT + CH3RMA_NET_AM_BYTES };

/* A connection that this process has accepted. */
struct ch3rma_incoming {
    struct ch3rma_qp qp; /* first, so that closing the sender frees the connection */
    struct ch3rma_net_address peer;
    uint64_t request_id;
    struct ch3rma_remote_address reply_mr; /* the peer's */
    uint32_t memo;
    uint32_t partial_bytes;
    char *partial; /* an AM whose other fragments are still to come */
    struct ch3rma_backlog_write *backlog_head, *backlog_tail;
    struct ch3rma_incoming *next_backlogged;
};

struct ch3rma_gen2_target {
    /* Constant while it is open, so the agent's thread sleeps on these without the lock. */
    ch3rma_am_handler *handler; /* NULL while closed */
    const struct ch3rma_mr *own_reply_mr;
    struct ibv_comp_channel *channel;
    int interrupt_fd; /* valid while there is a channel; -1 if it could not be made */
    struct ibv_srq *srq;
    struct ch3rma_mr srq_mr;
    struct ibv_cq *recv_cq; /* for the SRQ and the CM */
    uint32_t recv_cq_entries;

    /* Guarded by the agent's lock. */
    struct ch3rma_sender sender;
    struct ch3rma_incoming **incoming; /* by rising QP number */
    size_t incoming_count;
    struct ch3rma_incoming *backlogged; /* each connection that has a backlog */
    uint32_t serves;
    alignas(CH3RMA_WIRE_ALIGNMENT) char reply[CH3RMA_NET_AM_BYTES];
};

extern struct ch3rma_gen2_target ch3rma_gen2_target;

/* ---- Dispatch: target.c ---- */

ch3rma_status ch3rma_gen2_target_open(size_t units, ch3rma_am_handler *handler,
                                      const struct ch3rma_mr *own_reply_mr);
void ch3rma_gen2_target_close(void);

/* ---- What the agent's thread sleeps on: channel.c ---- */

ch3rma_status ch3rma_gen2_channel_open(void);
void ch3rma_gen2_channel_close(void);

/* ---- The shared receive queue (SRQ) and its CQ: srq.c ---- */

ch3rma_status ch3rma_srq_open(uint32_t receives, uint32_t cq_entries);
void ch3rma_srq_close(void); /* after every QP that uses either */

char *ch3rma_srq_buffer(uint64_t wr_id);
void ch3rma_srq_repost(uint64_t wr_id);

/* ---- Accepted connections: incoming.c ---- */

/* Accepts, repeats an earlier REP, or rejects. */
void ch3rma_incoming_handle_req(const struct ch3rma_cm_message *req);

/* By the number of this process's QP; NULL if there is none. */
struct ch3rma_incoming *ch3rma_incoming_find(uint32_t qp_num);

/* Says why, and fails the connection. The origin finds out when it next posts. */
void ch3rma_incoming_drop(struct ch3rma_incoming *incoming, const char *reason);

/* Closes the sender too. */
void ch3rma_incoming_close_all(void);

/* ---- Replies: reply.c ----
 * Waiting for room would let one slow origin hold up the agent. So what finds none is copied to the
 * connection's backlog and sent later, in order. The origin's AM buffers and notifications bound
 * that backlog. Offsets are into the origin's ch3rma_wire_reply_mr. */

void ch3rma_incoming_write(struct ch3rma_incoming *incoming, uint64_t offset, const char *data,
                           size_t bytes);

/* Behind the earlier writes; rings the doorbell. */
void ch3rma_incoming_write_status(struct ch3rma_incoming *incoming, uint64_t offset,
                                  enum ch3rma_am_status status);

/* Polls the send CQs and sends from the backlogs; true if it sent anything. If some is left, the
 * agent's thread wakes when there is room. */
bool ch3rma_incoming_progress(void);

#endif
