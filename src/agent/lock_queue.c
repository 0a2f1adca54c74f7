#include "agent/lock_queue.h"

#include "gen2/net.h"
#include "util/clock.h"

#include <stdlib.h>

/* A retry comes after this fraction of the time waited so far, within these bounds. */
enum { RETRY_FRACTION = 8 };
static const uint64_t SOONEST_RETRY = 50 * CH3RMA_MICROSECOND;
static const uint64_t LATEST_RETRY = CH3RMA_MILLISECOND;

struct waiter {
    struct waiter *next;
    const struct ch3rma_exposure *exposure;
    struct ch3rma_lock_attempt attempt;
    struct ch3rma_return_path path;
};

static struct waiter *waiters; /* in order of arrival */

static struct ch3rma_lock_attempt attempt_for(const struct ch3rma_exposure *exposure,
                                              uint32_t origin, const struct ch3rma_command *command)
{
    return (struct ch3rma_lock_attempt){
        .lock = exposure->own_lock,
        .share = ch3rma_lock_share(origin, (command->flags & CH3RMA_COMMAND_EXCLUSIVE) != 0)};
}

static bool enqueue(const struct waiter *newcomer)
{
    struct waiter **last = &waiters;
    while (*last != NULL)
        last = &(*last)->next;
    *last = malloc(sizeof **last);
    if (*last != NULL)
        **last = *newcomer;
    return *last != NULL;
}

enum ch3rma_am_status ch3rma_lock_queue_lock(const struct ch3rma_exposure *exposure,
                                             uint32_t origin, const struct ch3rma_command *command,
                                             struct ch3rma_return_path path)
{
    const uint64_t now = ch3rma_now();
    struct waiter waiter = {
        .exposure = exposure, .attempt = attempt_for(exposure, origin, command), .path = path};
    waiter.attempt.since = now - ch3rma_min(command->address, now - 1);
    waiter.attempt.deadline = now + command->length * CH3RMA_MICROSECOND;
    const enum ch3rma_lock_outcome outcome = ch3rma_lock_step(&waiter.attempt, now);
    if (outcome == CH3RMA_LOCK_GRANTED)
        return CH3RMA_AM_DONE;
    if (outcome == CH3RMA_LOCK_WAITING && path.connection != NULL && enqueue(&waiter))
        return CH3RMA_AM_QUEUED;
    ch3rma_lock_abandon(&waiter.attempt);
    return CH3RMA_AM_REFUSED;
}

enum ch3rma_am_status ch3rma_lock_queue_unlock(const struct ch3rma_exposure *exposure,
                                               uint32_t origin,
                                               const struct ch3rma_command *command)
{
    const struct ch3rma_lock_attempt held = attempt_for(exposure, origin, command);
    if (ch3rma_lockword_holders(held.lock) < held.share)
        return CH3RMA_AM_MALFORMED;
    ch3rma_lockword_release(held.lock, held.share);
    /* Before this origin's next AM can take the lock again. */
    (void)ch3rma_lock_queue_advance();
    return CH3RMA_AM_DONE;
}

static void dequeue(struct waiter **place, enum ch3rma_am_status status)
{
    struct waiter *waiter = *place;
    *place = waiter->next;
    ch3rma_net_notify(waiter->path, status);
    free(waiter);
}

uint64_t ch3rma_lock_queue_advance(void)
{
    if (waiters == NULL)
        return 0;
    const uint64_t now = ch3rma_now();
    uint64_t retry = LATEST_RETRY;
    for (struct waiter **place = &waiters; *place != NULL;) {
        struct ch3rma_lock_attempt *attempt = &(*place)->attempt;
        const enum ch3rma_lock_outcome outcome = ch3rma_lock_step(attempt, now);
        if (outcome == CH3RMA_LOCK_WAITING) {
            retry = ch3rma_min(retry, (now - attempt->since) / RETRY_FRACTION);
            place = &(*place)->next;
        } else {
            dequeue(place, outcome == CH3RMA_LOCK_GRANTED ? CH3RMA_AM_DONE : CH3RMA_AM_REFUSED);
        }
    }
    return waiters == NULL ? 0 : ch3rma_max(retry, SOONEST_RETRY);
}

void ch3rma_lock_queue_cancel(const struct ch3rma_exposure *exposure)
{
    for (struct waiter **place = &waiters; *place != NULL;) {
        if ((*place)->exposure == exposure) {
            ch3rma_lock_abandon(&(*place)->attempt);
            dequeue(place, CH3RMA_AM_REFUSED);
        } else {
            place = &(*place)->next;
        }
    }
}
