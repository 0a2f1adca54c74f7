/* The origin's end of the further rails: it cuts large transfers into shares, and knows which of
 * those are still under way. Call all this with the origin's lock. Nothing here waits.
 *
 * A share has arrived when its last work request completes, since a READ follows every WRITE. */
#ifndef CH3RMA_GEN2_STRIPE_H
#define CH3RMA_GEN2_STRIPE_H

#include "gen2/rail.h"

/* One connection's QP on one rail. */
struct ch3rma_rail_end {
    struct ch3rma_qp qp; /* first, so that a pointer to either can be cast to the other */
    struct ch3rma_connection *connection;
    struct ch3rma_remote_address probe_source;
    uint64_t trial;     /* the READ that proves the path; 0 unless it is connected */
    uint32_t peer_rail; /* which of the target's keys it needs */
    uint32_t gigabits;  /* of the slower end */
};

/* A connection has this only if the process has further rails. */
struct ch3rma_stripes {
    uint32_t first_gigabits;
    bool lost_shares; /* when the connection failed */
    struct ch3rma_rail_end ends[];
};

/* NULL without further rails, and without memory. */
struct ch3rma_stripes *ch3rma_stripes_new(struct ch3rma_connection *connection);

/* The steps of a connection's life. A rail that fails at any is left out. Each takes NULL. */
void ch3rma_stripes_create_qps(struct ch3rma_stripes *stripes);
struct ch3rma_rail_list ch3rma_stripes_describe(const struct ch3rma_stripes *stripes);
void ch3rma_stripes_connect(struct ch3rma_stripes *stripes, const struct ch3rma_cm_message *rep);
void ch3rma_stripes_destroy_qps(struct ch3rma_stripes *stripes);

/* Posts the end of a transfer from or to pinned memory, and returns how many bytes are left for the
 * first rail: at least one. The caller must post some of those as the connection's next work. */
size_t ch3rma_stripes_post(struct ch3rma_connection *connection, const struct ch3rma_wr *transfer,
                           size_t bytes, const struct ch3rma_rail_keys *keys,
                           struct ch3rma_pin *pin);

/* Whether the shares of all transfers that began by that work request of the first rail have
 * arrived. */
bool ch3rma_stripes_have_arrived(const struct ch3rma_stripes *stripes, uint64_t ticket);

#endif
