/* Locks on other nodes, which the targets' agents take and release for us. */
#include "ch3/rma/lock.h"

#include "ch3/rma/deferred.h"
#include "ch3/rma/flush.h"
#include "ch3/rma/relay.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

enum {
    /* Leaves room for the lock, the unlock, and the slack that a request asks of its frame. */
    BUNDLE_BYTES = CH3RMA_NET_AM_BYTES - 4 * CH3RMA_SHORT_BYTES,
    MOST_CALLS = 32,
};

bool ch3rma_travels_with_lock(const struct ch3rma_transfer *transfer)
{
    return ch3rma_relay_cost(transfer) <= BUNDLE_BYTES;
}

static bool bundle_fits(const struct ch3rma_window *window, int rank)
{
    uint64_t cost = 0;
    for (const struct ch3rma_deferred *entry = window->deferred.first; entry != NULL;
         entry = entry->next)
        if (entry->transfer.rank == rank)
            cost += ch3rma_relay_cost(&entry->transfer);
    return cost <= BUNDLE_BYTES;
}

static ch3rma_status fill_bundle(struct ch3rma_window *window, int rank, bool closing)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    struct ch3rma_request request = {.kind = CH3RMA_REQUEST_LOCK,
                                     .flags = ch3rma_lock_flags(&window->targets[rank])};
    (void)ch3rma_link_append(link, request, NULL);
    for (const struct ch3rma_deferred *entry = window->deferred.first; entry != NULL;
         entry = entry->next) {
        const ch3rma_status status =
            entry->transfer.rank == rank ? ch3rma_relay(window, &entry->transfer) : CH3RMA_OK;
        /* Half a bundle must not leave, and the frame cannot be taken back. */
        if (status != CH3RMA_OK)
            return ch3rma_link_break(link);
    }
    request.kind = CH3RMA_REQUEST_UNLOCK;
    if (closing)
        (void)ch3rma_link_append(link, request, NULL);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_remote_lock_bundle(struct ch3rma_window *window, int rank, bool closing,
                                        bool *granted)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    enum ch3rma_am_status verdict = CH3RMA_AM_PENDING;
    *granted = false;
    if (!bundle_fits(window, rank))
        return CH3RMA_OK;
    const uint64_t routed = window->tally ? window->tally->routed[CH3RMA_ROUTE_REMOTE_AGENT] : 0;
    ch3rma_status status = ch3rma_link_open_frame(link, &to);
    if (status != CH3RMA_OK)
        return status;
    link->open->verdict = &verdict; /* the wait ends with an answer or with the link broken */
    status = fill_bundle(window, rank, closing);
    if (status == CH3RMA_OK)
        status = ch3rma_await_answer(window, rank, CH3RMA_SYNC_LOCK);
    *granted = status == CH3RMA_OK && verdict != CH3RMA_AM_REFUSED;
    if (verdict == CH3RMA_AM_REFUSED && window->tally != NULL) {
        window->tally->routed[CH3RMA_ROUTE_REMOTE_AGENT] = routed; /* they will be sent again */
        ch3rma_count_contention(window);
    }
    return status;
}

/* A request that may be answered late travels outside its link's stream, which it would block. */
struct call {
    struct ch3rma_link *link;
    struct ch3rma_net_am *frame;
    bool granted;
};

static ch3rma_status place_call(struct ch3rma_window *window, int rank,
                                const struct ch3rma_request *request, struct call *call)
{
    ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status == CH3RMA_OK) {
        call->link = ch3rma_link_of(window, rank);
        status = ch3rma_link_prepare(call->link);
    }
    if (status == CH3RMA_OK) {
        const struct ch3rma_frame_header header = ch3rma_addressee_of(window, rank).header;
        memcpy(call->frame->commands, &header, sizeof header);
        memcpy(call->frame->commands + sizeof header, request, sizeof *request);
        status = ch3rma_link_checked(call->link,
                                     ch3rma_net_am_send(call->link->connection, call->frame,
                                                           sizeof header + sizeof *request, 0));
    }
    if (status != CH3RMA_OK)
        ch3rma_net_am_put(call->frame);
    return status;
}

static ch3rma_status await_call(struct ch3rma_old_wait *wait, struct call *call)
{
    ch3rma_status status = CH3RMA_OK;
    enum ch3rma_am_status verdict = CH3RMA_AM_PENDING;
    while (status == CH3RMA_OK &&
           (verdict = ch3rma_net_am_status(call->frame)) == CH3RMA_AM_PENDING)
        status = ch3rma_old_wait_round(wait);
    const bool lost = status != CH3RMA_OK && ch3rma_net_health(call->link->connection) != CH3RMA_OK;
    if (status == CH3RMA_OK || lost)
        ch3rma_net_am_put(call->frame);
    if (lost)
        return ch3rma_link_break(call->link);
    call->granted = verdict == CH3RMA_AM_DONE;
    if (verdict != CH3RMA_AM_MALFORMED)
        return status;
    ch3rma_explain("its agent could not take a lock");
    return ch3rma_link_break(call->link);
}

/* Asks the first few of `ranks` at once, and says how many in `asked`. */
static ch3rma_status ask_some(struct ch3rma_old_wait *wait, const int *ranks, int count,
                              const struct ch3rma_request *request, struct call *calls, int *asked)
{
    const int most = (int)ch3rma_min(ch3rma_net_am_count() / 2, MOST_CALLS);
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && *asked < count && *asked < most) {
        calls[*asked] = (struct call){.frame = ch3rma_net_am_get()};
        if (calls[*asked].frame == NULL && *asked > 0)
            break;
        if (calls[*asked].frame == NULL)
            status = ch3rma_old_wait_round(wait);
        else if ((status = place_call(wait->window, ranks[*asked], request, &calls[*asked])) ==
                 CH3RMA_OK)
            ++*asked;
    }
    for (int k = 0; k < *asked; k++) {
        wait->rank = ranks[k];
        wait->failure = CH3RMA_OK;
        const ch3rma_status answered = await_call(wait, &calls[k]);
        status = answered != CH3RMA_OK ? answered : status;
    }
    return status;
}

ch3rma_status ch3rma_remote_locks(struct ch3rma_old_wait *wait, const int *ranks, int count,
                                  uint8_t flags, uint64_t since, uint64_t deadline, bool *granted)
{
    ch3rma_status status = CH3RMA_OK;
    *granted = true;
    wait->lock_flags = flags;
    for (int held = 0, asked = 0; held < count && *granted; held += asked) {
        const uint64_t now = ch3rma_now();
        const uint64_t patience = ch3rma_max(deadline, now) - now;
        const struct ch3rma_request request = {.kind = CH3RMA_REQUEST_LOCK,
                                               .flags = flags,
                                               .length = (uint32_t)(patience / CH3RMA_MICROSECOND),
                                               .address = now - since};
        struct call calls[MOST_CALLS];
        asked = 0;
        status = ask_some(wait, ranks + held, count - held, &request, calls, &asked);
        *granted = status == CH3RMA_OK;
        for (int k = 0; k < asked; k++)
            *granted &= calls[k].granted;
        if (*granted)
            continue;
        /* A link that breaks here fails the next attempt. */
        (void)ch3rma_remote_unlocks(wait->window, ranks, held, flags);
        for (int k = 0; k < asked; k++)
            if (calls[k].granted)
                (void)ch3rma_remote_unlocks(wait->window, &ranks[held + k], 1, flags);
    }
    return status;
}

/* A frame arrives behind its connection's writes and waits for its reads, so its answer is also
 * the epoch's flush. */
ch3rma_status ch3rma_remote_unlocks(struct ch3rma_window *window, const int *ranks, int count,
                                    uint8_t flags)
{
    const struct ch3rma_request request = {.kind = CH3RMA_REQUEST_UNLOCK, .flags = flags};
    ch3rma_status status = CH3RMA_OK;
    for (int k = 0; k < count; k++) {
        struct ch3rma_link *link = ch3rma_link_of(window, ranks[k]);
        const struct ch3rma_addressee to = ch3rma_addressee_of(window, ranks[k]);
        if (ch3rma_link_send(link, &to, request, NULL) == CH3RMA_OK)
            (void)ch3rma_link_publish(link); /* either failure breaks the link */
    }
    for (int k = 0; k < count; k++) {
        const ch3rma_status settled =
            ch3rma_settle(window, ranks[k], CH3RMA_LEVEL_APPLIED, CH3RMA_SYNC_FLUSH);
        status = settled != CH3RMA_OK ? settled : status;
    }
    return status;
}
