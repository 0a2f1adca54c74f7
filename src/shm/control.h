/* One rank's control block for one window, in its shared memory. */
#ifndef CH3RMA_SHM_CONTROL_H
#define CH3RMA_SHM_CONTROL_H

#include "shm/acc_lock.h"
#include "shm/gate.h"
#include "shm/lockword.h"
#include "shm/region_list.h"
#include "util/bytes.h"

/* What pays for sharing the owner's pages (ch3/rma/win_share.h), in nanoseconds. */
struct ch3rma_sharing_account {
    _Atomic uint64_t price; /* the owner's; 0 if it wants no credit */
    _Atomic uint64_t credit;
    _Atomic uint64_t address;   /* of the operation that reached the price */
    _Atomic uint64_t low, high; /* of those that were credited; origins may lose each other's */
};

struct ch3rma_control {
    _Alignas(CH3RMA_CACHE_LINE) struct ch3rma_lockword lock;
    _Alignas(CH3RMA_CACHE_LINE) struct ch3rma_acc_lock acc_lock;
    _Alignas(CH3RMA_CACHE_LINE) struct ch3rma_region_list regions;
    _Alignas(CH3RMA_CACHE_LINE) struct ch3rma_sharing_account sharing;
    _Atomic uint32_t outcome; /* of the owner's last step in creating the window, plus 1 */
    _Alignas(CH3RMA_CACHE_LINE) struct ch3rma_gate_member member;
    _Alignas(CH3RMA_CACHE_LINE) struct ch3rma_gate gate; /* of the node's first rank only */
    /* Each has one writer and only grows. Only these are registered for RDMA. */
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint64_t flags[];
};

enum { CH3RMA_FLAGS_PER_LINE = CH3RMA_CACHE_LINE / sizeof(uint64_t) };

enum {
    /* Counts a dynamic window's detaches, so that origins can tell if a cached key still holds. */
    CH3RMA_DETACH_FLAG,
    CH3RMA_RETIRED_FLAG, /* the agent of the node's first rank has done with this block */
};

/* Each PSCW partner has a pair of flags: how many times it has posted to the block's owner, and how
 * many access epochs it has completed there. */
enum ch3rma_pscw_flag { CH3RMA_POST_FLAG, CH3RMA_COMPLETION_FLAG, CH3RMA_PSCW_FLAGS };

enum { CH3RMA_FEWEST_REMOTE_PAIRS = 16, CH3RMA_SMALLEST_PAGE = 4096 };

static inline uint32_t ch3rma_barrier_rounds(int ranks)
{
    return ranks < 2 ? 0 : 32 - (uint32_t)__builtin_clz((unsigned)ranks - 1);
}

static inline uint32_t ch3rma_barrier_flag(uint32_t round)
{
    return (1 + round) * CH3RMA_FLAGS_PER_LINE;
}

/* The first flag of a pair. The ranks of the node have the first pairs, in order. Those on other
 * nodes get the rest as they come. */
static inline uint32_t ch3rma_pscw_pair(int ranks, int place)
{
    return ch3rma_barrier_flag(ch3rma_barrier_rounds(ranks)) + CH3RMA_PSCW_FLAGS * (uint32_t)place;
}

/* A block takes whole pages, and the flags fill them. */
static inline size_t ch3rma_control_bytes(int ranks, int node_ranks)
{
    const int pairs = node_ranks + (node_ranks < ranks ? CH3RMA_FEWEST_REMOTE_PAIRS : 0);
    return ch3rma_round_up(sizeof(struct ch3rma_control) +
                               ch3rma_pscw_pair(ranks, pairs) * sizeof(uint64_t),
                           CH3RMA_SMALLEST_PAGE);
}

static inline uint32_t ch3rma_flag_count(int ranks, int node_ranks)
{
    return (uint32_t)((ch3rma_control_bytes(ranks, node_ranks) - sizeof(struct ch3rma_control)) /
                      sizeof(uint64_t));
}

/* Under the accumulate lock. The result may be either operand. */
static inline void ch3rma_compare_and_swap(char *memory, const void *from, const void *compare,
                                           void *result, size_t bytes)
{
    uint64_t old[2] = {0, 0};
    uint64_t expected[2] = {0, 0};
    ch3rma_copy(old, memory, bytes);
    ch3rma_copy(expected, compare, bytes);
    if (old[0] == expected[0] && old[1] == expected[1])
        ch3rma_copy(memory, from, bytes);
    ch3rma_copy(result, old, bytes);
}

#endif
