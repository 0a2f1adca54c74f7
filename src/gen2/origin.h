/* The origin side, as the rest of gen2 sees it. */
#ifndef CH3RMA_GEN2_ORIGIN_H
#define CH3RMA_GEN2_ORIGIN_H

#include "gen2/cm.h"
#include "gen2/stripe.h"
#include "util/wait.h"

#include <pthread.h>

/* In the order in which a connection goes through them, again and again. */
enum ch3rma_connection_state {
    CH3RMA_CONNECTION_CLOSED,
    CH3RMA_CONNECTION_CONNECTING,
    CH3RMA_CONNECTION_OPEN,     /* the only state in which it takes new work */
    CH3RMA_CONNECTION_DRAINING, /* until its WRITEs are visible and its AMs answered */
    CH3RMA_CONNECTION_CLOSING,  /* until the target has destroyed its QP */
};

struct ch3rma_connection {
    struct ch3rma_qp qp; /* first, so that a pointer to either can be cast to the other */
    enum ch3rma_connection_state state;
    struct ch3rma_net_address peer;
    struct ch3rma_remote_address probe_source; /* the peer's */
    uint64_t last_user_use;         /* the latest work request that touches a user's buffer, or 0 */
    uint64_t last_ordered_atomic;   /* the latest that is not a plain addition, or 0 */
    struct ch3rma_stripes *stripes; /* or NULL; constant */

    /* Its AMs in flight, oldest first, and the credits that they use: am.c */
    struct ch3rma_am_credits credits;
    struct ch3rma_gen2_am *ams;
    uint32_t am_count;
    uint32_t ring_head;

    /* Opening and closing: outgoing.c */
    uint32_t id;
    bool writes_in_order; /* the peer's device places them so */
    bool is_wanted;       /* it is to open */
    bool is_awaited;      /* and work waits for that */
    bool is_evicted;      /* the target wants it closed */
    bool is_changing;
    struct ch3rma_connection *next_changing;
    uint64_t request_id;
    uint64_t state_since;
    uint64_t added_at_open;
    uint64_t admissions; /* of the latest REJ */
    uint64_t heard_at;   /* by the watchdog's clock */
    struct ch3rma_cm_timer timer;
    char obstacle[CH3RMA_CM_REASON_BYTES + sizeof "it refused: "]; /* the latest; empty if none */
};

/* The lock guards all of this and every connection. The application's threads hold it during a
 * call, but for its waits and registrations. The agent's thread only ever tries it, so that it can
 * close connections while the rank computes. */
struct ch3rma_gen2_origin {
    pthread_mutex_t lock;
    struct ch3rma_sender sender;
    struct ch3rma_mr reply_mr; /* constant while open, so the target side may read it */
    /* A stack of indices. Peers can write the notifications, so no links are kept in them. */
    uint16_t free_notifications[CH3RMA_NET_NOTIFICATIONS];
    size_t free_notification_count;
};

extern struct ch3rma_gen2_origin ch3rma_gen2_origin;

static inline void ch3rma_origin_lock(void)
{
    (void)pthread_mutex_lock(&ch3rma_gen2_origin.lock); /* a default mutex cannot fail */
}

static inline void ch3rma_origin_unlock(void)
{
    (void)pthread_mutex_unlock(&ch3rma_gen2_origin.lock);
}

/* Unlocks, and returns the connection's health. */
ch3rma_status ch3rma_origin_leave(const struct ch3rma_connection *connection);

static inline struct ch3rma_wire_reply_mr *ch3rma_gen2_replies(void)
{
    return (struct ch3rma_wire_reply_mr *)ch3rma_gen2_origin.reply_mr.start;
}

static inline bool ch3rma_connection_has_shares(const struct ch3rma_connection *connection)
{
    return connection->stripes != NULL &&
           !ch3rma_stripes_have_arrived(connection->stripes, UINT64_MAX);
}

/* No fence reaches across rails, so what must follow the data waits here for their shares. */
static inline bool ch3rma_connection_takes(const struct ch3rma_connection *connection,
                                           enum ch3rma_wr_order order)
{
    return connection->state == CH3RMA_CONNECTION_OPEN &&
           (order != CH3RMA_ORDER_FENCED || !ch3rma_connection_has_shares(connection));
}

static inline bool ch3rma_connection_can_post(const struct ch3rma_connection *connection,
                                              enum ch3rma_wr_order order)
{
    return ch3rma_connection_takes(connection, order) && ch3rma_qp_can_post(&connection->qp, order);
}

/* ---- Waiting and RDMA: origin.c ---- */

/* One step of a wait for the connection to open or to have room; false once it has failed. */
bool ch3rma_connection_await(struct ch3rma_connection *connection, struct ch3rma_wait *wait);

/* If any WRITE is not yet followed by a READ, and there is room, posts one. True if none is left.
 */
bool ch3rma_connection_flush_writes(struct ch3rma_connection *connection);

/* ---- Opening and closing: outgoing.c ---- */

void ch3rma_outgoing_open(uint32_t qp_limit);
void ch3rma_outgoing_close_all(void); /* and the sender */

/* A closed connection; NULL if there is no memory. */
struct ch3rma_connection *ch3rma_connection_new(const struct ch3rma_net_address *peer);

/* Has it opened, unless it is open. One that work waits for is not closed again unused. */
void ch3rma_connection_want(struct ch3rma_connection *connection, bool for_work);

/* Reaps completions, and takes each opening and closing a step further. True if anything happened.
 */
bool ch3rma_outgoing_progress(void);

/* The same from the agent's thread, without the lock. Returns when it is next due, or 0. */
uint64_t ch3rma_outgoing_progress_in_agent(void);

/* ---- AMs in flight: am.c ---- */

/* Takes back the credits of those that have their status. True if none is left. */
bool ch3rma_connection_retire_ams(struct ch3rma_connection *connection);
void ch3rma_connection_drop_ams(struct ch3rma_connection *connection);
void ch3rma_connection_take_reply(struct ch3rma_qp *qp, uint32_t immediate);

#endif
