#include "counts.h"

#include "settings.h"
#include "strict_nic.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

static const char *const names[COUNT_KINDS] = {
    [COUNT_REQUESTS] = "requests",
    [COUNT_WRITES] = "writes",
    [COUNT_READS] = "reads",
    [COUNT_SENDS] = "sends",
    [COUNT_ATOMICS] = "atomics",
    [COUNT_DATAGRAMS] = "datagrams",
    [COUNT_INLINE] = "inline",
    [COUNT_SIGNALLED] = "signalled",
    [COUNT_FENCED] = "fenced",
    [COUNT_BYTES] = "bytes",
    [COUNT_BYTES_ON_STRICT0] = "bytes_on_strict0",
    [COUNT_BYTES_ON_STRICT1] = "bytes_on_strict1",
    [COUNT_BYTES_ON_STRICT2] = "bytes_on_strict2",
    [COUNT_BYTES_ON_STRICT3] = "bytes_on_strict3",
    [COUNT_DOORBELLS] = "doorbells",
    [COUNT_RECEIVES_COMPLETED] = "receives_completed",
    [COUNT_COMPLETION_EVENTS] = "completion_events",
    [COUNT_REGISTRATIONS] = "registrations",
    [COUNT_RC_QUEUE_PAIRS] = "rc_queue_pairs",
    [COUNT_UD_QUEUE_PAIRS] = "ud_queue_pairs",
    [COUNT_LIVE_QUEUE_PAIRS] = "live_queue_pairs",
    [COUNT_PEAK_QUEUE_PAIRS] = "peak_queue_pairs",
    [COUNT_LIVE_REGISTRATIONS] = "live_registrations",
    [COUNT_LIVE_REMOTE_KEYS] = "live_remote_keys",
    [COUNT_LIVE_OBJECTS] = "live_objects",
    [COUNT_PINNED_BYTES] = "pinned_bytes",
    [COUNT_OVERTAKEN_READS] = "overtaken_reads",
    [COUNT_EARLY_COMPLETIONS] = "early_completions",
    [COUNT_OVERTAKEN_WRITES] = "overtaken_writes",
    [COUNT_SCRAMBLED] = "scrambled",
    [COUNT_LOST_DATAGRAMS] = "lost_datagrams",
    [COUNT_RECEIVER_NOT_READY] = "receiver_not_ready",
    [COUNT_BACKSTOP_WAKES] = "backstop_wakes",
    [COUNT_COMPLETION_VECTOR] = "completion_vector",
};

static _Atomic uint64_t counts[COUNT_KINDS];

void count_add(enum count which, int64_t amount)
{
    atomic_fetch_add_explicit(&counts[which], (uint64_t)amount, memory_order_relaxed);
}

uint64_t count_of(enum count which)
{
    return atomic_load_explicit(&counts[which], memory_order_relaxed);
}

void counts_reset(void)
{
    for (int i = 0; i < COUNT_KINDS; i++)
        atomic_store(&counts[i], 0);
}

uint64_t strict_nic_count(const char *name)
{
    for (int i = 0; i < COUNT_KINDS; i++)
        if (strcmp(name, names[i]) == 0)
            return count_of((enum count)i);
    give_up("no count is named '%s'", name);
}

static void say_list(const char *format, va_list arguments)
{
    char text[LINE_BYTES];
    (void)vsnprintf(text, sizeof text, format, arguments);
    dprintf(STDERR_FILENO, "strict-nic: %s (rank %lu, seed %lu, profile %s)\n", text, settings.rank,
            settings.seed, settings.profile.name != NULL ? settings.profile.name : "unknown");
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    abort();
}

/* One line in one write, so that the ranks of a job can share the file. */
__attribute__((destructor)) static void dump_counts(void)
{
    if (settings.counts_file == NULL)
        return;
    char line[COUNT_KINDS * 48];
    size_t used = (size_t)snprintf(line, sizeof line, "strict-nic: rank=%lu", settings.rank);
    for (int i = 0; i < COUNT_KINDS; i++)
        used += (size_t)snprintf(line + used, sizeof line - used, " %s=%lu", names[i],
                                 count_of((enum count)i));
    int file = strcmp(settings.counts_file, "-") == 0
                   ? dup(STDERR_FILENO)
                   : open(settings.counts_file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0 || dprintf(file, "%s\n", line) < 0)
        say("cannot write the counts to %s", settings.counts_file);
    if (file >= 0)
        close(file);
}
