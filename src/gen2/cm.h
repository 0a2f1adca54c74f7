/* The connection manager's (CM's) datagrams, over the process's one UD QP. Any may be lost. Both
 * sides use the CM, so it has a lock of its own. Nothing here waits. */
#ifndef CH3RMA_GEN2_CM_H
#define CH3RMA_GEN2_CM_H

#include "gen2/device.h"
#include "gen2/wire.h"

/* Posts that many receives, which complete on `recv_cq`. */
ch3rma_status ch3rma_cm_open(struct ibv_cq *recv_cq, uint32_t receives);
void ch3rma_cm_close(void);

struct ch3rma_net_address ch3rma_cm_address(void);

/* ---- Sending ---- */

/* Returns 0 or an errno value. Either way the message may be lost. */
int ch3rma_cm_send(const struct ch3rma_net_address *peer, struct ch3rma_cm_message *message);

/* When to repeat a datagram. A zeroed one is due. */
struct ch3rma_cm_timer {
    uint64_t due, backoff;
};

/* If it is due, sets it again, for longer each time. */
bool ch3rma_cm_timer_expires(struct ch3rma_cm_timer *timer, uint64_t now);

/* Nanoseconds after which a close is taken to be held up by a stopped peer, and another is begun.
 */
enum { CH3RMA_CM_CLOSE_PATIENCE = 20000000 };

/* A datagram's send completes whether or not anybody answers, so one that does not shows that the
 * device itself has stopped. The first sends one; the second tells whether any is overdue. */
void ch3rma_cm_test_device(void);
bool ch3rma_cm_sends_are_stuck(void);

/* ---- Echoes. Any number may be pending. ---- */

/* While it is pending, the CM links to it and its lock guards it. */
struct ch3rma_cm_request {
    struct ch3rma_cm_request *next;
    struct ch3rma_net_address peer;
    struct ch3rma_cm_message req, response;
    bool has_response;
    uint64_t began, patience;
    struct ch3rma_cm_timer timer;
    int error; /* of the latest send: resolving a route can fail for a while */
};

/* An echo with that much padding, which the peer's CM answers by itself. */
void ch3rma_cm_echo_start(struct ch3rma_cm_request *request, const struct ch3rma_net_address *peer,
                          uint32_t padding_bytes, uint64_t patience);

/* The longest datagram that this process sends or receives. */
uint32_t ch3rma_cm_longest_echo(void);

/* Call it until it is true. Then the request is no longer pending, and on success its `response` is
 * the reply. */
bool ch3rma_cm_request_test(struct ch3rma_cm_request *request, ch3rma_status *status);

/* ---- Receiving ---- */

/* Whether a completion on `recv_cq` is one of the CM's receives. */
bool ch3rma_cm_owns(const struct ibv_wc *wc);

/* Takes a datagram in, under the agent's lock. True if it is for the target side. */
bool ch3rma_cm_receive(const struct ibv_wc *wc, struct ch3rma_cm_message *message);

/* Those for the origin side wait here, since the agent must not wait for that side's lock. */
bool ch3rma_cm_has_mail(void);
bool ch3rma_cm_take_mail(struct ch3rma_cm_message *message);

#endif
