/* The receive buffers that all incoming connections share, and the CQ on which they complete. */
#include "gen2/target.h"

#include <errno.h>

static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

char *ch3rma_srq_buffer(uint64_t wr_id)
{
    return target->srq_mr.start + wr_id * CH3RMA_SRQ_BUFFER_BYTES;
}

static int post_receive(uint64_t wr_id)
{
    struct ibv_sge sge = {.addr = (uintptr_t)ch3rma_srq_buffer(wr_id),
                          .length = CH3RMA_SRQ_BUFFER_BYTES,
                          .lkey = target->srq_mr.lkey};
    struct ibv_recv_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad_wr = NULL;
    return ibv_post_srq_recv(target->srq, &wr, &bad_wr);
}

void ch3rma_srq_repost(uint64_t wr_id)
{
    if (post_receive(wr_id) != 0)
        ch3rma_device_give_up("it cannot receive active messages");
}

ch3rma_status ch3rma_srq_open(uint32_t receives, uint32_t cq_entries)
{
    target->recv_cq_entries = cq_entries;
    target->recv_cq =
        ibv_create_cq(ch3rma_device.context, (int)cq_entries, NULL, target->channel, 0);
    if (target->recv_cq == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion queue", errno);
    const ch3rma_status status = ch3rma_mr_alloc(
        &target->srq_mr, (size_t)receives * CH3RMA_SRQ_BUFFER_BYTES, CH3RMA_ACCESS_LOCAL);
    if (status != CH3RMA_OK)
        return status;
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = receives, .max_sge = 1}};
    target->srq = ibv_create_srq(ch3rma_device.pd, &attr);
    if (target->srq == NULL)
        return CH3RMA_DEVICE_FAIL("make a shared receive queue", errno);
    int error = 0;
    for (uint32_t wr_id = 0; wr_id < receives && error == 0; wr_id++)
        error = post_receive(wr_id);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("post a receive", error);
}

void ch3rma_srq_close(void)
{
    if (target->srq != NULL)
        ch3rma_device_check_release("its receive queue", ibv_destroy_srq(target->srq));
    if (target->recv_cq != NULL)
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(target->recv_cq));
    ch3rma_mr_free(&target->srq_mr);
    target->srq = NULL;
    target->recv_cq = NULL;
}
