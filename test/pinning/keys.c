/* A window's key opens its own bytes only, and only while the window has them. The device is the
 * judge: each rank tries its own keys through a queue pair that is connected to itself. */
#include "pinning/pinning.h"

enum { BYTES = 128 * 1024 + 8, PORT = 1, IPV4_GID = 1, RETRIES = 7, ACK_TIMEOUT = 18 };

static void connect_to_itself(struct ibv_qp *pair)
{
    struct ibv_qp_attr wanted = {
        .qp_state = IBV_QPS_INIT,
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = pair->qp_num,
        .ah_attr = {.is_global = 1,
                    .port_num = PORT,
                    .grh = {.sgid_index = IPV4_GID, .hop_limit = 1}},
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
    };
    MUST(ibv_query_gid(pair->context, PORT, IPV4_GID, &wanted.ah_attr.grh.dgid) == 0);
    MUST(ibv_modify_qp(pair, &wanted,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
    wanted.qp_state = IBV_QPS_RTR;
    MUST(ibv_modify_qp(pair, &wanted,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
    wanted.qp_state = IBV_QPS_RTS;
    MUST(ibv_modify_qp(pair, &wanted,
                       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

/* A refusal ends a queue pair, so each try has its own. */
static bool device_writes(const struct sighting *key, uintptr_t address)
{
    struct ibv_cq *queue = ibv_create_cq(key->domain->context, 2, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {.send_cq = queue,
                                     .recv_cq = queue,
                                     .qp_type = IBV_QPT_RC,
                                     .cap = {1, 1, 1, 1, .max_inline_data = 1}};
    struct ibv_qp *pair = queue ? ibv_create_qp(key->domain, &shape) : NULL;
    MUST(pair);
    connect_to_itself(pair);

    const char byte = 1;
    struct ibv_sge source = {.addr = (uintptr_t)&byte, .length = 1};
    struct ibv_send_wr request = {.sg_list = &source,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_WRITE,
                                  .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
                                  .wr.rdma = {address, key->remote_key}};
    struct ibv_send_wr *refused = NULL;
    struct ibv_wc completion;
    int polled = 0;
    MUST(ibv_post_send(pair, &request, &refused) == 0);
    while ((polled = ibv_poll_cq(queue, 1, &completion)) == 0)
        (void)sched_yield();
    MUST(polled == 1 && ibv_destroy_qp(pair) == 0 && ibv_destroy_cq(queue) == 0);
    return completion.status == IBV_WC_SUCCESS;
}

static struct sighting check_key_is_exact(const struct window *window)
{
    const uintptr_t start = (uintptr_t)window->memory;
    struct sighting key;
    if (spy_registrations_over(window->memory, BYTES, true, &key) != 1)
        give_up("the window has no remote key, or several");
    CHECK(device_writes(&key, start) && device_writes(&key, start + BYTES - 1),
          "the key does not open the window");
    CHECK(!device_writes(&key, start - 1) && !device_writes(&key, start + BYTES),
          "the key opens bytes beside the window");
    return key;
}

static void check_key_is_dead(const struct sighting *key)
{
    struct sighting other;
    CHECK(!device_writes(key, key->start), "the key still works");
    CHECK(spy_registrations_over((void *)key->start, BYTES, true, &other) == 0,
          "another remote key covers the memory");
}

static void free_one_of_three(enum flavor flavor)
{
    struct window windows[3];
    for (int i = 0; i < LENGTH(windows); i++) {
        windows[i] = window_open(flavor, BYTES);
        check_window(&windows[i], BYTES, new_pattern());
    }
    struct window *freed = &windows[1];
    check_put(&windows[0], freed->memory, BYTES); /* so that the cache holds it as well */
    const struct sighting key = check_key_is_exact(freed);

    MPI_Barrier(WORLD);
    if (flavor == DYNAMIC) {
        MPI_Win_detach(freed->win, freed->memory);
        check_key_is_dead(&key);
    }
    MPI_Win_free(&freed->win);
    check_key_is_dead(&key);
    if (flavor == CREATE_OVER_ALLOC_MEM)
        MPI_Free_mem(freed->memory);
    else if (flavor != ALLOCATE)
        free(freed->memory);

    for (int i = 0; i < LENGTH(windows); i += 2) {
        (void)check_key_is_exact(&windows[i]);
        MPI_Barrier(WORLD);
        check_window(&windows[i], BYTES, new_pattern());
        window_close(&windows[i]);
    }
}

int main(int argc, char **argv)
{
    begin_pinning(argc, argv);
    for_each_flavor(free_one_of_three);
    return end_pinning();
}
