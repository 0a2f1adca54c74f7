#include "util/stall.h"

#include "util/clock.h"
#include "config/settings.h"
#include "util/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool ch3rma_stall_is_due_at(struct ch3rma_stall *stall, uint64_t now)
{
    if (ch3rma_settings.stall_after == 0 || stall->told)
        return false;
    if (stall->began == 0)
        stall->began = now;
    stall->told = now - stall->began >= ch3rma_settings.stall_after;
    return stall->told;
}

bool ch3rma_stall_is_due(struct ch3rma_stall *stall)
{
    return ch3rma_settings.stall_after != 0 && ch3rma_stall_is_due_at(stall, ch3rma_now());
}

void ch3rma_stall_tell(const struct ch3rma_stall *stall, const char *format, ...)
{
    char awaited[CH3RMA_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(awaited, sizeof awaited, format, arguments);
    va_end(arguments);
    if (length >= 0)
        ch3rma_say("process %d has waited %.1f s for %s", (int)getpid(),
                   (double)(ch3rma_now() - stall->began) / (double)CH3RMA_SECOND, awaited);
}
