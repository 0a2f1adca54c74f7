/* Each of these breaks the contract once, and must not return. */
#include "rig.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

static const struct work small_write = {IBV_WR_RDMA_WRITE, .bytes = 8};

static void send_queue_overrun(void)
{
    connect_here();
    for (int i = 0; i <= DEPTH; i++)
        post((struct work){IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED, .bytes = 8});
}

static void receive_queue_overrun(void)
{
    connect_here();
    for (int i = 0; i <= DEPTH; i++)
        post_receive(&target, 8);
}

static void receive_overrun(void)
{
    connect_here();
    post_receive(&target, 8);
    complete((struct work){IBV_WR_SEND, .bytes = 9});
}

static void completion_queue_overrun(void)
{
    open_device();
    origin = make_end(IBV_QPT_RC, 1);
    post_receive(&origin, 8);
    post_receive(&origin, 8);
    ibv_modify_qp(origin.pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

static void too_much_inline(void)
{
    connect_here();
    post((struct work){IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, .bytes = 17});
}

static void message_too_long(void)
{
    connect_here();
    post((struct work){IBV_WR_RDMA_WRITE, .bytes = MEMORY_BYTES});
}

static void atomic(void)
{
    connect_here();
    post((struct work){IBV_WR_ATOMIC_FETCH_AND_ADD, .bytes = 8});
}

static void atomic_misaligned(void)
{
    connect_here();
    post((struct work){IBV_WR_ATOMIC_FETCH_AND_ADD, .bytes = 8, .offset = 4});
}

static void remote_key_used_locally(void)
{
    connect_here();
    post((struct work){IBV_WR_RDMA_WRITE, .local_key = origin.region->rkey, .bytes = 8});
}

static void read_into_read_only_region(void)
{
    connect_here();
    origin.region = ibv_reg_mr(domain, origin.words, PAGE, 0);
    post((struct work){IBV_WR_RDMA_READ, .bytes = 8});
}

static void dead_remote_key(void)
{
    connect_here();
    ibv_dereg_mr(target.region);
    EXPECT(ibv_reg_mr(domain, target.words, MEMORY_BYTES, ALL_RIGHTS) != NULL);
    complete(small_write);
}

static void remote_right_missing(void)
{
    connect_here();
    origin.peer.key = ibv_reg_mr(domain, target.words, PAGE, IBV_ACCESS_LOCAL_WRITE)->rkey;
    complete(small_write);
}

static void past_remote_end(void)
{
    connect_here();
    complete((struct work){IBV_WR_RDMA_READ, .bytes = 8, .offset = MEMORY_BYTES - 7});
}

static void deregistration_in_flight(void)
{
    connect_here();
    post((struct work){IBV_WR_SEND, .bytes = 8}); /* no receive awaits it */
    ibv_dereg_mr(origin.region);
}

static void peer_not_ready(void)
{
    open_device();
    origin = make_end(IBV_QPT_RC, DEPTH);
    target = make_end(IBV_QPT_RC, DEPTH);
    connect_end(&origin, target.self);
    complete(small_write);
}

static void state_skipped(void)
{
    open_device();
    origin = make_end(IBV_QPT_RC, DEPTH);
    ibv_modify_qp(origin.pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
}

static void local_route_on_ethernet(void)
{
    open_device();
    ibv_create_ah(domain, &(struct ibv_ah_attr){.dlid = 1, .port_num = 1});
}

static void domain_in_use(void)
{
    connect_here();
    ibv_dealloc_pd(domain);
}

static void event_unacknowledged(void)
{
    struct ibv_cq *queue;
    void *unused;
    connect_here();
    ibv_req_notify_cq(origin.completions, 0);
    complete(small_write);
    EXPECT(ibv_get_cq_event(channel, &queue, &unused) == 0);
    ibv_destroy_qp(origin.pair);
    ibv_destroy_cq(queue);
}

static void map_over(void *start, int flags)
{
    EXPECT(mmap(start, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0) ==
           start);
}

static void stale_after_munmap(void)
{
    connect_here();
    munmap(origin.words, PAGE);
    map_over(origin.words, MAP_FIXED_NOREPLACE);
    complete(small_write);
}

static void stale_after_map_fixed(void)
{
    connect_here();
    map_over(origin.words, MAP_FIXED);
    complete(small_write);
}

static void stale_after_mremap_onto(void)
{
    connect_here();
    EXPECT(mremap(new_pages(PAGE), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, origin.words) ==
           origin.words);
    complete(small_write);
}

static void stale_after_mremap_away(void)
{
    connect_here();
    EXPECT(mremap(origin.words, PAGE, 2 * PAGE, MREMAP_MAYMOVE) != origin.words);
    map_over(origin.words, MAP_FIXED_NOREPLACE);
    complete(small_write);
}

static void stale_after_dontneed(void)
{
    connect_here();
    madvise(origin.words, PAGE, MADV_DONTNEED);
    complete(small_write);
}

static void stale_at_the_target(void)
{
    connect_here();
    map_over(target.words, MAP_FIXED);
    complete(small_write);
}

static void register_as_source(void *start)
{
    origin.words = start;
    origin.region = ibv_reg_mr(domain, start, PAGE, 0);
    EXPECT(origin.region != NULL);
}

static void stale_after_free(void)
{
    connect_here();
    mallopt(M_MMAP_THRESHOLD, PAGE);
    void *block = calloc(1, 1 << 22);
    register_as_source(block);
    free(block);
    complete(small_write);
}

static void stale_after_brk(void)
{
    connect_here();
    register_as_source((char *)sbrk(4 * PAGE) + 2 * PAGE);
    sbrk(-4 * PAGE);
    sbrk(4 * PAGE);
    complete(small_write);
}

static void stale_after_shmdt(void)
{
    connect_here();
    int segment = shmget(IPC_PRIVATE, PAGE, 0600);
    void *start = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    register_as_source(start);
    shmdt(start);
    map_over(start, MAP_FIXED_NOREPLACE);
    complete(small_write);
}

const struct scenario breaches[] = {
    {"send_queue_overrun", send_queue_overrun},
    {"receive_queue_overrun", receive_queue_overrun},
    {"receive_overrun", receive_overrun},
    {"completion_queue_overrun", completion_queue_overrun},
    {"too_much_inline", too_much_inline},
    {"message_too_long", message_too_long},
    {"atomic", atomic},
    {"atomic_misaligned", atomic_misaligned},
    {"remote_key_used_locally", remote_key_used_locally},
    {"read_into_read_only_region", read_into_read_only_region},
    {"dead_remote_key", dead_remote_key},
    {"remote_right_missing", remote_right_missing},
    {"past_remote_end", past_remote_end},
    {"deregistration_in_flight", deregistration_in_flight},
    {"peer_not_ready", peer_not_ready},
    {"state_skipped", state_skipped},
    {"local_route_on_ethernet", local_route_on_ethernet},
    {"domain_in_use", domain_in_use},
    {"event_unacknowledged", event_unacknowledged},
    {"stale_after_munmap", stale_after_munmap},
    {"stale_after_map_fixed", stale_after_map_fixed},
    {"stale_after_mremap_onto", stale_after_mremap_onto},
    {"stale_after_mremap_away", stale_after_mremap_away},
    {"stale_after_dontneed", stale_after_dontneed},
    {"stale_at_the_target", stale_at_the_target},
    {"stale_after_free", stale_after_free},
    {"stale_after_brk", stale_after_brk},
    {"stale_after_shmdt", stale_after_shmdt},
    {NULL, NULL},
};
