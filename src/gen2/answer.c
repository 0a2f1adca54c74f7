/* Replies and verdicts, written into the origin's answer area without ever waiting. */
#include "gen2/target.h"

#include <stdlib.h>
#include <string.h>

struct ch3rma_owed {
    struct ch3rma_owed *next;
    enum ch3rma_work_order order;
    uint64_t address;
    size_t bytes, sent;
    char data[];
};

static struct ch3rma_caller *creditors; /* every caller that is owed something */

/* Returns how many of the bytes found room. */
static size_t send_some(struct ch3rma_caller *caller, uint64_t address, const char *data,
                        size_t bytes, enum ch3rma_work_order order)
{
    size_t sent = 0;
    for (size_t taken = 1; taken > 0 && sent < bytes; sent += taken) {
        const struct ch3rma_remote_address to = {address + sent, caller->slots.key};
        taken = ch3rma_queue_copy_out(&caller->queue, to, data + sent, bytes - sent, order);
    }
    return sent;
}

static void send_or_owe(struct ch3rma_caller *caller, uint64_t address, const char *data,
                        size_t bytes, enum ch3rma_work_order order)
{
    const size_t sent =
        caller->oldest_owed == NULL ? send_some(caller, address, data, bytes, order) : 0;
    if (sent == bytes || caller->queue.failure != NULL)
        return;
    struct ch3rma_owed *owed = malloc(sizeof *owed + bytes - sent);
    if (owed == NULL) {
        ch3rma_callers_drop(caller, "no memory for an answer");
        return;
    }
    *owed = (struct ch3rma_owed){.order = order, .address = address + sent, .bytes = bytes - sent};
    memcpy(owed->data, data + sent, owed->bytes);
    if (caller->oldest_owed == NULL) {
        caller->oldest_owed = owed;
        caller->next_creditor = creditors;
        creditors = caller;
    } else {
        caller->newest_owed->next = owed;
    }
    caller->newest_owed = owed;
}

void ch3rma_answer_bytes(struct ch3rma_caller *caller, uint64_t address, const char *data,
                         size_t bytes)
{
    send_or_owe(caller, address, data, bytes, CH3RMA_ORDER_DATA);
}

void ch3rma_answer_verdict(struct ch3rma_caller *caller, uint64_t address,
                           enum ch3rma_am_status verdict)
{
    const uint64_t word = verdict;
    send_or_owe(caller, address, (const char *)&word, sizeof word, CH3RMA_ORDER_SIGNAL);
    ch3rma_sender_ring(&ch3rma_target_sender);
}

static bool pay(struct ch3rma_caller *caller)
{
    bool any = false;
    while (caller->oldest_owed != NULL) {
        struct ch3rma_owed *owed = caller->oldest_owed;
        const size_t sent = send_some(caller, owed->address + owed->sent, owed->data + owed->sent,
                                      owed->bytes - owed->sent, owed->order);
        any |= sent > 0;
        owed->sent += sent;
        if (owed->sent < owed->bytes && caller->queue.failure == NULL)
            break;
        caller->oldest_owed = owed->next;
        free(owed);
    }
    ch3rma_sender_ring(&ch3rma_target_sender);
    return any;
}

static bool pay_all(void)
{
    bool any = false;
    for (struct ch3rma_caller **link = &creditors; *link != NULL;) {
        any |= pay(*link);
        if ((*link)->oldest_owed == NULL)
            *link = (*link)->next_creditor;
        else
            link = &(*link)->next_creditor;
    }
    return any;
}

bool ch3rma_answer_settle(void)
{
    bool any = false;
    (void)ch3rma_sender_reap(&ch3rma_target_sender);
    while (creditors != NULL) {
        any |= pay_all();
        if (creditors == NULL)
            break;
        if (ch3rma_target_sender.busy_queues == 0)
            continue; /* a queue has just failed, and left room */
        if (!ch3rma_sender_arm(&ch3rma_target_sender))
            ch3rma_callers_drop(creditors, "the device cannot signal completions");
        else if (!ch3rma_sender_reap(&ch3rma_target_sender)) /* those from before the arming */
            break;
    }
    return any;
}

void ch3rma_net_notify(struct ch3rma_return_path path, enum ch3rma_am_status verdict)
{
    ch3rma_answer_verdict(path.connection, path.address, verdict);
    (void)ch3rma_answer_settle();
}
