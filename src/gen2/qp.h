/* RC queue pairs (QPs) and their send completion queues (CQs).
 *
 * The origin side and the target side each have one sender a rail: a QP for each connection, and
 * what those QPs share. Nothing here waits or locks; what guards a side guards its sender. The last
 * work request of each doorbell is signalled, and no other, so every post is followed by a
 * completion.
 */
#ifndef CH3RMA_GEN2_QP_H
#define CH3RMA_GEN2_QP_H

#include "gen2/bounce.h"
#include "gen2/device.h"
#include "gen2/wire.h"

enum { CH3RMA_BATCH_LENGTH = 32 };

/* An overrun would destroy the CQ, so it has an entry for every slot of its QPs' queues. */
struct ch3rma_cq {
    struct ch3rma_cq *next;
    struct ibv_cq *ibv;
    uint32_t capacity, qp_count;
    uint32_t awaited;        /* QPs that await a completion, and AMs that await a reply */
    struct ch3rma_qp *qps[]; /* NULL where vacant */
};

/* One end of a connection. It has a QP only while the connection is open. Its work requests have
 * sequence numbers from 1, which run on from one QP to the next. */
struct ch3rma_qp {
    struct ch3rma_sender *sender;
    struct ibv_qp *ibv; /* NULL while it has none, and then the next four mean nothing */
    struct ch3rma_cq *cq;
    uint32_t index; /* in cq->qps */
    uint32_t max_message;
    uint32_t inline_bytes;
    uint64_t added, posted, completed; /* the latest work request to have got that far */
    uint64_t last_write, last_data_write;
    uint64_t last_read;      /* probes too: any READ makes the WRITEs before it visible */
    uint64_t last_data_read; /* the latest READ or atomic that later work may have to wait for */
    uint64_t last_use;       /* the sender's count of doorbells then */
    struct ch3rma_bounce *oldest_bounce, *newest_bounce;
    size_t bounce_bytes;
    const char *failure; /* NULL while it works */

    /* watchdog.c, on the origin side */
    uint64_t watched_request; /* the oldest that had not completed at the last look */
    uint64_t watched_since;
};

/* Work requests of one QP that await their doorbell. Work for another QP posts them first. */
struct ch3rma_batch {
    struct ch3rma_qp *qp;
    uint32_t length;
    bool may_coalesce; /* the last is an inline WRITE of plain data */
    struct ibv_send_wr wrs[CH3RMA_BATCH_LENGTH];
    struct ibv_sge sges[CH3RMA_BATCH_LENGTH];
    char inline_data[CH3RMA_BATCH_LENGTH][CH3RMA_DEVICE_MAX_INLINE];
};

/* One thread at a time writes them, and any may read. */
struct ch3rma_sender_counts {
    _Atomic uint64_t connections, work_requests, doorbells;
    _Atomic uint64_t inline_bytes, bounced_bytes, zero_copy_bytes;
};

struct ch3rma_sender {
    const struct ch3rma_device *device;
    struct ch3rma_bounce_pool pool;
    /* The target side's. The origin side has neither: its receives complete on the send CQs. */
    struct ibv_comp_channel *channel;
    struct ibv_cq *recv_cq;
    void (*on_receive)(struct ch3rma_qp *qp, uint32_t immediate); /* the origin side's */
    void (*on_failure)(struct ch3rma_qp *qp);                     /* before the QP goes */
    struct ch3rma_cq *cqs;
    uint32_t qp_limit, live_qps, busy_qps;
    _Atomic bool must_give_up_qp; /* the other side has none, and the device makes no more */
    struct ch3rma_batch batch;
    struct ch3rma_sender_counts counts;
};

static inline void ch3rma_sender_count(_Atomic uint64_t *count, uint64_t more)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

/* ---- Creating, connecting and destroying: qp.c ---- */

/* Gives it a QP. Its sender is set already. */
ch3rma_status ch3rma_qp_create(struct ch3rma_qp *qp);

/* On return neither the device nor the peer touches this process's memory through that QP. */
void ch3rma_qp_destroy(struct ch3rma_qp *qp);

struct ch3rma_qp_info ch3rma_qp_describe(const struct ch3rma_qp *qp,
                                         const struct ch3rma_mr *reply_mr);

uint8_t ch3rma_qp_max_rd_atomic(const struct ch3rma_qp *qp);

/* Takes it to RTS, within the limits of both ends, and fills its receive queue. */
ch3rma_status ch3rma_qp_connect(struct ch3rma_qp *qp, const struct ch3rma_net_address *peer,
                                const struct ch3rma_qp_info *info, uint64_t request_id);

/* A receive has no buffer: it only makes a WRITE with immediate data complete. On the target side
 * its wr_id is the address of `qp`. Returns 0 or an errno value. */
int ch3rma_qp_post_receive(struct ch3rma_qp *qp);

/* The shortest ACK timeout, as verbs encodes it, whose retries together last that long. */
uint8_t ch3rma_qp_ack_timeout(uint64_t timeout_nanoseconds);

/* Walks over those that have a QP; NULL starts and ends. The current one must keep its QP. */
struct ch3rma_qp *ch3rma_sender_next_qp(const struct ch3rma_sender *sender,
                                        const struct ch3rma_qp *current);

/* The eligible one that has posted nothing for longest, or NULL. */
struct ch3rma_qp *ch3rma_sender_least_recent(const struct ch3rma_sender *sender,
                                             bool (*is_eligible)(const struct ch3rma_qp *qp));

/* Destroys the QPs, CQs and pool. */
void ch3rma_sender_close(struct ch3rma_sender *sender);

/* ---- Posting: post.c ---- */

enum ch3rma_wr_order {
    CH3RMA_ORDER_DATA,   /* may overtake a READ, and may be coalesced with an adjacent WRITE */
    CH3RMA_ORDER_FENCED, /* stands alone, behind all earlier work */
    CH3RMA_ORDER_PROBE,  /* a READ whose value is unused, so that no fence waits for it */
};

struct ch3rma_wr {
    enum ibv_wr_opcode opcode;
    enum ch3rma_wr_order order;
    const void *local;
    uint32_t lkey; /* not needed for what fits inline */
    uint32_t bytes;
    struct ch3rma_remote_address remote;
    uint32_t immediate;           /* of an IBV_WR_RDMA_WRITE_WITH_IMM */
    uint64_t compare_add, swap;   /* of an atomic */
    struct ch3rma_bounce *bounce; /* goes back to the pool on completion */
};

/* A WRITE may execute before an earlier READ has fetched its data, unless it is fenced. */
static inline bool ch3rma_qp_needs_fence(const struct ch3rma_qp *qp, enum ch3rma_wr_order order)
{
    return order == CH3RMA_ORDER_FENCED && qp->last_data_read > qp->completed;
}

static inline bool ch3rma_qp_can_post(const struct ch3rma_qp *qp, enum ch3rma_wr_order order)
{
    return qp->ibv != NULL && qp->added - qp->completed < ch3rma_device.sq_depth &&
           !(ch3rma_qp_needs_fence(qp, order) && ch3rma_device.fences_stall);
}

/* Adds a work request to the batch: the one way to post. Only if it has a QP with room, which on
 * the first rail ch3rma_qp_can_post tells. */
void ch3rma_qp_post(struct ch3rma_qp *qp, const struct ch3rma_wr *wr);

/* NULL if the pool has none, or if this QP has its share already. */
struct ch3rma_bounce *ch3rma_qp_get_bounce(struct ch3rma_qp *qp, size_t bytes);

/* Each moves as many of the bytes as one work request can, inline or through a bounce buffer, and
 * returns how many: 0 if there is no room now. An `immediate` other than 0 goes with the last byte.
 */
size_t ch3rma_qp_write_copy(struct ch3rma_qp *qp, struct ch3rma_remote_address to, const void *from,
                            size_t bytes, enum ch3rma_wr_order order, uint32_t immediate);
size_t ch3rma_qp_read_copy(struct ch3rma_qp *qp, void *to, struct ch3rma_remote_address from,
                           size_t bytes);

void ch3rma_sender_ring_doorbell(struct ch3rma_sender *sender);

/* ---- Completions and failure: cq.c ---- */

static inline uint64_t ch3rma_qp_wr_id(const struct ch3rma_qp *qp, uint64_t sequence)
{
    return (uint64_t)qp->index << 32 | (uint32_t)sequence;
}

static inline bool ch3rma_qp_is_idle(const struct ch3rma_qp *qp)
{
    return qp->added == qp->completed;
}

/* Whether a completion is this QP's, and not that of an earlier one in its place. */
static inline bool ch3rma_qp_owns(const struct ch3rma_qp *qp, const struct ibv_wc *wc)
{
    return qp != NULL && qp->ibv != NULL && qp->ibv->qp_num == wc->qp_num;
}

/* A CQ with room for one more QP, created if need be. NULL comes with `status`. */
struct ch3rma_cq *ch3rma_cq_with_room(struct ch3rma_sender *sender, ch3rma_status *status);

/* True if there were any completions. */
bool ch3rma_sender_poll(struct ch3rma_sender *sender);

/* Makes the next completion an event on the sender's channel; false if it cannot. */
bool ch3rma_sender_arm(struct ch3rma_sender *sender);

/* Forgets the work that has not completed, and frees its bounce buffers. Once the QP has stopped.
 */
void ch3rma_qp_drop_work(struct ch3rma_qp *qp);

/* Destroys its QP, if it has one. The first reason stays, and so must its text. */
void ch3rma_qp_fail(struct ch3rma_qp *qp, const char *reason);
void ch3rma_qp_fail_by_status(struct ch3rma_qp *qp, enum ibv_wc_status status);
void ch3rma_sender_fail(struct ch3rma_sender *sender, const char *reason);

#endif
