#include "share/discards.h"

#include "util/bytes.h"
#include "util/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LINE_BYTES = 256, LISTING_BYTES = 2048 };

/* A thread posts its event just before it falls asleep, and only then does /proc show its call. */
static const uint64_t PATIENCE = CH3RMA_SECOND / 10;
static const uint64_t DOZE = 10 * CH3RMA_MICROSECOND;

static bool read_line(int threads, const char *thread, const char *file, char line[LINE_BYTES])
{
    if (snprintf(line, LINE_BYTES, "%s/%s", thread, file) >= LINE_BYTES)
        return false;
    const int descriptor = openat(threads, line, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const ssize_t length = read(descriptor, line, LINE_BYTES - 1);
    (void)close(descriptor);
    line[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Returns whether the thread waits for an event to be read. */
static bool note_thread(int threads, const char *thread, struct ch3rma_discards *discards)
{
    char line[LINE_BYTES];
    char *field = line;
    if (!read_line(threads, thread, "wchan", line) || strstr(line, "userfaultfd_") == NULL)
        return false;
    /* The call's number, and then its arguments. */
    if (discards->count < CH3RMA_MOST_DISCARDS && read_line(threads, thread, "syscall", line) &&
        strtol(field, &field, 10) == SYS_madvise) {
        const uintptr_t start = strtoull(field, &field, 16);
        discards->pages[discards->count++] =
            ch3rma_span_of_pages(ch3rma_pointer(start), strtoull(field, NULL, 16));
    }
    return true;
}

/* opendir would allocate. */
static bool note_threads(struct ch3rma_discards *discards)
{
    const int threads = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (threads < 0)
        return false;
    _Alignas(struct dirent64) char listing[LISTING_BYTES];
    bool some_wait = false;
    for (long bytes; (bytes = syscall(SYS_getdents64, threads, listing, sizeof listing)) > 0;)
        for (long at = 0; at < bytes;) {
            const struct dirent64 *entry = (const void *)(listing + at);
            some_wait |= entry->d_name[0] != '.' && note_thread(threads, entry->d_name, discards);
            at += entry->d_reclen;
        }
    (void)close(threads);
    return some_wait;
}

void ch3rma_discards_find(struct ch3rma_discards *discards)
{
    const struct timespec doze = ch3rma_timespec(DOZE);
    const uint64_t deadline = ch3rma_now() + PATIENCE;
    discards->count = 0;
    while (!note_threads(discards) && ch3rma_now() < deadline)
        (void)nanosleep(&doze, NULL); /* a short sleep only looks again sooner */
}

bool ch3rma_discards_include(const struct ch3rma_discards *discards, struct ch3rma_span pages)
{
    for (size_t k = 0; k < discards->count; k++)
        if (discards->pages[k].start <= pages.start && pages.end <= discards->pages[k].end)
            return true;
    return false;
}
