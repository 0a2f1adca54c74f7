/* A dissemination barrier over flags: in round k a rank signals the one 2^k above it. A rank waits
 * for every flag that is sent to it, so none is in flight to a rank that has left. */
#include "ch3/rma/sync.h"

#include "ch3/rma/wait.h"

static bool under_way(const struct ch3rma_window *window)
{
    return window->barrier_rounds_left != 0;
}

/* After an error, the next call takes up the same barrier, which the other ranks are still in. */
void ch3rma_barrier_begin(struct ch3rma_window *window)
{
    if (under_way(window))
        return;
    window->barriers++;
    window->barrier_rounds_left = ch3rma_barrier_rounds(window->comm->size);
}

ch3rma_status ch3rma_barrier_step(struct ch3rma_window *window, int *awaited)
{
    const int rank = window->comm->rank;
    const int size = window->comm->size;
    for (; under_way(window); window->barrier_rounds_left--) {
        const uint32_t round = ch3rma_barrier_rounds(size) - window->barrier_rounds_left;
        /* A rank may be one barrier ahead, and its flags may land in any order. So odd and even
         * barriers have a word each. */
        const uint32_t flag = ch3rma_barrier_flag(round) + (uint32_t)(window->barriers % 2);
        const int distance = 1 << round;
        const int above = rank + distance - (rank + distance >= size ? size : 0);
        *awaited = rank - distance + (rank < distance ? size : 0);
        if (!window->barrier_signalled) {
            ch3rma_status status = ch3rma_comm_find_endpoint(window->comm, *awaited);
            if (status == CH3RMA_OK)
                status = ch3rma_comm_find_endpoint(window->comm, above);
            if (status == CH3RMA_OK)
                status = ch3rma_write_barrier_flag(window, above, round, flag);
            if (status != CH3RMA_OK)
                return status;
        }
        window->barrier_signalled = ch3rma_own_flag(window, flag) < window->barriers;
        if (window->barrier_signalled)
            return CH3RMA_OK;
    }
    *awaited = CH3RMA_NOBODY;
    return CH3RMA_OK;
}

void ch3rma_barrier_settle(struct ch3rma_window *window)
{
    const int size = window->comm->size;
    for (int distance = 1; distance < size; distance *= 2) {
        const int above = (window->comm->rank + distance) % size;
        const struct ch3rma_ep *ep = ch3rma_ep_of(window, above);
        if (ep != NULL && ep->channel.connection != NULL)
            (void)ch3rma_flush_endpoint(window, above, CH3RMA_LEVEL_VISIBLE,
                                        CH3RMA_SYNC_FREE); /* it may be lost */
    }
}

ch3rma_status ch3rma_barrier(struct ch3rma_window *window, enum ch3rma_sync_kind kind)
{
    struct ch3rma_peer_wait wait =
        ch3rma_peer_wait(window, kind, kind == CH3RMA_SYNC_FENCE ? "fence" : "MPI_Win_free", 0);
    ch3rma_barrier_begin(window);
    for (;;) {
        ch3rma_status status = ch3rma_barrier_step(window, &wait.rank);
        if (status != CH3RMA_OK || wait.rank == CH3RMA_NOBODY)
            return status;
        status = ch3rma_peer_wait_round(&wait);
        if (status != CH3RMA_OK)
            return status;
    }
}
