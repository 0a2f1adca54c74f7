#include "share/discards.h"

#include "util/bytes.h"
#include "util/clock.h"
#include "util/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATH_BYTES = 64, LISTING_BYTES = 2048 };

/* A waiter that was woken in vain is asleep again after far less CPU time. */
static const uint64_t BUSY_TIME = 500 * CH3RMA_MICROSECOND;
static const uint64_t PATIENCE = CH3RMA_SECOND;
static const uint64_t DOZE = 10 * CH3RMA_MICROSECOND;

static bool read_line(const char *thread, const char *file, char line[CH3RMA_PROC_TEXT_BYTES])
{
    char path[PATH_BYTES];
    return snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, file) < PATH_BYTES &&
           ch3rma_read_text(path, line);
}

/* The kernel's clock for a thread's id, which libc gives only for a pthread_t. */
static bool read_cpu_time(const char *thread, uint64_t *nanoseconds)
{
    const clockid_t clock = (clockid_t)(~(uint32_t)strtoul(thread, NULL, 10) << 3 | 6);
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        return false;
    *nanoseconds = ch3rma_nanoseconds(time);
    return true;
}

/* The number of a sleeping thread's system call, and then its arguments. A runnable thread gets
 * until the deadline to fall asleep, or to show that it is busy. */
static bool read_call(const char *thread, uint64_t deadline, char line[CH3RMA_PROC_TEXT_BYTES])
{
    const struct timespec doze = ch3rma_timespec(DOZE);
    uint64_t first = UINT64_MAX;
    for (uint64_t used = 0; read_line(thread, "syscall", line);) {
        if (strncmp(line, "running", strlen("running")) != 0)
            return true;
        if (ch3rma_now() >= deadline || !read_cpu_time(thread, &used))
            break;
        first = ch3rma_min(first, used);
        if (used - first >= BUSY_TIME)
            break;
        (void)nanosleep(&doze, NULL); /* a short sleep only looks again sooner */
    }
    return false;
}

static void note_thread(const char *thread, uint64_t deadline, struct ch3rma_discards *discards)
{
    char line[CH3RMA_PROC_TEXT_BYTES];
    char *field = line;
    if (!read_call(thread, deadline, line) || strtol(field, &field, 10) != SYS_madvise)
        return;
    const uintptr_t start = strtoull(field, &field, 16);
    const uint64_t bytes = strtoull(field, NULL, 16);
    if (discards->count < CH3RMA_MOST_DISCARDS && read_line(thread, "wchan", line) &&
        strstr(line, "userfaultfd_") != NULL)
        discards->pages[discards->count++] = ch3rma_span_of_pages(ch3rma_pointer(start), bytes);
}

/* opendir would allocate. */
void ch3rma_discards_find(bool waiters_were_woken, struct ch3rma_discards *discards)
{
    const uint64_t deadline = waiters_were_woken ? ch3rma_now() + PATIENCE : 0;
    discards->count = 0;
    const int threads = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (threads < 0)
        return;
    _Alignas(struct dirent64) char listing[LISTING_BYTES];
    for (long bytes; (bytes = syscall(SYS_getdents64, threads, listing, sizeof listing)) > 0;)
        for (long at = 0; at < bytes;) {
            const struct dirent64 *entry = (const void *)(listing + at);
            if (entry->d_name[0] != '.')
                note_thread(entry->d_name, deadline, discards);
            at += entry->d_reclen;
        }
    (void)close(threads);
}

bool ch3rma_discards_include(const struct ch3rma_discards *discards, struct ch3rma_span pages)
{
    for (size_t k = 0; k < discards->count; k++)
        if (ch3rma_span_covers(discards->pages[k], pages))
            return true;
    return false;
}
