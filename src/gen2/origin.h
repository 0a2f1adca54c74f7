/* The origin side, as the rest of gen2 sees it. */
#ifndef CH3RMA_GEN2_ORIGIN_H
#define CH3RMA_GEN2_ORIGIN_H

#include "gen2/qp.h"

struct ch3rma_connection {
    struct ch3rma_qp qp; /* first, so that closing the sender frees the connection */
    struct ch3rma_net_address peer;
    struct ch3rma_remote_address probe_source; /* the peer's */
    /* Sequence numbers of work requests; 0 for none. */
    uint64_t last_write;
    uint64_t last_read;     /* probes too: any READ makes the WRITEs before it visible */
    uint64_t last_user_use; /* the latest that touches a user's buffer */
};

/* Guarded by the host's lock, which a round of a wait may drop. */
struct ch3rma_gen2_origin {
    struct ch3rma_sender sender;
    struct ch3rma_mr reply_mr; /* constant while open, so the target side may read it */
    struct ch3rma_gen2_am *ams, *free_ams;
    size_t am_count;
    /* A stack of indices. Peers can write the notifications, so no links are kept in them. */
    uint16_t free_notifications[CH3RMA_NET_NOTIFICATIONS];
    size_t free_notification_count;
};

extern struct ch3rma_gen2_origin ch3rma_gen2_origin;

static inline struct ch3rma_wire_reply_mr *ch3rma_gen2_replies(void)
{
    return (struct ch3rma_wire_reply_mr *)ch3rma_gen2_origin.reply_mr.start;
}

/* Waits for a send slot, and posts. The work request must have no bounce buffer. */
ch3rma_status ch3rma_gen2_origin_post(struct ch3rma_connection *connection,
                                      const struct ch3rma_wr *wr);

/* The AM buffers and notifications, in the reply MR: am.c */
ch3rma_status ch3rma_gen2_ams_open(size_t count);
void ch3rma_gen2_ams_close(void);

#endif
