/* The sending half of reliable connections: batches, slots, completions and failure.
 *
 * The origin side and the target side each have one sender, with a queue for each connection.
 * Nothing here waits or locks. Only the last request of each doorbell is signalled, so whatever has
 * been posted is always followed by a completion. */
#ifndef CH3RMA_GEN2_QUEUE_H
#define CH3RMA_GEN2_QUEUE_H

#include "gen2/pool.h"

enum { CH3RMA_BATCH_LENGTH = 32 };

/* A completion queue with an entry for every slot of the queues that share it. */
struct ch3rma_completions {
    struct ch3rma_completions *next;
    struct ibv_cq *cq;
    uint32_t vacancies;   /* for more queues */
    uint32_t busy_queues; /* that await a completion */
};

struct ch3rma_queue {
    struct ch3rma_sender *sender;
    struct ch3rma_completions *completions;
    struct ibv_qp *pair;
    uint32_t index;
    uint32_t max_message;
    uint64_t added, posted, retired; /* counts of work requests */
    uint64_t last_read;              /* the latest READ that later work may have to wait for */
    struct ch3rma_loan *oldest_loan, *newest_loan;
    size_t borrowed_bytes;
    const char *failure; /* NULL while it works */
};

/* Work requests for one queue that wait for their doorbell. */
struct ch3rma_batch {
    struct ch3rma_queue *queue;
    uint32_t length;
    bool may_grow; /* its last request is an inline WRITE of plain data */
    struct ibv_send_wr requests[CH3RMA_BATCH_LENGTH];
    struct ibv_sge buffers[CH3RMA_BATCH_LENGTH];
    char inline_data[CH3RMA_BATCH_LENGTH][CH3RMA_NET_MAX_INLINE];
};

/* One thread writes them, and any may read. */
struct ch3rma_sender_counts {
    _Atomic uint64_t connections, work_requests, doorbells;
    _Atomic uint64_t inline_bytes, bounced_bytes, zero_copy_bytes;
};

struct ch3rma_sender {
    struct ch3rma_pool pool;
    struct ibv_comp_channel *channel; /* NULL if nobody sleeps on its completions */
    struct ch3rma_completions *completions;
    struct ch3rma_queue **queues;
    uint32_t queue_count;
    uint32_t busy_queues;
    struct ch3rma_batch batch;
    struct ch3rma_sender_counts counts;
};

static inline void ch3rma_count(_Atomic uint64_t *count, uint64_t more)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

/* ---- Making and unmaking: sender.c ---- */

/* Destroys the queue pairs and the pool, and frees the queues, which must come from malloc. */
void ch3rma_sender_close(struct ch3rma_sender *sender);

/* Fills a zeroed queue. One without `receives` takes no SEND. */
ch3rma_status ch3rma_queue_open(struct ch3rma_queue *queue, struct ch3rma_sender *sender,
                                struct ibv_srq *receives, struct ibv_cq *arrivals);

/* Undoes the latest ch3rma_queue_open, before any work. */
void ch3rma_queue_abandon(struct ch3rma_queue *queue);

/* ---- Posting: post.c ---- */

enum ch3rma_work_order {
    CH3RMA_ORDER_DATA,   /* may overtake a READ, and may be joined to an adjacent WRITE */
    CH3RMA_ORDER_SIGNAL, /* stands alone, behind everything earlier */
    CH3RMA_ORDER_IGNORED /* a READ that nothing needs to wait for */
};

struct ch3rma_work {
    enum ibv_wr_opcode opcode;
    enum ch3rma_work_order order;
    const void *local;
    uint32_t local_key; /* not needed for what fits inline */
    uint32_t bytes;
    struct ch3rma_remote_address remote;
    struct ch3rma_loan *loan; /* goes back to the pool on completion */
};

static inline bool ch3rma_queue_needs_fence(const struct ch3rma_queue *queue,
                                            enum ch3rma_work_order order)
{
    return order == CH3RMA_ORDER_SIGNAL && queue->last_read > queue->retired;
}

static inline bool ch3rma_queue_admits(const struct ch3rma_queue *queue,
                                       enum ch3rma_work_order order)
{
    return queue->failure == NULL && queue->added - queue->retired < ch3rma_device.queue_depth &&
           !(ch3rma_queue_needs_fence(queue, order) && ch3rma_device.fences_stall);
}

/* The one way to post. The queue must admit the work. */
void ch3rma_queue_add(struct ch3rma_queue *queue, const struct ch3rma_work *work);

/* Each moves as many of the bytes as one request can, inline or through the pool, and returns how
 * many: 0 if there is no room now. */
size_t ch3rma_queue_copy_out(struct ch3rma_queue *queue, struct ch3rma_remote_address to,
                             const void *from, size_t bytes, enum ch3rma_work_order order);
size_t ch3rma_queue_copy_in(struct ch3rma_queue *queue, void *to, struct ch3rma_remote_address from,
                            size_t bytes);

void ch3rma_sender_ring(struct ch3rma_sender *sender);

/* ---- Completing: complete.c ---- */

static inline uint64_t ch3rma_work_id(const struct ch3rma_queue *queue, uint64_t ordinal)
{
    return (uint64_t)queue->index << 32 | (uint32_t)ordinal;
}

/* True if there were any completions. */
bool ch3rma_sender_reap(struct ch3rma_sender *sender);

/* Makes the next completion an event on the sender's channel; false if it cannot. */
bool ch3rma_sender_arm(struct ch3rma_sender *sender);

/* Stops the queue for good, and takes its loans back. The first reason, a constant, stays. */
void ch3rma_queue_fail(struct ch3rma_queue *queue, const char *reason);
void ch3rma_sender_fail(struct ch3rma_sender *sender, const char *reason);

#endif
