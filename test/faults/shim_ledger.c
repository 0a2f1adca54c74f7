/* Which call fails, and what the engine holds. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_SITES = 1024, MOST_HELD = 1 << 16 };

struct site {
    const void *address;
    long calls;
};

struct held {
    enum holding kind;
    uintptr_t id;
    size_t bytes;
    const void *site;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct site sites[MOST_SITES];
static long calls_left, per_site;
static struct held held[MOST_HELD];
static size_t held_count;
static uint64_t held_bytes, peak_bytes;

static uintptr_t library_start;

static long number_of(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text != NULL ? strtol(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) static void read_settings(void)
{
    if (number_of("FAULT_RANK", 0) == number_of("PMI_RANK", 0))
        calls_left = number_of("FAULT_AT", 0);
    per_site = number_of("FAULT_PER_SITE", 1);
    Dl_info library;
    library_start = dladdr(&per_site, &library) ? (uintptr_t)library.dli_fbase : 0;
}

/* As addr2line takes it. */
static uintptr_t offset_of(const void *site)
{
    return (uintptr_t)site - 1 - library_start;
}

static bool site_counts(const void *address)
{
    struct site *site = sites;
    while (site->address != NULL && site->address != address)
        site++;
    site->address = address;
    return site->calls++ < per_site;
}

bool strikes(const char *name, const void *site, int error)
{
    pthread_mutex_lock(&lock);
    bool now = calls_left > 0 && site_counts(site) && --calls_left == 0;
    pthread_mutex_unlock(&lock);
    if (now) {
        char line[128]; /* dprintf would allocate, perhaps while the heap's pages are moving */
        const int length =
            snprintf(line, sizeof line, "injected: %s fails at %#lx\n", name, offset_of(site));
        (void)!write(STDERR_FILENO, line, (size_t)length);
        errno = error;
    }
    return now;
}

static void append(struct held entry)
{
    if (held_count == MOST_HELD) {
        dprintf(STDERR_FILENO, "leak: the engine holds %d things at once\n", MOST_HELD);
        abort();
    }
    held[held_count++] = entry;
    held_bytes += entry.bytes;
    if (held_bytes > peak_bytes)
        peak_bytes = held_bytes;
}

static void remove_at(size_t index)
{
    held_bytes -= held[index].bytes;
    held[index] = held[--held_count];
}

static size_t whole_pages(size_t bytes)
{
    size_t page = (size_t)getpagesize();
    return (bytes + page - 1) / page * page;
}

void hold(enum holding kind, uintptr_t id, size_t bytes, const void *site)
{
    pthread_mutex_lock(&lock);
    append((struct held){kind, id, kind == MAPPING ? whole_pages(bytes) : bytes, site});
    pthread_mutex_unlock(&lock);
}

void let_go(enum holding kind, uintptr_t id)
{
    pthread_mutex_lock(&lock);
    for (size_t i = held_count; i-- > 0;)
        if (held[i].kind == kind && held[i].id == id) {
            remove_at(i);
            break;
        }
    pthread_mutex_unlock(&lock);
}

void let_go_pages(uintptr_t start, size_t bytes)
{
    uintptr_t end = start + whole_pages(bytes);
    pthread_mutex_lock(&lock);
    for (size_t i = held_count; i-- > 0;) {
        struct held old = held[i];
        uintptr_t old_end = old.id + old.bytes;
        if (old.kind != MAPPING || old.id >= end || old_end <= start)
            continue;
        remove_at(i);
        if (old.id < start)
            append((struct held){MAPPING, old.id, start - old.id, old.site});
        if (old_end > end)
            append((struct held){MAPPING, end, old_end - end, old.site});
    }
    pthread_mutex_unlock(&lock);
}

int faulty_leaks(void)
{
    static const char *const names[HOLDINGS] = {"heap block", "mapping", "descriptor", "stream",
                                                "thread"};
    for (size_t i = 0; i < held_count; i++)
        dprintf(STDERR_FILENO, "leak: %s of %zu bytes, made at %#lx\n", names[held[i].kind],
                held[i].bytes, offset_of(held[i].site));
    return (int)held_count;
}

uint64_t faulty_peak_bytes(void)
{
    pthread_mutex_lock(&lock);
    uint64_t bytes = peak_bytes;
    pthread_mutex_unlock(&lock);
    return bytes;
}
