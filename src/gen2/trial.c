/* Only a message that arrives proves a path: two fabrics may have the same subnet prefix and
 * P_Keys, and a switch may have a smaller MTU than its ports. */
#include "gen2/cm.h"

#include "util/clock.h"
#include "util/wait.h"

/* The peer's agent is known to be running, so this need only cover the resolving of an address and
 * some lost datagrams. A job whose trial fails waits this long before it goes on. */
#define PATIENCE (5 * CH3RMA_SECOND)

/* Sends that many bytes there and back, and learns how many the peer would take. */
static ch3rma_status echo(const struct ch3rma_net_address *peer, uint32_t bytes, uint32_t *longest)
{
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_OPERATION};
    struct ch3rma_cm_request request;
    ch3rma_status status = CH3RMA_OK;
    ch3rma_cm_echo_start(&request, peer, bytes - sizeof request.req,
                         ch3rma_settings.timeout < PATIENCE ? ch3rma_settings.timeout : PATIENCE);
    while (!ch3rma_cm_request_test(&request, &status))
        ch3rma_wait_round(&wait);
    *longest = request.response.qp.max_message;
    return status;
}

ch3rma_status ch3rma_net_try_path(const struct ch3rma_net_address *peer)
{
    uint32_t longest = 0;
    const ch3rma_status status = echo(peer, sizeof(struct ch3rma_cm_message), &longest);
    const uint32_t bytes = ch3rma_at_most(ch3rma_cm_longest_echo(), longest);
    if (status != CH3RMA_OK || bytes <= sizeof(struct ch3rma_cm_message))
        return status;
    if (echo(peer, bytes, &longest) == CH3RMA_OK)
        return CH3RMA_OK;
    if (ch3rma_device_fault() != NULL)
        return CH3RMA_ERR_OTHER;
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                       "short packets arrive and those of %u bytes do not; lower CH3RMA_MTU",
                       bytes);
}
