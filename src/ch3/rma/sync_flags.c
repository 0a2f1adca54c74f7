/* Sets other ranks' flags: by a store, by RDMA, or through their agent. */
#include "ch3/rma/sync.h"

#include "ch3/rma/op_transport.h"

/* A store or an RDMA write would overtake AMs that the agent has not applied yet, and on some
 * devices the latter would overtake other writes. */
static bool follows_operations(struct ch3rma_channel *channel)
{
    if (channel->completed != channel->posted)
        ch3rma_am_collect(channel);
    return !ch3rma_channel_is_busy(channel) &&
           (channel->connection == NULL || ch3rma_net_flag_follows_writes(channel->connection));
}

/* With the endpoint's lock. */
static ch3rma_status write_by_rdma(struct ch3rma_channel *channel,
                                   struct ch3rma_remote_address flags, uint32_t flag,
                                   uint64_t value)
{
    return ch3rma_channel_check(
        channel,
        ch3rma_net_write_flag(channel->connection, ch3rma_flag_address(flags, flag), value));
}

static ch3rma_status write_by_agent(struct ch3rma_window *window, int rank, uint32_t flag,
                                    uint64_t value)
{
    const struct ch3rma_command command = {
        .kind = CH3RMA_COMMAND_FLAG, .length = flag, .address = value};
    const ch3rma_status status = ch3rma_send_command(window, rank, command, NULL);
    return status != CH3RMA_OK ? status : ch3rma_am_post(&ch3rma_ep_of(window, rank)->channel);
}

/* Release: this rank's earlier stores come before the target's reads after it sees the flag. */
static ch3rma_status store(struct ch3rma_control *control, uint32_t flag, uint64_t value)
{
    atomic_store_explicit(&control->flags[flag], value, memory_order_release);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_write_barrier_flag(struct ch3rma_window *window, int rank, uint32_t round,
                                        uint32_t flag)
{
    const struct ch3rma_remote_address flags = window->barrier_flags[round];
    struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    if (window->targets[rank].control != NULL)
        return store(window->targets[rank].control, flag, window->barriers);
    ch3rma_status status = flags.address != 0 ? CH3RMA_OK : ch3rma_target_prepare(window, rank);
    if (status == CH3RMA_OK)
        status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = flags.address != 0 ? write_by_rdma(&ep->channel, flags, flag, window->barriers)
                                : write_by_agent(window, rank, flag, window->barriers);
    ch3rma_ep_unlock(ep);
    return status;
}

/* ---- Post and complete ---- */

ch3rma_status ch3rma_prepare_pscw_flags(struct ch3rma_window *window, int rank)
{
    const ch3rma_status status = ch3rma_target_prepare(window, rank);
    struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    if (remote == NULL || remote->flags != NULL)
        return status;
    ch3rma_winlist_lock();
    remote->flags = ch3rma_winlist_peer_flags(&window->exposure, rank);
    ch3rma_winlist_unlock();
    return remote->flags != NULL
               ? CH3RMA_OK
               : CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the flags of rank %d", rank);
}

/* Post and complete take turns, so no later write of this flag can overtake the AM. */
static ch3rma_status write_and_introduce(struct ch3rma_window *window, int rank,
                                         enum ch3rma_pscw_flag which, uint64_t value)
{
    struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    struct ch3rma_channel *channel = &ch3rma_ep_of(window, rank)->channel;
    const bool by_rdma =
        window->own_flags.address != 0 && remote->flags->here != remote->flags->spare;
    const uint64_t address = by_rdma ? (uintptr_t)remote->flags->here : 0;
    const struct ch3rma_command command = {.kind = CH3RMA_COMMAND_PEER_FLAG,
                                           .op = (uint8_t)which,
                                           .length = window->own_flags.key,
                                           .address = value};
    const ch3rma_status status =
        ch3rma_am_has_room(channel, &window->faults, sizeof command + sizeof address, 0)
            ? CH3RMA_OK
            : ch3rma_open_am(window, rank);
    if (status != CH3RMA_OK)
        return status;
    memcpy(ch3rma_am_append(channel, command, NULL), &address, sizeof address);
    remote->knows_our_flags = true;
    return ch3rma_am_post(channel);
}

static ch3rma_status write_to_other_node(struct ch3rma_window *window, int rank,
                                         enum ch3rma_pscw_flag which, uint64_t value)
{
    const struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    struct ch3rma_channel *channel = &ch3rma_ep_of(window, rank)->channel;
    const uint64_t address = remote->flags->address_there;
    if (address == 0 || !remote->knows_our_flags ||
        (which == CH3RMA_COMPLETION_FLAG && !follows_operations(channel)))
        return write_and_introduce(window, rank, which, value);
    return write_by_rdma(channel, (struct ch3rma_remote_address){address, remote->flags->key_there},
                         which, value);
}

ch3rma_status ch3rma_write_pscw_flag(struct ch3rma_window *window, int rank,
                                     enum ch3rma_pscw_flag which, uint64_t value)
{
    const struct ch3rma_comm *comm = window->comm;
    const struct ch3rma_target *near = &window->targets[rank];
    const uint32_t flag =
        ch3rma_pscw_pair(comm->size, ch3rma_comm_place_of(comm, comm->rank)) + which;
    struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    if (near->control != NULL && (which == CH3RMA_POST_FLAG || !ch3rma_has_endpoint(near) ||
                                  !ch3rma_channel_is_busy(&ep->channel)))
        return store(near->control, flag, value);
    ch3rma_status status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = near->control != NULL ? write_by_agent(window, rank, flag, value)
                                   : write_to_other_node(window, rank, which, value);
    ch3rma_ep_unlock(ep);
    return status;
}
