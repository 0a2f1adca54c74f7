#include "util/numa.h"

#include <errno.h>
#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

enum {
    LOCAL_DISTANCE = 10,
    MOST_NODES = 1024, /* the kernel's limit */
    MASK_WORD_BITS = CHAR_BIT * sizeof(unsigned long),
};

/* Found once, so that the rank's memory and its port agree even if the rank moves. */
static pthread_once_t surveyed = PTHREAD_ONCE_INIT;
static int home = -1;
static int last_node = -1;
static atomic_bool placing;

/* A policy from numactl or the batch system outranks ours. */
static bool has_default_policy(void)
{
    int policy = MPOL_DEFAULT;
    return get_mempolicy(&policy, NULL, 0, NULL, 0) == 0 &&
           (policy == MPOL_DEFAULT || policy == MPOL_LOCAL);
}

static void survey(void)
{
    if (numa_available() < 0)
        return;
    last_node = numa_max_node();
    if (last_node == 0) {
        home = 0;
        return;
    }
    const int cpu = sched_getcpu();
    const int node = cpu < 0 ? -1 : numa_node_of_cpu(cpu);
    if (node < 0 || node >= MOST_NODES)
        return;
    home = node;
    atomic_store(&placing, has_default_policy());
}

int ch3rma_numa_home(void)
{
    return pthread_once(&surveyed, survey) == 0 ? home : -1;
}

int ch3rma_numa_nodes(void)
{
    return pthread_once(&surveyed, survey) == 0 ? last_node + 1 : 0;
}

int ch3rma_numa_distance(int from, int to)
{
    const int nodes = ch3rma_numa_nodes();
    if (from < 0 || to < 0 || from >= nodes || to >= nodes)
        return CH3RMA_NUMA_FAR;
    if (from == to)
        return LOCAL_DISTANCE;
    const int distance = numa_distance(from, to);
    return distance > 0 ? distance : CH3RMA_NUMA_FAR;
}

void ch3rma_numa_place(void *start, size_t bytes)
{
    const int node = ch3rma_numa_home();
    if (atomic_load(&placing))
        ch3rma_numa_prefer(node, start, bytes);
}

void ch3rma_numa_prefer(int node, void *start, size_t bytes)
{
    if (node < 0 || node >= MOST_NODES)
        return;
    const size_t page = (size_t)getpagesize();
    const size_t skipped = -(uintptr_t)start % page;
    if (bytes < skipped + page)
        return;
    unsigned long mask[MOST_NODES / MASK_WORD_BITS] = {0};
    mask[node / MASK_WORD_BITS] = 1UL << (node % MASK_WORD_BITS);
    /* The kernel reads one bit fewer than it is told. */
    if (mbind((char *)start + skipped, (bytes - skipped) / page * page, MPOL_PREFERRED, mask,
              (unsigned long)node + 2, 0) != 0 &&
        (errno == EPERM || errno == ENOSYS))
        atomic_store(&placing, false);
}

bool ch3rma_numa_node_of(const void *start, size_t bytes, int *node)
{
    enum { SAMPLES = 61 }; /* a prime, so that no interleaving hides from them */
    void *pages[SAMPLES];
    int nodes[SAMPLES];
    *node = -1;
    for (size_t k = 0; k < SAMPLES; k++)
        pages[k] = (char *)start + bytes / SAMPLES * k;
    if (ch3rma_numa_nodes() < 2 || move_pages(0, SAMPLES, pages, NULL, nodes, 0) != 0)
        return true;
    for (size_t k = 0; k < SAMPLES; k++) {
        if (nodes[k] >= 0 && *node >= 0 && nodes[k] != *node)
            return false;
        *node = nodes[k] >= 0 ? nodes[k] : *node;
    }
    return true;
}
