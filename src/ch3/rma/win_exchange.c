/* What a rank keeps of all ranks' rows: its neighbours', and where to signal in a barrier. A node's
 * leader also fills the table, which the others may read after the final agreement. */
#include "ch3/rma/win_create.h"

static void note_in_table(struct ch3rma_creation *creation, int rank,
                          const struct ch3rma_window_row *row, bool was_uniform)
{
    struct ch3rma_window *window = creation->window;
    const bool dynamic = window->flavor == CH3RMA_FLAVOR_DYNAMIC;
    window->table[rank] =
        (struct ch3rma_table_row){.address = dynamic ? row->flags_address : row->address,
                                  .key = dynamic ? row->flags_key : row->key,
                                  .pinned = dynamic ? row->flags_pinned : row->pinned,
                                  .number = row->number};
    if (window->uniform)
        return;
    struct ch3rma_shape *shapes = ch3rma_shapes_of(window);
    for (int earlier = 0; was_uniform && earlier < rank; earlier++)
        shapes[earlier] = (struct ch3rma_shape){creation->mine.size, creation->mine.unit};
    shapes[rank] = (struct ch3rma_shape){row->size, row->unit};
}

static void note_from_any_node(struct ch3rma_creation *creation, int rank,
                               const struct ch3rma_window_row *row)
{
    struct ch3rma_window *window = creation->window;
    const struct ch3rma_comm *comm = creation->comm;
    const unsigned distance = (unsigned)(rank - comm->rank + (rank < comm->rank ? comm->size : 0));
    if (__builtin_popcount(distance) == 1 && row->flags_pinned)
        window->barrier_flags[__builtin_ctz(distance)] =
            (struct ch3rma_remote_address){row->flags_address, row->flags_key};
    const bool was_uniform = window->uniform;
    window->uniform &= row->size == creation->mine.size && row->unit == creation->mine.unit;
    if (ch3rma_comm_leads_node(comm))
        note_in_table(creation, rank, row, was_uniform);
}

static void note_row(void *context, int rank, const void *bytes)
{
    struct ch3rma_creation *creation = context;
    struct ch3rma_summary *all = &creation->all;
    struct ch3rma_window_row row;
    memcpy(&row, bytes, sizeof row);
    all->worst = ch3rma_max(all->worst, row.state);
    all->needs_leader |= ch3rma_waits_for_leader(&row);
    all->refuses_nic_atomics |= row.refuses_nic_atomics;
    all->unplanned |= !row.planned || row.size != creation->mine.size ||
                      row.alignment_bits != creation->mine.alignment_bits ||
                      row.noncontiguous != creation->mine.noncontiguous;
    all->pins_later |= row.absent_bytes != 0;
    if (!row.pinned && all->first_unpinned < 0)
        all->first_unpinned = rank;
    if (creation->mine.state != CH3RMA_ROW_PREPARED)
        return;
    const struct ch3rma_comm *comm = creation->comm;
    if (all->neighbours < comm->neighbour_count && comm->neighbours[all->neighbours] == rank)
        creation->rows[all->neighbours++] = row;
    if (ch3rma_comm_spans_nodes(comm))
        note_from_any_node(creation, rank, &row);
}

enum ch3rma_row_state ch3rma_creation_exchange(struct ch3rma_creation *creation,
                                               enum ch3rma_row_state own, ch3rma_status *mine)
{
    creation->mine.state = (uint8_t)(*mine != CH3RMA_OK ? CH3RMA_ROW_FAILED : own);
    creation->all = (struct ch3rma_summary){.worst = creation->mine.state, .first_unpinned = -1};
    if (creation->window != NULL)
        creation->window->uniform = true;
    const ch3rma_status status = ch3rma_exchange_rows(creation->exchange, &creation->mine,
                                                      sizeof creation->mine, note_row, creation);
    if (status == CH3RMA_OK)
        return creation->all.worst;
    *mine = status;
    return CH3RMA_ROW_FAILED;
}
