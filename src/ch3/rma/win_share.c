#include "ch3/rma/win_share.h"

#include "ch3/rma/op_batch.h"
#include "config/settings.h"
#include "share/share.h"
#include "share/view.h"
#include "util/clock.h"
#include "util/thread.h"
#include "winlist/regions.h"

enum {
    AM_NANOSECONDS = 250, /* its lines' trips to the target's core and back */
    LEAST_MARGIN = 128 << 10,
    WIDEST_GAP = 64 << 10, /* between regions that move together */
    PRICE_RISE = 4,        /* after a refusal, or a move that a detach has undone */
};

static const uint64_t LEAST_CREDIT = 20 * CH3RMA_MICROSECOND;
static const uint64_t HIGHEST_PRICE = 3600 * CH3RMA_SECOND;

static bool is_forced(void)
{
    return ch3rma_settings.share_pages == CH3RMA_SHARE_PAGES_YES;
}

static uint64_t first_price(const struct ch3rma_window *window)
{
    return is_forced() ? 1 : ch3rma_max(ch3rma_share_cost(0), window->least_share_price);
}

/* A window that spans nodes is pinned, for as long as it lives. */
void ch3rma_window_offer_sharing(struct ch3rma_window *window)
{
    const struct ch3rma_comm *comm = window->comm;
    window->shares = window->needs_agent && !ch3rma_comm_spans_nodes(comm) &&
                     ch3rma_settings.share_pages != CH3RMA_SHARE_PAGES_NO &&
                     ch3rma_context.job.node_size <= CH3RMA_MOST_VIEWED_NEIGHBOURS &&
                     !ch3rma_context.memcheck;
    if (!window->shares)
        return;
    ch3rma_context.least_credit = is_forced() ? 0 : LEAST_CREDIT;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && comm->endpoints[rank]->first_view == CH3RMA_NO_VIEW)
            comm->endpoints[rank]->first_view =
                ch3rma_views_add_neighbour(&comm->endpoints[rank]->segment);
    atomic_store_explicit(&window->exposure.control->sharing.price, first_price(window),
                          memory_order_relaxed);
}

void ch3rma_credit_target(const struct ch3rma_window *window, const struct ch3rma_operation *op,
                          struct ch3rma_ep *ep)
{
    struct ch3rma_sharing_account *account = &window->targets[op->rank].control->sharing;
    const uint64_t saving = ep->detour + (ep->channel.posted - ep->credited_ams) * AM_NANOSECONDS;
    const uint64_t price = atomic_load_explicit(&account->price, memory_order_relaxed);
    ep->detour = 0;
    ep->credited_ams = ep->channel.posted;
    const struct ch3rma_span bytes = ch3rma_op_span(op);
    if (price == 0)
        return;
    if (atomic_load(&account->high) == 0 || bytes.start < atomic_load(&account->low))
        atomic_store(&account->low, bytes.start);
    if (bytes.end > atomic_load(&account->high))
        atomic_store(&account->high, bytes.end);
    if (atomic_fetch_add(&account->credit, saving) + saving < price)
        return;
    atomic_store(&account->address, bytes.start);
    atomic_store(&ep->segment.header->asked_to_share, true);
}

static uint64_t cluster_reach(void)
{
    return ch3rma_program_threads() > 1 ? ch3rma_page_bytes() : WIDEST_GAP;
}

/* The part of the window that has had the traffic, with a margin for what the samples missed. In a
 * dynamic window, only regions near the address, and beside threads no page between them. */
static bool choose_bytes(const struct ch3rma_exposure *exposure, uint64_t address,
                         struct ch3rma_span *bytes)
{
    const struct ch3rma_sharing_account *account = &exposure->control->sharing;
    const uint64_t low = ch3rma_min(atomic_load(&account->low), address);
    const uint64_t high = ch3rma_max(atomic_load(&account->high), address);
    const uint64_t margin = LEAST_MARGIN + (high - low) / 4;
    *bytes = (struct ch3rma_span){exposure->start, exposure->start + exposure->size};
    if (exposure->dynamic ? !ch3rma_regions_cluster(exposure, address, cluster_reach(), bytes)
                          : address - exposure->start >= exposure->size)
        return false;
    if (is_forced())
        return true;
    if (low > bytes->start && low - bytes->start > margin)
        bytes->start = low - margin;
    if (high < bytes->end && bytes->end - high > margin)
        bytes->end = high + margin;
    return true;
}

/* Returns the next price, or 0 if no more credit is wanted. */
static uint64_t spend(struct ch3rma_window *window, uint64_t credit)
{
    struct ch3rma_sharing_account *account = &window->exposure.control->sharing;
    struct ch3rma_share_request request = {.heap = &ch3rma_context.heap,
                                           .host_uses_cma = ch3rma_context.job.host_uses_cma,
                                           .window = window->exposure.number,
                                           .address = atomic_load(&account->address),
                                           .credit = is_forced() ? UINT64_MAX : credit};
    uint64_t price = 0;
    if (!choose_bytes(&window->exposure, request.address, &request.bytes))
        return credit + first_price(window);
    request.has_unexposed_pages = window->exposure.dynamic && !ch3rma_regions_touch_every_page(
                                                                  &window->exposure, request.bytes);
    window->has_asked_to_share = true;
    const enum ch3rma_refusal refusal = ch3rma_share(&request, &price);
    if (refusal != CH3RMA_REFUSAL_NONE)
        return ch3rma_refusal_lasts(refusal)
                   ? 0
                   : ch3rma_min(ch3rma_max(credit, LEAST_CREDIT) * PRICE_RISE, HIGHEST_PRICE);
    if (price != 0)
        return is_forced() ? credit + LEAST_CREDIT : price;
    atomic_store(&account->credit, 0);
    return first_price(window);
}

void ch3rma_share_for_origins(void)
{
    /* A neighbour that is doing the same may be waiting for this rank's views. */
    if (ch3rma_context.held_views != 0)
        return;
    ch3rma_batch_apply(CH3RMA_ALL_RANKS);
    atomic_store(&ch3rma_context.heap.segment.header->asked_to_share, false);
    for (struct ch3rma_window *window = NULL; (window = ch3rma_window_after(window)) != NULL;) {
        struct ch3rma_sharing_account *account = &window->exposure.control->sharing;
        const uint64_t price = atomic_load(&account->price);
        const uint64_t credit = atomic_load(&account->credit);
        if (price != 0 && credit >= price)
            atomic_store(&account->price, spend(window, credit));
    }
}

/* The rising price keeps regions that come and go from moving pages again and again. */
void ch3rma_window_unshare_detached(struct ch3rma_window *window, struct ch3rma_span bytes)
{
    if (!ch3rma_share_overlaps(window->exposure.number, bytes) ||
        ch3rma_regions_touch_every_page(&window->exposure, bytes))
        return;
    ch3rma_batch_apply(CH3RMA_ALL_RANKS); /* a neighbour that is doing the same needs its views */
    const uint64_t moved = ch3rma_share_withdraw(window->exposure.number, bytes);
    if (moved == 0)
        return;
    _Atomic uint64_t *price = &window->exposure.control->sharing.price;
    window->least_share_price =
        ch3rma_min(ch3rma_max(window->least_share_price, ch3rma_share_cost(moved)) * PRICE_RISE,
                   HIGHEST_PRICE);
    if (atomic_load(price) != 0)
        atomic_store(price, first_price(window));
}
