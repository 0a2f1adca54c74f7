#include "ch3/rma/sync.h"

#include "ch3/rma/op_transport.h"

static ch3rma_status write_by_endpoint(struct ch3rma_window *window, int rank, uint32_t flag,
                                       uint64_t value, bool behind_operations)
{
    struct ch3rma_channel *channel = &ch3rma_ep_of(window, rank)->channel;
    /* An RDMA write would overtake AMs that the agent has not applied yet, and on some devices
     * other writes. */
    if (channel->connection != NULL && window->rows[rank].flags_pinned &&
        (!behind_operations ||
         (!ch3rma_channel_is_busy(channel) && ch3rma_net_flag_follows_writes(channel->connection))))
        return ch3rma_channel_check(
            channel, ch3rma_net_write_flag(channel->connection,
                                           ch3rma_flag_address(&window->rows[rank], flag), value));
    const struct ch3rma_command command = {
        .kind = CH3RMA_COMMAND_FLAG, .length = flag, .address = value};
    const ch3rma_status status = ch3rma_send_command(window, rank, command, NULL);
    return status != CH3RMA_OK ? status : ch3rma_am_post(channel);
}

ch3rma_status ch3rma_write_flag(struct ch3rma_window *window, int rank, uint32_t flag,
                                uint64_t value, bool behind_operations)
{
    const struct ch3rma_target *target = &window->targets[rank];
    struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    /* A store would overtake AMs that the agent has not applied yet. Release: this rank's earlier
     * stores come before the target's reads after it sees the flag. */
    if (target->control != NULL && !(behind_operations && ch3rma_has_endpoint(target) &&
                                     ch3rma_channel_is_busy(&ep->channel))) {
        atomic_store_explicit(&target->control->flags[flag], value, memory_order_release);
        return CH3RMA_OK;
    }
    ch3rma_status status = ch3rma_ep_lock(ep);
    if (status != CH3RMA_OK)
        return status;
    status = write_by_endpoint(window, rank, flag, value, behind_operations);
    ch3rma_ep_unlock(ep);
    return status;
}
