#include "rig.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ROCE_V2_GID = 4 };

struct ibv_context *context;
struct ibv_pd *domain;
struct ibv_comp_channel *channel;
struct end origin, target;
static struct ibv_port_attr port;

void disappointed(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    exit(1);
}

uint64_t count(const char *name)
{
    uint64_t (*lookup)(const char *);
    *(void **)&lookup = dlsym(RTLD_DEFAULT, "strict_nic_count");
    EXPECT(lookup != NULL);
    return lookup(name);
}

void open_device(void)
{
    EXPECT(count("live_objects") == 0);
    struct ibv_device **list = ibv_get_device_list(NULL);
    EXPECT(list != NULL && list[0] != NULL);
    context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    EXPECT(context != NULL && ibv_query_port(context, 1, &port) == 0);
    domain = ibv_alloc_pd(context);
    channel = ibv_create_comp_channel(context);
    EXPECT(domain != NULL && channel != NULL);
}

void *new_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

static bool on_ethernet(void)
{
    return port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static void move_to(struct end *end, struct ibv_qp_attr attributes, int mask)
{
    EXPECT(ibv_modify_qp(end->pair, &attributes, mask | IBV_QP_STATE) == 0);
}

struct ibv_qp_init_attr pair_wish(enum ibv_qp_type type, struct ibv_cq *completions)
{
    return (struct ibv_qp_init_attr){.send_cq = completions,
                                     .recv_cq = completions,
                                     .cap = {DEPTH, DEPTH, 1, 1, on_ethernet() ? 0 : 16},
                                     .qp_type = type};
}

struct end make_end(enum ibv_qp_type type, int completion_depth)
{
    struct end end = {.completions = ibv_create_cq(context, completion_depth, NULL, channel, 0),
                      .words = new_pages(MEMORY_BYTES)};
    struct ibv_qp_init_attr wish = pair_wish(type, end.completions);
    end.pair = ibv_create_qp(domain, &wish);
    end.region = ibv_reg_mr(domain, end.words, MEMORY_BYTES, ALL_RIGHTS);
    EXPECT(end.pair != NULL && end.region != NULL);
    end.self = (struct address){.lid = port.lid,
                                .number = end.pair->qp_num,
                                .memory = (uintptr_t)end.words,
                                .key = end.region->rkey};
    EXPECT(ibv_query_gid(context, 1, on_ethernet() ? ROCE_V2_GID : 0, &end.self.gid) == 0);
    move_to(&end,
            (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT,
                                 .port_num = 1,
                                 .qkey = QUEUE_KEY,
                                 .qp_access_flags = ALL_RIGHTS},
            IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    if (type == IBV_QPT_UD) {
        move_to(&end, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, 0);
        move_to(&end, (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_SQ_PSN);
    }
    return end;
}

struct ibv_ah_attr route_to(const struct address *peer)
{
    return (struct ibv_ah_attr){
        .dlid = peer->lid,
        .port_num = 1,
        .is_global = on_ethernet(),
        .grh = {.dgid = peer->gid, .sgid_index = ROCE_V2_GID, .hop_limit = 64}};
}

static uint8_t reads_in_flight(void)
{
    struct ibv_device_attr limits;
    EXPECT(ibv_query_device(context, &limits) == 0);
    return limits.max_qp_rd_atom > 1 ? 2 : 1;
}

void connect_end(struct end *end, struct address peer)
{
    end->peer = peer;
    move_to(end,
            (struct ibv_qp_attr){.qp_state = IBV_QPS_RTR,
                                 .ah_attr = route_to(&peer),
                                 .path_mtu = port.active_mtu,
                                 .dest_qp_num = peer.number,
                                 .max_dest_rd_atomic = reads_in_flight(),
                                 .min_rnr_timer = 1},
            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(end,
            (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS,
                                 .timeout = 10,
                                 .retry_cnt = 7,
                                 .rnr_retry = 7,
                                 .max_rd_atomic = reads_in_flight()},
            IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                IBV_QP_MAX_QP_RD_ATOMIC);
}

void connect_here(void)
{
    open_device();
    origin = make_end(IBV_QPT_RC, 2 * DEPTH);
    target = make_end(IBV_QPT_RC, 2 * DEPTH);
    connect_end(&origin, target.self);
    connect_end(&target, origin.self);
}

static struct address exchange(int line, struct address own)
{
    struct address other;
    EXPECT(write(line, &own, sizeof own) == sizeof own);
    EXPECT(read(line, &other, sizeof other) == sizeof other);
    return other;
}

pid_t connect_to_child(void (*life)(void))
{
    int line[2];
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line) == 0);
    pid_t child = fork();
    EXPECT(child >= 0);
    struct end *end = child == 0 ? &target : &origin;
    close(line[child != 0]);
    open_device();
    *end = make_end(IBV_QPT_RC, 2 * DEPTH);
    connect_end(end, exchange(line[child == 0], end->self));
    exchange(line[child == 0], end->self); /* both are ready */
    if (child != 0)
        return child;
    alarm(60);
    life();
    exit(0);
}

int try_post(struct work work)
{
    struct ibv_sge sge = {(uintptr_t)(work.local != NULL ? work.local : origin.words), work.bytes,
                          work.local_key != 0 ? work.local_key : origin.region->lkey};
    struct ibv_send_wr request = {.sg_list = &sge,
                                  .num_sge = work.bytes > 0,
                                  .opcode = work.opcode,
                                  .send_flags = work.flags,
                                  .wr.rdma = {origin.peer.memory + work.offset, origin.peer.key}};
    if (work.opcode > IBV_WR_RDMA_READ) {
        request.wr.atomic.compare_add = work.compare_add;
        request.wr.atomic.swap = work.swap;
        request.wr.atomic.rkey = origin.peer.key;
    }
    struct ibv_send_wr *bad = NULL;
    int error = ibv_post_send(origin.pair, &request, &bad);
    EXPECT(bad == (error != 0 ? &request : NULL));
    return error;
}

void post(struct work work)
{
    EXPECT(try_post(work) == 0);
}

void post_receive(struct end *end, uint32_t bytes)
{
    struct ibv_sge sge = {(uintptr_t)end->words, bytes, end->region->lkey};
    struct ibv_recv_wr *bad;
    EXPECT(ibv_post_recv(end->pair, &(struct ibv_recv_wr){.sg_list = &sge, .num_sge = 1}, &bad) ==
           0);
}

struct ibv_wc await_completion(const struct end *end)
{
    struct ibv_wc report;
    int found = 0;
    while (found == 0)
        found = ibv_poll_cq(end->completions, 1, &report);
    EXPECT(found == 1);
    return report;
}

void complete(struct work work)
{
    work.flags |= IBV_SEND_SIGNALED;
    post(work);
    EXPECT(await_completion(&origin).status == IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
    const struct scenario *const lists[] = {behaviours, breaches, faults};
    for (size_t i = 0; argc == 2 && i < sizeof lists / sizeof lists[0]; i++)
        for (const struct scenario *scenario = lists[i]; scenario->name != NULL; scenario++)
            if (strcmp(scenario->name, argv[1]) == 0) {
                scenario->run();
                return 0;
            }
    (void)fprintf(stderr, "usage: %s SCENARIO\n", argv[0]);
    return 2;
}
