/* How the ranks of a communicator come to one outcome. */
#include "ch3/rma/comm.h"

#include "config/settings.h"

#include <stdio.h>

static ch3rma_status fall_back(int rank)
{
    if (ch3rma_settings.require)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "CH3RMA_REQUIRE forbids falling back to %s: %s",
                           ch3rma_context.job.fallback, ch3rma_explanation());
    if (rank == 0 && !ch3rma_context.announced_fallback)
        ch3rma_say("falling back to %s: %s", ch3rma_context.job.fallback, ch3rma_explanation());
    ch3rma_context.announced_fallback = true;
    return CH3RMA_DECLINED;
}

ch3rma_status ch3rma_gravest_status(struct ch3rma_host_comm *host, int rank, ch3rma_status mine)
{
    char message[CH3RMA_MESSAGE_BYTES];
    if (mine != CH3RMA_OK)
        memcpy(message, ch3rma_explanation(), sizeof message);
    /* Errors outrank DECLINED, and among equals the lowest rank speaks. */
    int64_t gravest = (int64_t)mine << 32 | (INT32_MAX - rank);
    ch3rma_status status = ch3rma_host_maximum(host, &gravest, 1);
    if (status != CH3RMA_OK || gravest >> 32 == CH3RMA_OK)
        return status;
    const int speaker = INT32_MAX - (int)(gravest & INT32_MAX);
    status = ch3rma_host_broadcast(host, message, sizeof message, speaker);
    if (status != CH3RMA_OK)
        return status;
    status = CH3RMA_FAIL(gravest >> 32, "%s (on rank %d)", message, speaker);
    return status == CH3RMA_DECLINED ? fall_back(rank) : status;
}

ch3rma_status ch3rma_agree_on_settings(struct ch3rma_host_comm *host, int rank)
{
    enum { BAD_VALUE = 2 * CH3RMA_SHARED_SETTINGS };
    int64_t bounds[BAD_VALUE + 1];
    bounds[BAD_VALUE] = ch3rma_settings_load(false) != CH3RMA_OK;
    for (int k = 0; k < CH3RMA_SHARED_SETTINGS; k++) {
        bounds[k] = ch3rma_shared_setting_value(k);
        bounds[CH3RMA_SHARED_SETTINGS + k] = -bounds[k];
    }
    const ch3rma_status status = ch3rma_host_maximum(host, bounds, BAD_VALUE + 1);
    if (status != CH3RMA_OK)
        return status;
    if (bounds[BAD_VALUE])
        return ch3rma_agree(host, rank, ch3rma_settings_load(false));
    for (int k = 0; k < CH3RMA_SHARED_SETTINGS; k++)
        if (bounds[k] != -bounds[CH3RMA_SHARED_SETTINGS + k])
            return CH3RMA_FAIL(CH3RMA_ERR_ARG, "ranks disagree on %s: give all the same value",
                               ch3rma_shared_setting_name(k));
    return CH3RMA_OK;
}
