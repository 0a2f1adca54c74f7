/* Connection management (CM) over the process's one UD QP. An origin repeats its REQ until a REP or
 * a REJ comes. Both sides use the CM, so it has a lock of its own. Nothing here waits. */
#ifndef CH3RMA_GEN2_CM_H
#define CH3RMA_GEN2_CM_H

#include "gen2/device.h"
#include "gen2/wire.h"

/* Posts that many receives, which complete on `recv_cq`. */
ch3rma_status ch3rma_cm_open(struct ibv_cq *recv_cq, uint32_t receives);
void ch3rma_cm_close(void);

struct ch3rma_net_address ch3rma_cm_address(void);

/* ---- The origin's part. Any number of requests may be pending. ---- */

/* While it is pending, the CM links to it and its lock guards it. */
struct ch3rma_cm_request {
    struct ch3rma_cm_request *next;
    struct ch3rma_net_address peer;
    struct ch3rma_cm_message req, response;
    bool has_response;
    uint64_t began, patience, resend_at, backoff;
    int error; /* of the latest send: resolving a route can fail for a while */
};

void ch3rma_cm_request_start(struct ch3rma_cm_request *request,
                             const struct ch3rma_net_address *peer, struct ch3rma_qp_info qp);

/* The same for an echo with that much padding, which the peer's CM answers by itself. */
void ch3rma_cm_echo_start(struct ch3rma_cm_request *request, const struct ch3rma_net_address *peer,
                          uint32_t padding_bytes, uint64_t patience);

/* The longest datagram that this process sends or receives. */
uint32_t ch3rma_cm_longest_echo(void);

/* Call it until it is true. Then the request is no longer pending, and on success its `response` is
 * the REP. */
bool ch3rma_cm_request_test(struct ch3rma_cm_request *request, ch3rma_status *status);

/* ---- The target's part ---- */

/* Whether a completion on `recv_cq` is one of the CM's receives. */
bool ch3rma_cm_owns(const struct ibv_wc *wc);

/* Takes a datagram in. True if it is a REQ; a REP or REJ goes to its pending request. */
bool ch3rma_cm_receive(const struct ibv_wc *wc, struct ch3rma_cm_message *message);

/* If the datagram is lost, the REQ comes again. */
void ch3rma_cm_accept(const struct ch3rma_cm_message *req, struct ch3rma_qp_info qp);
void ch3rma_cm_reject(const struct ch3rma_cm_message *req, const char *reason);

#endif
