/* Placement on made-up machines: the definitions here stand in for libnuma's. Each test runs in a
 * process of its own, so each surveys afresh. */
#include "util/numa.h"

#include "run_cases.h"

#include <errno.h>
#include <numa.h>
#include <numaif.h>
#include <stdint.h>
#include <unistd.h>

static struct {
    int available, last_node, our_node, policy, policy_error, bind_error;
} machine;

static struct {
    int calls, mode, node;
    uintptr_t start;
    size_t bytes;
} bound;

int numa_available(void)
{
    return machine.available;
}

int numa_max_node(void)
{
    return machine.last_node;
}

int numa_node_of_cpu(int cpu)
{
    (void)cpu;
    return machine.our_node;
}

/* Two nodes a socket; the firmware says nothing of node 5. */
int numa_distance(int node1, int node2)
{
    if (node1 == 5 || node2 == 5)
        return 0;
    return node1 / 2 == node2 / 2 ? 12 : 32;
}

long get_mempolicy(int *mode, unsigned long *nmask, unsigned long maxnode, void *addr,
                   unsigned flags)
{
    (void)nmask, (void)maxnode, (void)addr, (void)flags;
    *mode = machine.policy;
    errno = machine.policy_error;
    return errno ? -1 : 0;
}

long mbind(void *start, unsigned long len, int mode, const unsigned long *nmask,
           unsigned long maxnode, unsigned flags)
{
    ck_assert_uint_eq(flags, 0);
    bound.calls++;
    bound.mode = mode;
    bound.start = (uintptr_t)start;
    bound.bytes = len;
    bound.node = -1;
    for (unsigned long bit = 0; bit + 1 < maxnode; bit++) /* as the kernel counts */
        if (nmask[bit / 64] >> bit % 64 & 1) {
            ck_assert_int_eq(bound.node, -1);
            bound.node = (int)bit;
        }
    errno = machine.bind_error;
    return errno ? -1 : 0;
}

static void place_pages(size_t pages)
{
    const size_t page = (size_t)getpagesize();
    ch3rma_numa_place((void *)page, pages * page);
}

static const int homes[] = {0, 1, 63, 64, 1023};

START_TEST(whole_pages_prefer_the_home_node)
{
    const size_t page = (size_t)getpagesize();
    machine.last_node = 1023;
    machine.our_node = homes[_i];
    ck_assert_int_eq(ch3rma_numa_home(), homes[_i]);
    machine.our_node = 2; /* the rank moves, and its home stays */
    ch3rma_numa_place((void *)(page + 1), 4 * page);
    ck_assert_int_eq(bound.node, homes[_i]);
    ck_assert_int_eq(bound.mode, MPOL_PREFERRED);
    ck_assert_uint_eq(bound.start, 2 * page);
    ck_assert_uint_eq(bound.bytes, 3 * page);
    ch3rma_numa_place((void *)(page + 1), page);
    ck_assert_int_eq(bound.calls, 1);
}
END_TEST

START_TEST(one_node_needs_no_call)
{
    place_pages(4);
    ck_assert_int_eq(ch3rma_numa_home(), 0);
    ck_assert_int_eq(bound.calls, 0);
}
END_TEST

START_TEST(an_unknown_home_places_nothing)
{
    machine.last_node = 3;
    machine.available = _i == 0 ? -1 : 0;
    machine.our_node = _i == 0 ? 1 : -1;
    place_pages(4);
    ck_assert_int_eq(ch3rma_numa_home(), -1);
    ck_assert_int_eq(bound.calls, 0);
}
END_TEST

START_TEST(a_policy_that_is_set_or_hidden_is_left_alone)
{
    machine.last_node = machine.our_node = 3;
    machine.policy = _i == 0 ? MPOL_INTERLEAVE : MPOL_DEFAULT;
    machine.policy_error = _i == 0 ? 0 : EPERM;
    place_pages(4);
    ck_assert_int_eq(ch3rma_numa_home(), 3);
    ck_assert_int_eq(bound.calls, 0);
}
END_TEST

START_TEST(only_a_denial_stops_further_calls)
{
    machine.last_node = 1;
    machine.bind_error = _i == 0 ? EPERM : ENOMEM;
    place_pages(4);
    place_pages(4);
    ck_assert_int_eq(bound.calls, _i == 0 ? 1 : 2);
}
END_TEST

START_TEST(unknown_nodes_are_furthest)
{
    machine.last_node = 5;
    ck_assert_int_eq(ch3rma_numa_distance(2, 2), 10);
    ck_assert_int_eq(ch3rma_numa_distance(2, 3), 12);
    ck_assert_int_eq(ch3rma_numa_distance(2, 0), 32);
    ck_assert_int_eq(ch3rma_numa_distance(2, 5), CH3RMA_NUMA_FAR);
    ck_assert_int_eq(ch3rma_numa_distance(2, 6), CH3RMA_NUMA_FAR);
    ck_assert_int_eq(ch3rma_numa_distance(-1, -1), CH3RMA_NUMA_FAR);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("numa");
    tcase_add_loop_test(cases, whole_pages_prefer_the_home_node, 0, sizeof homes / sizeof *homes);
    tcase_add_test(cases, one_node_needs_no_call);
    tcase_add_loop_test(cases, an_unknown_home_places_nothing, 0, 2);
    tcase_add_loop_test(cases, a_policy_that_is_set_or_hidden_is_left_alone, 0, 2);
    tcase_add_loop_test(cases, only_a_denial_stops_further_calls, 0, 2);
    tcase_add_test(cases, unknown_nodes_are_furthest);
    return run_cases("numa", cases);
}
