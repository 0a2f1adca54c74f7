#include "ch3/rma/flags.h"

static ch3rma_status raise_through_agent(struct ch3rma_window *window, int rank, uint32_t flag,
                                         uint64_t value)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    const struct ch3rma_request request = {
        .kind = CH3RMA_REQUEST_FLAG, .length = flag, .address = value};
    const ch3rma_status status = ch3rma_link_send(link, &to, request, NULL);
    return status != CH3RMA_OK ? status : ch3rma_link_publish(link);
}

ch3rma_status ch3rma_raise_flag(struct ch3rma_window *window, int rank, uint32_t flag,
                                uint64_t value, bool behind_operations)
{
    const struct ch3rma_target *target = &window->targets[rank];
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    /* A store or an RDMA write would overtake frames that the agent has not applied yet. */
    if (behind_operations && ch3rma_has_link(target) && ch3rma_link_has_frames(link))
        return raise_through_agent(window, rank, flag, value);
    if (target->control != NULL) {
        atomic_store_explicit(&target->control->flags[flag], value, memory_order_release);
        return CH3RMA_OK;
    }
    const struct ch3rma_window_row *row = ch3rma_row_of(window, rank);
    if (!row->flags_pinned)
        return raise_through_agent(window, rank, flag, value);
    const ch3rma_status status = ch3rma_link_prepare(link);
    if (status != CH3RMA_OK)
        return status;
    return ch3rma_link_checked(
        link, ch3rma_net_write_flag(link->connection, ch3rma_flag_place(row, flag), value));
}
