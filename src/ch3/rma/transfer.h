/* An operation that has passed its checks, and the routes that carry it out. */
#ifndef CH3RMA_RMA_TRANSFER_H
#define CH3RMA_RMA_TRANSFER_H

#include "ch3/rma/window.h"
#include "layout/cursor.h"

/* For an accumulate, the layouts are those in which no block splits an element. */
struct ch3rma_transfer {
    enum ch3rma_kind kind;
    enum ch3rma_op op;
    int rank;
    uint64_t bytes;
    struct ch3rma_buffer source; /* without a layout if there is none */
    struct ch3rma_buffer result;
    struct ch3rma_buffer target; /* its base is an address as ch3rma_target gives them */
    const void *compare;
};

static inline bool ch3rma_is_atomic(enum ch3rma_kind kind)
{
    return kind >= CH3RMA_ACCUMULATE;
}

/* At most this many. */
static inline uint64_t ch3rma_block_count(const struct ch3rma_buffer *buffer)
{
    return buffer->layout->dense ? 1 : buffer->count * buffer->layout->blocks;
}

/* The origin's side of a put or get. */
static inline const struct ch3rma_buffer *ch3rma_origin_of(const struct ch3rma_transfer *transfer)
{
    return transfer->kind == CH3RMA_PUT ? &transfer->source : &transfer->result;
}

/* Of a buffer that is one block. */
static inline char *ch3rma_first_byte(const struct ch3rma_buffer *buffer)
{
    return ch3rma_displace(buffer->base, buffer->layout->low);
}

/* Checks the types and sizes, and the range unless the window is dynamic (check.c). A transfer of
 * no bytes is valid and needs no route. */
ch3rma_status ch3rma_check_operation(const struct ch3rma_window *window,
                                     const struct ch3rma_operation *operation,
                                     struct ch3rma_transfer *transfer);

/* Picks the route (issue.c). The target must be open. */
ch3rma_status ch3rma_dispatch(struct ch3rma_window *window, const struct ch3rma_transfer *transfer);

/* Loads and stores (mapped.c): complete on return. */
ch3rma_status ch3rma_apply_mapped(struct ch3rma_window *window,
                                  const struct ch3rma_transfer *transfer);

/* Requests to the agent (relay.c). The last frame stays open. */
ch3rma_status ch3rma_relay(struct ch3rma_window *window, const struct ch3rma_transfer *transfer);

/* No more than this goes into a frame, and into its reply, when ch3rma_relay sends it. */
uint64_t ch3rma_relay_cost(const struct ch3rma_transfer *transfer);

/* A long put or get on a neighbour's private memory (bulk.c). `done` is false if it is left to
 * ch3rma_relay. */
ch3rma_status ch3rma_try_bulk(struct ch3rma_window *window, const struct ch3rma_transfer *transfer,
                              bool *done);

/* RDMA (rdma.c), for a put or get. `done` is false if it needs the agent after all. */
ch3rma_status ch3rma_try_rdma(struct ch3rma_window *window, const struct ch3rma_transfer *transfer,
                              bool *done);

/* One block of a put or get, by RDMA. The link must be prepared. */
ch3rma_status ch3rma_rdma_block(struct ch3rma_link *link, enum ch3rma_kind kind, char *here,
                                struct ch3rma_remote_address there, uint64_t bytes);

static inline void ch3rma_count_route(const struct ch3rma_window *window, enum ch3rma_route route)
{
    if (window->tally != NULL)
        window->tally->routed[route]++;
}

#endif
