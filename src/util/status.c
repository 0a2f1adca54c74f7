#include "util/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 1024 };

static _Thread_local char explanation[CH3RMA_MESSAGE_BYTES];

void ch3rma_explain(const char *format, ...)
{
    char text[sizeof explanation];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(text, sizeof text, format, arguments) < 0)
        text[0] = '\0';
    va_end(arguments);
    memcpy(explanation, text, strlen(text) + 1);
}

const char *ch3rma_explanation(void)
{
    return explanation;
}

void ch3rma_fault_record(struct ch3rma_fault *fault, ch3rma_status status)
{
    if (status == CH3RMA_OK || fault->status != CH3RMA_OK)
        return;
    fault->status = status;
    memcpy(fault->message, explanation, sizeof explanation);
}

ch3rma_status ch3rma_fault_status(const struct ch3rma_fault *fault)
{
    if (fault->status != CH3RMA_OK)
        memcpy(explanation, fault->message, sizeof explanation);
    return fault->status;
}

void ch3rma_say(const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        (void)fprintf(stderr, "ch3rma: %s\n", text);
}
