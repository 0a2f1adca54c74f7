/* The connections that this process has accepted. They live until the close, even if they fail. */
#include "gen2/target.h"

#include "gen2/cm.h"

#include <stdlib.h>
#include <string.h>

static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

static uint32_t qp_num_at(size_t index)
{
    return target->incoming[index]->qp.ibv->qp_num;
}

static size_t lower_bound(uint32_t qp_num)
{
    size_t low = 0;
    for (size_t high = target->incoming_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (qp_num_at(middle) < qp_num)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct ch3rma_incoming *ch3rma_incoming_find(uint32_t qp_num)
{
    const size_t index = lower_bound(qp_num);
    const bool found = index < target->incoming_count && qp_num_at(index) == qp_num;
    return found ? target->incoming[index] : NULL;
}

static void insert(struct ch3rma_incoming *incoming)
{
    const size_t index = lower_bound(incoming->qp.ibv->qp_num);
    memmove(&target->incoming[index + 1], &target->incoming[index],
            (target->incoming_count++ - index) * sizeof(struct ch3rma_incoming *));
    target->incoming[index] = incoming;
}

/* The peer's connection with the greatest request id that is at most `request_id`, or NULL. A peer
 * whose connect timed out may have tried again, and so have several. */
static struct ch3rma_incoming *latest_from(const struct ch3rma_net_address *peer,
                                           uint64_t request_id)
{
    struct ch3rma_incoming *latest = NULL;
    for (size_t i = 0; i < target->incoming_count; i++) {
        struct ch3rma_incoming *each = target->incoming[i];
        if (each->request_id <= request_id && memcmp(&each->peer, peer, sizeof *peer) == 0 &&
            (latest == NULL || each->request_id > latest->request_id))
            latest = each;
    }
    return latest;
}

static ch3rma_status connect_qp(struct ch3rma_qp *qp, const struct ch3rma_cm_message *req)
{
    ch3rma_status status = ch3rma_qp_create(qp, &target->sender, target->srq, target->recv_cq);
    if (status != CH3RMA_OK)
        return status;
    status = ch3rma_qp_connect(qp, req);
    if (status != CH3RMA_OK)
        ch3rma_qp_destroy(qp);
    return status;
}

/* NULL comes with an explanation. */
static struct ch3rma_incoming *create(const struct ch3rma_cm_message *req)
{
    if (ch3rma_device_fault() != NULL) {
        ch3rma_explain("%s", ch3rma_device_fault());
        return NULL;
    }
    struct ch3rma_incoming **grown = reallocarray(target->incoming, target->incoming_count + 1,
                                                  sizeof(struct ch3rma_incoming *));
    if (grown != NULL)
        target->incoming = grown;
    struct ch3rma_incoming *incoming = grown != NULL ? malloc(sizeof *incoming) : NULL;
    if (incoming == NULL) {
        ch3rma_explain("no memory for a connection");
        return NULL;
    }
    *incoming = (struct ch3rma_incoming){.peer = req->sender,
                                         .request_id = req->request_id,
                                         .reply_mr = {req->qp.reply_mr, req->qp.rkey}};
    if (connect_qp(&incoming->qp, req) != CH3RMA_OK) {
        free(incoming);
        return NULL;
    }
    insert(incoming);
    ch3rma_sender_count(&target->sender.counts.connections, 1);
    return incoming;
}

void ch3rma_incoming_handle_req(const struct ch3rma_cm_message *req)
{
    struct ch3rma_incoming *incoming = latest_from(&req->sender, req->request_id);
    if (incoming == NULL || incoming->request_id != req->request_id)
        incoming = create(req);
    if (incoming == NULL)
        ch3rma_cm_reject(req, ch3rma_explanation());
    else
        ch3rma_cm_accept(req, ch3rma_qp_describe(&incoming->qp, target->own_reply_mr));
}

ch3rma_status ch3rma_net_probe_incoming(const struct ch3rma_net_address *peer)
{
    struct ch3rma_incoming *incoming = latest_from(peer, UINT64_MAX);
    if (incoming == NULL)
        return CH3RMA_OK;
    (void)ch3rma_incoming_progress();
    if (incoming->qp.failure != NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "its connection to this rank has failed: %s",
                           incoming->qp.failure);
    if (incoming->qp.added == incoming->qp.completed) {
        ch3rma_incoming_write_status(incoming, offsetof(struct ch3rma_wire_reply_mr, probe_sink),
                                     CH3RMA_AM_PENDING);
        (void)ch3rma_incoming_progress();
    }
    return CH3RMA_OK;
}

void ch3rma_incoming_drop(struct ch3rma_incoming *incoming, const char *reason)
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    if (incoming->qp.failure != NULL)
        return;
    ch3rma_gid_text(incoming->peer.gid, gid);
    ch3rma_say("dropping the connection from %s: %s", gid, reason);
    ch3rma_qp_fail(&incoming->qp, reason);
}

void ch3rma_incoming_close_all(void)
{
    for (size_t i = 0; i < target->incoming_count; i++) {
        if (target->incoming[i]->backlog_head != NULL)
            ch3rma_qp_fail(&target->incoming[i]->qp, "closed");
        free(target->incoming[i]->partial);
    }
    (void)ch3rma_incoming_progress(); /* frees the backlogs of failed QPs */
    ch3rma_sender_close(&target->sender);
    free(target->incoming);
    target->incoming = NULL;
    target->incoming_count = 0;
}
