/* Further rails: ports beside the first, which carry nothing but shares of large READs and WRITEs.
 *
 * An open connection has one more QP at each end for each rail that both ends have. Those QPs open
 * and close with its own, and are named in the same datagrams. */
#ifndef CH3RMA_GEN2_RAIL_H
#define CH3RMA_GEN2_RAIL_H

#include "gen2/qp.h"

/* Each sender is guarded as that side's own is. The rest is constant while gen2 is open. */
struct ch3rma_rail {
    struct ch3rma_device device;
    struct ibv_mr *probe_mr; /* over the probe's words; NULL if the rail cannot be used */
    struct ch3rma_sender origin, target;
};

struct ch3rma_rails {
    uint32_t count; /* without the first */
    struct ch3rma_rail *rail;
};

extern struct ch3rma_rails ch3rma_rails;

/* What dreg lets this process pin, with each page counted once. */
static inline uint64_t ch3rma_rails_pin_limit(void)
{
    return ch3rma_dreg_limit() / (1 + ch3rma_rails.count);
}

/* ---- The devices: rail.c ---- */

/* Before dreg opens. A port that cannot be opened is left out, with a line that says why. */
void ch3rma_rails_open(const struct ch3rma_port *const *ports, size_t count);
void ch3rma_rails_close(void);

/* The same for what needs the first rail's buffers. */
void ch3rma_rails_start(const struct ch3rma_mr *reply_mr);
void ch3rma_rails_stop(void);

/* ---- Either end of a connection: rail.c ---- */

/* Its weight in a transfer; never 0. */
uint16_t ch3rma_rail_gigabits(const struct ch3rma_device *device);

/* All zero if it has no QP. */
struct ch3rma_rail_info ch3rma_rail_describe(const struct ch3rma_qp *qp, uint32_t rail);

/* False if it cannot, and then the QP is destroyed. */
bool ch3rma_rail_connect(struct ch3rma_qp *qp, const struct ch3rma_rail_info *peer,
                         uint64_t request_id);

/* ---- The target's end: rail.c ---- */

/* The arrays go by the origin's rails. */
struct ch3rma_incoming_rails {
    struct ch3rma_rail_list offered; /* in the latest REQ */
    struct ch3rma_qp qps[CH3RMA_FURTHER_RAILS];
    uint32_t own_rail[CH3RMA_FURTHER_RAILS];
};

/* Connects as many of those offered as it can. */
void ch3rma_incoming_rails_accept(struct ch3rma_incoming_rails *rails, uint64_t request_id);
struct ch3rma_rail_list ch3rma_incoming_rails_describe(const struct ch3rma_incoming_rails *rails);
void ch3rma_incoming_rails_close(struct ch3rma_incoming_rails *rails);

#endif
