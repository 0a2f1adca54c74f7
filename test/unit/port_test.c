/* The choice of fabric and port on made-up machines, and the timeout given to the device. */
#include "gen2/port.h"
#include "gen2/qp.h"
#include "util/clock.h"

#include "run_cases.h"

#include <stdio.h>
#include <string.h>

/* Fabrics in the default partition. */
enum {
    DEFAULT = 0x7fff,
    RED = 0x17fff,
    BLUE = 0x27fff,
    GREEN = 0x37fff,
    GREY = 0x47fff,
    ROUTED = 0x97fff
};
enum { FAST = 200000, SLOW = 10000 };

static struct ch3rma_ports ports;

/* Two nodes a socket. */
static int distance(int from, int to)
{
    if (from < 0 || to < 0)
        return 255;
    if (from == to)
        return 10;
    return from / 2 == to / 2 ? 12 : 32;
}

static struct ch3rma_port *add(const char *device, int number, int node, uint64_t subnet)
{
    struct ch3rma_port *port = &ports.port[ports.count++];
    *port = (struct ch3rma_port){.number = number,
                                 .numa_node = node,
                                 .subnet = subnet - DEFAULT,
                                 .partitions = {{DEFAULT, 0}},
                                 .megabits = FAST};
    (void)snprintf(port->device, sizeof port->device, "%s", device);
    return port;
}

static struct ch3rma_port *add_roce(const char *device, int node, uint64_t subnet)
{
    struct ch3rma_port *port = add(device, 1, node, subnet);
    port->link = CH3RMA_LINK_ROCE_V2_IPV4;
    port->routed = ROUTED - DEFAULT;
    return port;
}

static void break_port(struct ch3rma_port *port, const char *problem)
{
    (void)snprintf(port->problem, sizeof port->problem, "%s", problem);
}

static const struct ch3rma_port *best(int home, uint64_t fabric, const char *device, int number)
{
    return ch3rma_port_best(
        &ports, &(struct ch3rma_port_criteria){device, number, home, distance, 0}, fabric);
}

static void expect_fabrics(int home, const uint64_t expected[CH3RMA_NET_FABRICS])
{
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    const struct ch3rma_port_criteria criteria = {"", 0, home, distance, 0};
    ck_assert_int_eq(ch3rma_port_fabrics(&ports, &criteria, fabrics), CH3RMA_OK);
    for (size_t i = 0; i < CH3RMA_NET_FABRICS; i++)
        ck_assert_uint_eq(fabrics[i], expected[i]);
}

static void expect_refusal(const char *device, int number, const char *message)
{
    uint64_t fabrics[CH3RMA_NET_FABRICS] = {RED};
    const struct ch3rma_port_criteria criteria = {device, number, 0, distance, 0};
    ck_assert_int_eq(ch3rma_port_fabrics(&ports, &criteria, fabrics), CH3RMA_ERR_OTHER);
    ck_assert_uint_eq(fabrics[0], 0);
    ck_assert_str_eq(ch3rma_explanation(), message);
}

START_TEST(each_socket_takes_its_own_adapter)
{
    const struct ch3rma_port *left = add("mlx5_0", 1, 0, RED);
    const struct ch3rma_port *right = add("mlx5_1", 1, 3, RED);
    for (int home = 0; home < 4; home++)
        ck_assert_ptr_eq(best(home, RED, "", 0), home < 2 ? left : right);
    ck_assert_ptr_eq(best(-1, RED, "", 0), left);
    expect_fabrics(2, (uint64_t[CH3RMA_NET_FABRICS]){RED, RED | CH3RMA_NET_ONE_RAIL});
    ck_assert_ptr_eq(best(3, RED | CH3RMA_NET_ONE_RAIL, "", 0), left);
}
END_TEST

START_TEST(a_near_port_that_is_down_or_elsewhere_is_passed_over)
{
    break_port(add("mlx5_0", 1, 0, RED), "is down");
    add("mlx5_0", 2, 0, BLUE);
    add("virtual", 1, -1, RED);
    const struct ch3rma_port *far = add("mlx5_1", 1, 2, RED);
    ck_assert_ptr_eq(best(0, RED, "", 0), far);
    ck_assert_ptr_null(best(0, GREEN, "", 0));
    ck_assert_ptr_null(best(0, 0, "", 0));
}
END_TEST

START_TEST(ranks_spread_over_equal_ports_however_they_are_dealt)
{
    enum { RANKS = 16 };
    const struct ch3rma_port *first = add("mlx5_0", 1, 0, RED);
    add("far", 1, 3, RED);
    add("slow", 1, 0, RED)->megabits = SLOW;
    break_port(add("down", 1, 0, RED), "is down");
    const struct ch3rma_port *second = add("mlx5_1", 1, 0, RED);
    for (unsigned sockets = 1; sockets <= 4; sockets *= 2) {
        int on_first = 0;
        for (unsigned rank = 0; rank < RANKS; rank++) {
            const struct ch3rma_port_criteria criteria = {"", 0, 0, distance, rank * sockets};
            const struct ch3rma_port *port = ch3rma_port_best(&ports, &criteria, RED);
            ck_assert(port == first || port == second);
            on_first += port == first;
            ck_assert_str_eq(ch3rma_port_best(&ports, &criteria, RED | CH3RMA_NET_ONE_RAIL)->device,
                             "far");
        }
        ck_assert_int_eq(on_first, RANKS / 2);
    }
}
END_TEST

START_TEST(further_rails_go_by_speed_and_then_in_a_circle)
{
    const struct ch3rma_port *rails[CH3RMA_MAX_PORTS];
    struct ch3rma_port_criteria criteria = {"", 0, 0, distance, 0};
    const struct ch3rma_port *before = add("mlx5_0", 1, 0, RED);
    const struct ch3rma_port *first = add("mlx5_1", 1, 0, RED);
    struct ch3rma_port *slow = add("slow", 1, 0, RED);
    slow->megabits = SLOW;
    break_port(add("down", 1, 0, RED), "is down");
    const struct ch3rma_port *after = add("mlx5_2", 1, 0, BLUE);
    ck_assert_uint_eq(ch3rma_port_further_rails(&ports, &criteria, RED, first, 3, rails), 3);
    ck_assert(rails[0] == after && rails[1] == before && rails[2] == slow);
    ck_assert_uint_eq(ch3rma_port_further_rails(&ports, &criteria, RED, first, 1, rails), 1);
    criteria.device = "slow,mlx5_1,down";
    ck_assert_uint_eq(ch3rma_port_further_rails(&ports, &criteria, RED, first, 3, rails), 1);
    ck_assert_ptr_eq(rails[0], slow);
}
END_TEST

START_TEST(a_fast_port_beats_a_near_one)
{
    add("mlx5_0", 1, 0, RED)->megabits = SLOW;
    const struct ch3rma_port *fast = add("mlx5_1", 1, 3, RED);
    ck_assert_ptr_eq(best(0, RED, "", 0), fast);
}
END_TEST

START_TEST(the_setting_overrides_distance)
{
    add("mlx5_0", 1, 0, RED);
    const struct ch3rma_port *first = add("mlx5_1", 1, 2, RED);
    const struct ch3rma_port *second = add("mlx5_1", 2, 2, RED);
    ck_assert_ptr_eq(best(0, RED, "mlx5_1", 0), first);
    ck_assert_ptr_eq(best(0, RED, "mlx5_1", 2), second);
}
END_TEST

START_TEST(fabrics_go_by_speed_then_kind_then_distance)
{
    add_roce("service", 0, GREY)->megabits = SLOW;
    add_roce("storage", 2, GREEN);
    add("mlx5_0", 1, 0, RED);
    add("mlx5_1", 1, 2, BLUE);
    expect_fabrics(0, (uint64_t[CH3RMA_NET_FABRICS]){RED, BLUE, GREEN, ROUTED, GREY});
    expect_fabrics(3, (uint64_t[CH3RMA_NET_FABRICS]){BLUE, RED, GREEN, ROUTED, GREY});
    ports.port[1].megabits = 2 * FAST;
    expect_fabrics(0, (uint64_t[CH3RMA_NET_FABRICS]){GREEN, ROUTED, RED, BLUE, GREY});
}
END_TEST

START_TEST(rails_leave_room_for_the_routed_fabric)
{
    enum { RAILS = 8, STEP = 0x100000 };
    for (uint64_t rail = 0; rail < RAILS; rail++)
        add_roce("rail", rail == RAILS - 1 ? 3 : 0, RED + rail * STEP);
    expect_fabrics(3, (uint64_t[]){RED + 7 * STEP, RED, RED + STEP, RED + 2 * STEP, RED + 3 * STEP,
                                   RED + 4 * STEP, ROUTED, ROUTED | CH3RMA_NET_ONE_RAIL});
    ck_assert_ptr_eq(best(3, ROUTED, "", 0), &ports.port[RAILS - 1]);
}
END_TEST

START_TEST(each_partition_is_a_fabric)
{
    enum { OURS = 0x12, RED_OURS = RED - DEFAULT + OURS };
    add("mlx5_0", 1, 0, RED);
    struct ch3rma_port *member = add("mlx5_1", 1, 3, RED);
    member->partitions[1] = (struct ch3rma_partition){OURS, 5};
    expect_fabrics(0, (uint64_t[CH3RMA_NET_FABRICS]){RED, RED | CH3RMA_NET_ONE_RAIL, RED_OURS});
    ck_assert_ptr_eq(best(0, RED_OURS, "", 0), member);
    ck_assert_uint_eq(ch3rma_port_partition(member, RED_OURS)->index, 5);
}
END_TEST

START_TEST(no_port_comes_with_the_reasons)
{
    break_port(add("efa_0", 0, 0, 0), "has no reliable connections");
    break_port(add("mlx5_0", 1, 0, 0), "is down");
    expect_refusal("", 0,
                   "no usable RDMA port: efa_0 has no reliable connections; mlx5_0:1 is down");
    add("mlx5_0", 2, 0, RED);
    expect_refusal("mlx5_0", 1, "no usable RDMA port: mlx5_0:1 is down");
    expect_refusal("efa_0", 1, "no usable RDMA port: efa_0 has no reliable connections");
    expect_refusal("mlx5_0", 3, "CH3RMA_DEVICE names mlx5_0:3, which this node lacks");
    expect_refusal("mlx5", 0, "CH3RMA_DEVICE names mlx5, which this node lacks");
}
END_TEST

START_TEST(seven_tries_outlast_the_timeout)
{
    for (uint64_t timeout = CH3RMA_SECOND / 10; timeout < 86400 * CH3RMA_SECOND; timeout *= 3) {
        const uint64_t tries = UINT64_C(7) * 4096 << ch3rma_qp_ack_timeout(timeout);
        ck_assert_uint_ge(tries, timeout);
        ck_assert_uint_lt(tries, 2 * timeout);
    }
    ck_assert_uint_gt(ch3rma_qp_ack_timeout(1), 0); /* which would mean "for ever" */
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("choice");
    tcase_add_test(cases, each_socket_takes_its_own_adapter);
    tcase_add_test(cases, a_near_port_that_is_down_or_elsewhere_is_passed_over);
    tcase_add_test(cases, ranks_spread_over_equal_ports_however_they_are_dealt);
    tcase_add_test(cases, further_rails_go_by_speed_and_then_in_a_circle);
    tcase_add_test(cases, a_fast_port_beats_a_near_one);
    tcase_add_test(cases, the_setting_overrides_distance);
    tcase_add_test(cases, fabrics_go_by_speed_then_kind_then_distance);
    tcase_add_test(cases, rails_leave_room_for_the_routed_fabric);
    tcase_add_test(cases, each_partition_is_a_fabric);
    tcase_add_test(cases, no_port_comes_with_the_reasons);
    tcase_add_test(cases, seven_tries_outlast_the_timeout);
    return run_cases("port", cases);
}
