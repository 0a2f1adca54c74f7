/* Receive queues, shared or not. */
#include "nic.h"

ring_id receives_new(uint32_t depth, uint32_t sges, const struct ibv_pd *domain)
{
    ring_id id = ring_allocate(sizeof(struct receive_ring) + depth * sizeof(struct receive));
    if (id != 0) {
        struct receive_ring *ring = ring_at(home, id);
        ring->depth = depth;
        ring->sges = sges < MOST_RECEIVE_SGES ? sges : MOST_RECEIVE_SGES;
        ring->domain = domain->handle;
    }
    return id;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    if (settings.profile.shared_queue_depth == 0)
        return refuse(EOPNOTSUPP);
    if (wanted->attr.max_wr == 0 || wanted->attr.max_wr > settings.profile.shared_queue_depth ||
        wanted->attr.max_sge > settings.profile.sges || wanted->attr.max_sge > MOST_RECEIVE_SGES)
        return refuse(EINVAL);
    struct shared_queue *queue = NULL;
    nic_lock();
    ring_id ring = receives_new(wanted->attr.max_wr, wanted->attr.max_sge, domain);
    if (ring != 0) {
        queue = object_new(sizeof *queue);
        queue->verbs.context = domain->context;
        queue->verbs.srq_context = wanted->srq_context;
        queue->verbs.pd = domain;
        queue->ring = ring;
        ((struct domain *)domain)->users++;
    }
    nic_unlock();
    return queue != NULL ? &queue->verbs : refuse(ENOMEM);
}

int ibv_destroy_srq(struct ibv_srq *verbs)
{
    struct shared_queue *queue = (struct shared_queue *)verbs;
    if (call_fails(__func__) || still_in_use(queue->users, "a shared receive queue"))
        return errno = EBUSY;
    nic_lock();
    ((struct domain *)verbs->pd)->users--;
    ring_free(queue->ring);
    nic_unlock();
    object_free(queue);
    return 0;
}

static void append(struct receive_ring *ring, const struct ibv_recv_wr *list)
{
    for (; list != NULL; list = list->next) {
        uint64_t posted = atomic_load(&ring->posted);
        REQUIRE(posted - atomic_load(&ring->taken) < ring->depth,
                "overrun of a receive queue of %u entries", ring->depth);
        REQUIRE((uint32_t)list->num_sge <= ring->sges, "a receive has %d scatter entries of %u",
                list->num_sge, ring->sges);
        require_local_keys(home, list->sg_list, list->num_sge, ring->domain,
                           IBV_ACCESS_LOCAL_WRITE);
        struct receive *entry = &ring->entries[posted % ring->depth];
        entry->id = list->wr_id;
        entry->sge_count = list->num_sge;
        for (int i = 0; i < list->num_sge; i++)
            entry->sges[i] = list->sg_list[i];
        atomic_store(&ring->posted, posted + 1);
    }
}

int receives_post_shared(struct ibv_srq *verbs, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    if (call_fails("ibv_post_srq_recv")) {
        *bad = list;
        return ENOMEM;
    }
    nic_lock();
    append(ring_at(home, ((struct shared_queue *)verbs)->ring), list);
    nic_unlock();
    return 0;
}

int receives_post(struct ibv_qp *verbs, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
    struct queue_pair *pair = (struct queue_pair *)verbs;
    if (call_fails("ibv_post_recv")) {
        *bad = list;
        return ENOMEM;
    }
    nic_lock();
    REQUIRE(verbs->srq == NULL, "a receive is posted past the queue pair's shared queue");
    REQUIRE(pair->endpoint->state != IBV_QPS_RESET, "a receive is posted in the RESET state");
    append(ring_at(home, pair->endpoint->receives), list);
    if (pair->endpoint->state == IBV_QPS_ERR)
        receives_flush(pair);
    nic_unlock();
    return 0;
}

/* In the error state, when no peer takes receives any more. */
void receives_flush(struct queue_pair *pair)
{
    if (pair->verbs.srq != NULL) {
        event_raise(IBV_EVENT_QP_LAST_WQE_REACHED, pair);
        return;
    }
    struct receive_ring *ring = ring_at(home, pair->endpoint->receives);
    while (atomic_load(&ring->taken) != atomic_load(&ring->posted)) {
        uint64_t id = ring->entries[atomic_fetch_add(&ring->taken, 1) % ring->depth].id;
        completion_push_home(pair->verbs.recv_cq,
                             completion_failed(id, pair->verbs.qp_num, IBV_WC_WR_FLUSH_ERR));
    }
}
