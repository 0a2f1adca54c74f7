#include "report/violations.h"

#include <stdatomic.h>
#include <stdio.h>

static const char *const DESCRIPTIONS[CH3RMA_VIOLATIONS] = {
    [CH3RMA_VIOLATION_UNATTACHED] = "an access to memory that is not attached",
    [CH3RMA_VIOLATION_ATTACH] = "an attach or detach that does not match the window's regions",
    [CH3RMA_VIOLATION_ELEMENTS] = "an accumulate between different datatypes",
    [CH3RMA_VIOLATION_EMPTY_BUFFER] = "a transfer into a buffer of no bytes",
    [CH3RMA_VIOLATION_EPOCH] = "an operation on a target outside its epoch",
    [CH3RMA_VIOLATION_ASSERTION] = "an assertion that its call does not take",
    [CH3RMA_VIOLATION_PAST_END] = "an access past the size of a window",
    [CH3RMA_VIOLATION_OVERCOMMIT] = "a window larger than the node's available memory",
    [CH3RMA_VIOLATION_PROMISE] = "an accumulate that its window's hints rule out",
    [CH3RMA_VIOLATION_UNRECEIVED] = "a freed communicator with a message that nobody received",
};

static atomic_bool noted[CH3RMA_VIOLATIONS];

void ch3rma_violation_note(enum ch3rma_violation violation)
{
    atomic_store_explicit(&noted[violation], true, memory_order_relaxed);
}

void ch3rma_violations_take(int64_t met[CH3RMA_VIOLATIONS])
{
    for (int violation = 0; violation < CH3RMA_VIOLATIONS; violation++)
        met[violation] = atomic_exchange(&noted[violation], false);
}

void ch3rma_violations_warn(const int64_t met[CH3RMA_VIOLATIONS])
{
    char list[CH3RMA_VIOLATIONS * 80] = "";
    size_t used = 0;
    for (int violation = 0; violation < CH3RMA_VIOLATIONS; violation++)
        if (met[violation])
            used +=
                (size_t)snprintf(list + used, sizeof list - used, "%s; ", DESCRIPTIONS[violation]);
    if (used != 0)
        ch3rma_say("tolerated %sCH3RMA_CHECKS=strict gives an error at the first such call", list);
}
