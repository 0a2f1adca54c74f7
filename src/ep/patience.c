#include "ep/patience.h"

#include "util/bytes.h"
#include "util/clock.h"

/* Failed trials come to cost a sixty-fourth of the time that CMA takes. */
enum { MOST_FAILURES = 6, MOST_TRIAL_CREDITS = 4, SMOOTHING = 8 };

/* What a trial starts with, and the longest wait. */
static const uint64_t TRIAL_CREDIT = 100 * CH3RMA_MICROSECOND;

/* Within a burst, a neighbour that is away has only just left, and is not worth waiting for. */
static const uint64_t GAP_BETWEEN_BURSTS = CH3RMA_MICROSECOND;

static const uint64_t PROMPT = CH3RMA_MICROSECOND;

void ch3rma_patience_note_cma(struct ch3rma_patience *patience, uint64_t took)
{
    /* An interrupt must not pass for CMA's cost. */
    const uint64_t usual = patience->cma_each != 0 ? patience->cma_each : CH3RMA_MICROSECOND;
    patience->cma_each = (usual * (SMOOTHING - 1) + ch3rma_min(took, 2 * usual)) / SMOOTHING;
    patience->in_meeting = false;
    if (ch3rma_patience_is_tried(patience))
        return;
    patience->cma_total += patience->cma_each;
    if (patience->cma_total < TRIAL_CREDIT << patience->failures)
        return;
    patience->cma_total = 0;
    patience->credit = (int64_t)TRIAL_CREDIT;
    patience->failures += patience->failures < MOST_FAILURES;
}

void ch3rma_patience_begin(struct ch3rma_patience *patience, uint64_t now, uint32_t ams)
{
    const bool starts_burst = now - patience->ended > GAP_BETWEEN_BURSTS;
    patience->limit = starts_burst ? ch3rma_min((uint64_t)patience->credit, TRIAL_CREDIT) : 0;
    patience->in_meeting &= !starts_burst;
    patience->began = now;
    patience->ams = ams;
}

void ch3rma_patience_end(struct ch3rma_patience *patience, uint64_t now, uint32_t ams)
{
    const uint64_t took = now - patience->began;
    if (patience->limit != 0 && took > PROMPT) {
        patience->in_meeting = took < patience->limit;
        patience->credit -= (int64_t)ch3rma_min(took, patience->limit);
    }
    if (patience->in_meeting)
        patience->credit += (int64_t)((ams - patience->ams) * patience->cma_each);
    if (patience->credit >= (int64_t)(MOST_TRIAL_CREDITS * TRIAL_CREDIT)) {
        patience->credit = (int64_t)(MOST_TRIAL_CREDITS * TRIAL_CREDIT);
        patience->failures = 0;
    }
    patience->limit = 0;
    patience->ended = now;
}
