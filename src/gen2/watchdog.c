#include "gen2/watchdog.h"

#include "gen2/origin.h"
#include "util/bytes.h"
#include "util/clock.h"

enum { POLLS_PER_CLOCK = 16, LOOKS_PER_TIMEOUT = 64, GAPS_PER_TIMEOUT = 4 };

/* Guarded by the origin's lock. */
static struct {
    uint64_t clock, read_at;
    uint64_t next_look, next_device_test;
    uint32_t polls;
} watchdog;

uint64_t ch3rma_watchdog_clock(uint64_t now)
{
    if (now > watchdog.read_at) {
        watchdog.clock +=
            ch3rma_min(now - watchdog.read_at, ch3rma_settings.timeout / GAPS_PER_TIMEOUT);
        watchdog.read_at = now;
    }
    return watchdog.clock;
}

const char *ch3rma_watchdog_explain_silence(void)
{
    const char *reason = ch3rma_device_port_trouble();
    if (reason != NULL)
        return reason;
    return ch3rma_cm_sends_are_stuck() ? "that device has stopped completing work requests"
                                       : ch3rma_device.timeout_text;
}

/* For how long its oldest work request has been watched. */
static uint64_t silence_of(struct ch3rma_qp *qp, uint64_t clock)
{
    if (qp->posted == qp->completed)
        return 0;
    if (qp->watched_request != qp->completed + 1) {
        qp->watched_request = qp->completed + 1;
        qp->watched_since = clock;
    }
    return clock - qp->watched_since;
}

static void look_at(const struct ch3rma_sender *sender, uint64_t clock)
{
    const uint64_t timeout = ch3rma_settings.timeout;
    for (struct ch3rma_qp *qp = ch3rma_sender_next_qp(sender, NULL), *next; qp != NULL; qp = next) {
        next = ch3rma_sender_next_qp(sender, qp);
        const uint64_t silence = silence_of(qp, clock);
        if (silence >= timeout) {
            ch3rma_qp_fail(qp, ch3rma_watchdog_explain_silence());
        } else if (silence >= timeout / 4 && clock >= watchdog.next_device_test) {
            watchdog.next_device_test = clock + timeout / 4;
            ch3rma_cm_test_device();
        }
    }
}

void ch3rma_watchdog_check(void)
{
    uint32_t busy_qps = ch3rma_gen2_origin.sender.busy_qps;
    for (uint32_t i = 0; i < ch3rma_rails.count; i++)
        busy_qps += ch3rma_rails.rail[i].origin.busy_qps;
    if (busy_qps == 0 || ++watchdog.polls % POLLS_PER_CLOCK != 0)
        return;
    const uint64_t clock = ch3rma_watchdog_clock(ch3rma_now());
    if (clock < watchdog.next_look)
        return;
    watchdog.next_look = clock + ch3rma_settings.timeout / LOOKS_PER_TIMEOUT;
    look_at(&ch3rma_gen2_origin.sender, clock);
    for (uint32_t i = 0; i < ch3rma_rails.count; i++)
        look_at(&ch3rma_rails.rail[i].origin, clock);
}
