/* The connections that this process has accepted. */
#include "gen2/target.h"

#include "gen2/contact.h"
#include "gen2/inbox.h"
#include "gen2/origin.h"
#include "gen2/pair.h"

#include <stdlib.h>
#include <string.h>

struct entry {
    uint32_t queue_pair;
    struct ch3rma_caller *caller;
};

static struct entry *entries; /* by rising queue pair */
static size_t entry_count;

static size_t first_not_below(uint32_t queue_pair)
{
    size_t low = 0;
    for (size_t high = entry_count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (entries[middle].queue_pair < queue_pair)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct ch3rma_caller *ch3rma_callers_find(uint32_t queue_pair)
{
    const size_t place = first_not_below(queue_pair);
    const bool found = place < entry_count && entries[place].queue_pair == queue_pair;
    return found ? entries[place].caller : NULL;
}

static void insert(struct ch3rma_caller *caller)
{
    const uint32_t queue_pair = caller->queue.pair->qp_num;
    const size_t place = first_not_below(queue_pair);
    memmove(&entries[place + 1], &entries[place], (entry_count - place) * sizeof *entries);
    entries[place] = (struct entry){queue_pair, caller};
    entry_count++;
}

static struct ch3rma_caller *find_call(const struct ch3rma_greeting *hello)
{
    for (size_t i = 0; i < entry_count; i++) {
        struct ch3rma_caller *caller = entries[i].caller;
        if (caller->call == hello->call &&
            memcmp(&caller->address, &hello->sender, sizeof caller->address) == 0)
            return caller;
    }
    return NULL;
}

static ch3rma_status connect_back(struct ch3rma_caller *caller, const struct ch3rma_greeting *hello)
{
    ch3rma_status status = ch3rma_queue_open(&caller->queue, &ch3rma_target_sender,
                                             ch3rma_inbox.receives, ch3rma_inbox.arrivals);
    if (status != CH3RMA_OK)
        return status;
    status = ch3rma_pair_join(&caller->queue, CH3RMA_PAIR_TARGET, hello);
    if (status != CH3RMA_OK)
        ch3rma_queue_abandon(&caller->queue);
    return status;
}

/* NULL comes with an explanation. */
static struct ch3rma_caller *accept_call(const struct ch3rma_greeting *hello)
{
    if (ch3rma_device_fault() != NULL) {
        ch3rma_explain("%s", ch3rma_device_fault());
        return NULL;
    }
    struct entry *grown = reallocarray(entries, entry_count + 1, sizeof *entries);
    if (grown != NULL)
        entries = grown;
    struct ch3rma_caller *caller = grown != NULL ? malloc(sizeof *caller) : NULL;
    if (caller == NULL) {
        ch3rma_explain("no memory for a connection");
        return NULL;
    }
    *caller = (struct ch3rma_caller){.address = hello->sender,
                                     .call = hello->call,
                                     .slots = {hello->end.area, hello->end.area_key}};
    if (connect_back(caller, hello) != CH3RMA_OK) {
        free(caller);
        return NULL;
    }
    insert(caller);
    ch3rma_count(&ch3rma_target_sender.counts.connections, 1);
    return caller;
}

void ch3rma_callers_greet(const struct ch3rma_greeting *hello)
{
    struct ch3rma_caller *caller = find_call(hello);
    if (caller == NULL)
        caller = accept_call(hello);
    if (caller == NULL)
        ch3rma_contact_refuse(hello, ch3rma_explanation());
    else
        ch3rma_contact_welcome(hello, ch3rma_pair_describe(&caller->queue, CH3RMA_PAIR_TARGET,
                                                           ch3rma_answer_area_word()));
}

/* An origin that gave up on a call may have called again. */
static struct ch3rma_caller *latest_call_from(const struct ch3rma_net_address *peer)
{
    struct ch3rma_caller *latest = NULL;
    for (size_t i = 0; i < entry_count; i++) {
        struct ch3rma_caller *caller = entries[i].caller;
        if (memcmp(&caller->address, peer, sizeof *peer) == 0 &&
            (latest == NULL || caller->queue.index > latest->queue.index))
            latest = caller;
    }
    return latest;
}

ch3rma_status ch3rma_net_probe_incoming(const struct ch3rma_net_address *peer)
{
    struct ch3rma_caller *caller = latest_call_from(peer);
    if (caller == NULL)
        return CH3RMA_OK;
    (void)ch3rma_answer_settle();
    if (caller->queue.failure != NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "its connection to this rank has failed: %s",
                           caller->queue.failure);
    if (caller->queue.added == caller->queue.retired) {
        const uint64_t area = caller->slots.address - offsetof(struct ch3rma_answer_area, slots);
        ch3rma_answer_verdict(caller, area + offsetof(struct ch3rma_answer_area, word_from_peers),
                              CH3RMA_AM_PENDING);
        (void)ch3rma_answer_settle();
    }
    return CH3RMA_OK;
}

void ch3rma_callers_drop(struct ch3rma_caller *caller, const char *reason)
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    if (caller->queue.failure != NULL)
        return;
    ch3rma_gid_text(caller->address.gid, gid);
    ch3rma_say("dropping the connection from %s: %s", gid, reason);
    ch3rma_queue_fail(&caller->queue, reason);
}

void ch3rma_callers_close(void)
{
    for (size_t i = 0; i < entry_count; i++) {
        if (entries[i].caller->oldest_owed != NULL)
            ch3rma_queue_fail(&entries[i].caller->queue, "closed");
        free(entries[i].caller->partial);
    }
    (void)ch3rma_answer_settle(); /* forgets what failed queues are owed */
    ch3rma_sender_close(&ch3rma_target_sender);
    free(entries);
    entries = NULL;
    entry_count = 0;
}
