/* Failures that are nobody's breach. The suite sets the variables that ask for them. */
#include "rig.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static enum ibv_wc_status status_of(enum ibv_wr_opcode opcode)
{
    post((struct work){opcode, IBV_SEND_SIGNALED, .bytes = 8});
    return await_completion(&origin).status;
}

static void third_registration_fails(void)
{
    connect_here();
    EXPECT(ibv_reg_mr(domain, origin.words, PAGE, 0) == NULL && errno == ENOMEM);
    EXPECT(ibv_reg_mr(domain, origin.words, PAGE, 0) != NULL);
}

static void second_post_fails(void)
{
    connect_here();
    EXPECT(status_of(IBV_WR_RDMA_WRITE) == IBV_WC_SUCCESS);
    EXPECT(try_post((struct work){IBV_WR_RDMA_WRITE, .bytes = 8}) == ENOMEM);
    EXPECT(status_of(IBV_WR_RDMA_WRITE) == IBV_WC_SUCCESS);
}

static void second_request_fails_and_flushes_the_rest(void)
{
    connect_here();
    for (int i = 0; i < 3; i++)
        post((struct work){IBV_WR_RDMA_READ, .bytes = 8});
    EXPECT(await_completion(&origin).status == IBV_WC_GENERAL_ERR);
    EXPECT(await_completion(&origin).status == IBV_WC_WR_FLUSH_ERR);
    EXPECT(status_of(IBV_WR_RDMA_WRITE) == IBV_WC_WR_FLUSH_ERR);
}

static void memlock_counts_each_registration(void)
{
    open_device();
    char *pages = new_pages(2 * PAGE);
    struct ibv_mr *straddling = ibv_reg_mr(domain, pages + PAGE - 1, 2, 0);
    EXPECT(straddling != NULL && ibv_reg_mr(domain, pages, 1, 0) != NULL);
    EXPECT(ibv_reg_mr(domain, pages, 1, 0) == NULL && errno == ENOMEM);
    EXPECT(ibv_dereg_mr(straddling) == 0 && ibv_reg_mr(domain, pages, 1, 0) != NULL);
}

static void pinning_needs_pages_and_rights(void)
{
    open_device();
    char *pages = new_pages(2 * PAGE);
    EXPECT(mprotect(pages, PAGE, PROT_READ) == 0 && munmap(pages + PAGE, PAGE) == 0);
    EXPECT(ibv_reg_mr(domain, pages, PAGE, IBV_ACCESS_LOCAL_WRITE) == NULL && errno == EFAULT);
    EXPECT(ibv_reg_mr(domain, pages, PAGE + 1, 0) == NULL && errno == EFAULT);
    EXPECT(ibv_reg_mr(domain, pages, PAGE, 0) != NULL);
}

static bool can_make(enum ibv_qp_type type, uint32_t depth, uint32_t inline_bytes)
{
    struct ibv_qp_init_attr wish = pair_wish(type, ibv_create_cq(context, 1, NULL, NULL, 0));
    wish.cap.max_send_wr = depth;
    wish.cap.max_inline_data = inline_bytes;
    return ibv_create_qp(domain, &wish) != NULL;
}

static void tiny_limits_hold(void)
{
    open_device();
    EXPECT(can_make(IBV_QPT_RC, DEPTH, 0));
    EXPECT(!can_make(IBV_QPT_RC, DEPTH + 1, 0) && !can_make(IBV_QPT_RC, DEPTH, 1));
}

static void device_without_rc(void)
{
    open_device();
    EXPECT(can_make(IBV_QPT_UD, 1, 0) && !can_make(IBV_QPT_RC, 1, 0) && errno == EOPNOTSUPP);
}

static uint32_t inline_bytes_granted(uint32_t asked)
{
    open_device();
    struct ibv_qp_init_attr wish = pair_wish(IBV_QPT_RC, ibv_create_cq(context, 1, NULL, NULL, 0));
    wish.cap.max_inline_data = asked;
    EXPECT(ibv_create_qp(domain, &wish) != NULL);
    return wish.cap.max_inline_data;
}

static void inline_size_is_rounded_up(void)
{
    EXPECT(inline_bytes_granted(220) == 252);
}

static void inline_size_is_cut_to_nothing(void)
{
    EXPECT(inline_bytes_granted(220) == 0);
}

static void device_without_srq(void)
{
    struct ibv_srq_init_attr wish = {.attr = {.max_wr = 1, .max_sge = 1}};
    open_device();
    EXPECT(ibv_create_srq(domain, &wish) == NULL && errno == EOPNOTSUPP);
}

static void limited_members_hear_nothing(void)
{
    connect_here();
    EXPECT(status_of(IBV_WR_RDMA_READ) == IBV_WC_RETRY_EXC_ERR);
}

static void long_packets_are_dropped(void)
{
    connect_here();
    EXPECT(status_of(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
    post((struct work){IBV_WR_RDMA_READ, IBV_SEND_SIGNALED, .bytes = PAGE});
    EXPECT(await_completion(&origin).status == IBV_WC_RETRY_EXC_ERR);
}

static void port_down(void)
{
    struct ibv_port_attr port;
    connect_here();
    EXPECT(ibv_query_port(context, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
    EXPECT(status_of(IBV_WR_RDMA_WRITE) == IBV_WC_RETRY_EXC_ERR);
}

static void link_cut_at_second_request(void)
{
    struct ibv_async_event event;
    connect_here();
    EXPECT(status_of(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
    EXPECT(status_of(IBV_WR_RDMA_READ) == IBV_WC_RETRY_EXC_ERR);
    EXPECT(ibv_get_async_event(context, &event) == 0 && event.event_type == IBV_EVENT_PORT_ERR);
    ibv_ack_async_event(&event);
}

static void idle(void)
{
    pause();
}

/* Unreaped, as under a launcher that has not noticed yet. */
static void expect_silence_from_the_dead(enum ibv_wr_opcode opcode)
{
    siginfo_t unused;
    pid_t child = connect_to_child(idle);
    EXPECT(status_of(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
    EXPECT(kill(child, SIGKILL) == 0 && waitid(P_PID, child, &unused, WEXITED | WNOWAIT) == 0);
    EXPECT(status_of(opcode) == IBV_WC_RETRY_EXC_ERR);
}

static void write_to_dead_peer(void)
{
    expect_silence_from_the_dead(IBV_WR_RDMA_WRITE);
}

static void send_to_dead_peer(void)
{
    expect_silence_from_the_dead(IBV_WR_SEND);
}

static void bad_remote_key_completes(void)
{
    connect_here();
    EXPECT(ibv_dereg_mr(target.region) == 0);
    EXPECT(status_of(IBV_WR_RDMA_READ) == IBV_WC_REM_ACCESS_ERR);
}

const struct scenario faults[] = {
    {"third_registration_fails", third_registration_fails},
    {"second_post_fails", second_post_fails},
    {"second_request_fails_and_flushes_the_rest", second_request_fails_and_flushes_the_rest},
    {"memlock_counts_each_registration", memlock_counts_each_registration},
    {"pinning_needs_pages_and_rights", pinning_needs_pages_and_rights},
    {"tiny_limits_hold", tiny_limits_hold},
    {"device_without_rc", device_without_rc},
    {"inline_size_is_rounded_up", inline_size_is_rounded_up},
    {"inline_size_is_cut_to_nothing", inline_size_is_cut_to_nothing},
    {"device_without_srq", device_without_srq},
    {"limited_members_hear_nothing", limited_members_hear_nothing},
    {"long_packets_are_dropped", long_packets_are_dropped},
    {"port_down", port_down},
    {"link_cut_at_second_request", link_cut_at_second_request},
    {"write_to_dead_peer", write_to_dead_peer},
    {"send_to_dead_peer", send_to_dead_peer},
    {"bad_remote_key_completes", bad_remote_key_completes},
    {NULL, NULL},
};
