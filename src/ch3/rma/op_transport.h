/* The ways in which an operation reaches a target that has an endpoint. All need that endpoint's
 * lock, and a checked operation. */
#ifndef CH3RMA_RMA_OP_TRANSPORT_H
#define CH3RMA_RMA_OP_TRANSPORT_H

#include "ch3/rma/op.h"

/* ---- Active messages (op_am.c) ---- */

/* The last AM stays open. */
ch3rma_status ch3rma_op_by_am(struct ch3rma_window *window, const struct ch3rma_operation *op);

/* That puts no more than this into AMs, and into their replies. */
uint64_t ch3rma_op_am_bytes(const struct ch3rma_operation *op);

/* Opens a new AM for the target. */
ch3rma_status ch3rma_open_am(struct ch3rma_window *window, int rank);

/* Adds a command that has no operands. What it fetches goes to `reply`. */
ch3rma_status ch3rma_send_command(struct ch3rma_window *window, int rank,
                                  struct ch3rma_command command, void *reply);

/* ---- Cross-memory attach (op_cma.c) ---- */

/* A contiguous put or get, complete on return. `done` is false if the kernel refuses the memory, as
 * it does a device's. */
ch3rma_status ch3rma_op_by_cma(struct ch3rma_window *window, const struct ch3rma_operation *op,
                               bool *done);

/* ---- RDMA (op_rdma.c) ---- */

struct ch3rma_rdma_keys {
    uint32_t first_rail;
    struct ch3rma_rail_keys further;
};

/* A put or get. */
ch3rma_status ch3rma_op_by_rdma(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                const struct ch3rma_rdma_keys *keys);

/* In a dynamic window: the keys of one region that holds all of the operation's memory. */
ch3rma_status ch3rma_find_region_key(struct ch3rma_window *window,
                                     const struct ch3rma_operation *op,
                                     struct ch3rma_rdma_keys *keys, bool *found);

/* In any other, for a large transfer. They are not in the window's table, so the first call that
 * has use for them asks the target's agent. */
ch3rma_status ch3rma_find_rail_keys(struct ch3rma_window *window, int rank,
                                    struct ch3rma_rail_keys *keys);

#endif
