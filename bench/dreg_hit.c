/* The cost of a hit in the registration cache, from 100 to 100,000 entries, over a registrar that
 * does nothing. Instructions are counted by single-stepping, so load does not change them. */
#include "config/settings.h"
#include "dreg/dreg.h"
#include "dreg/span.h"
#include "unit/seeded.h"
#include "util/clock.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FEWEST = 100, MOST = 100000, STEPPED_HITS = 100, TIMED_HITS = 20000, REPEATS = 9 };

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    (void)fprintf(stderr, "dreg_hit: cannot %s\n", what);
    exit(EXIT_FAILURE);
}

static int pin_nothing(void *start, size_t bytes, enum ch3rma_access access,
                       struct ch3rma_registration *made)
{
    (void)bytes;
    (void)access;
    *made = (struct ch3rma_registration){.handle = start};
    return 0;
}

static int unpin_nothing(const struct ch3rma_registration *registration)
{
    (void)registration;
    return 0;
}

static void use_page(const char *arena, int64_t page)
{
    const size_t bytes = ch3rma_page_bytes();
    ch3rma_dreg_release(
        ch3rma_dreg_acquire(arena + (size_t)page * bytes, bytes, CH3RMA_ACCESS_SOURCE));
}

static void use_random_pages(const char *arena, int entries, int uses)
{
    static struct seeded random;
    for (int i = 0; i < uses; i++)
        use_page(arena, seeded_between(&random, 0, entries - 1));
}

static char *fill_cache(int entries)
{
    static const struct ch3rma_registrar registrar = {.pin = pin_nothing, .unpin = unpin_nothing};
    const size_t bytes = (size_t)entries * ch3rma_page_bytes();
    char *arena = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ch3rma_settings.pin_limit = 2 * bytes;
    require(arena != MAP_FAILED && ch3rma_dreg_open(&registrar) == CH3RMA_OK, "open the cache");
    for (int page = 0; page < entries; page++)
        use_page(arena, page);
    require(ch3rma_dreg_counts().registrations == (uint64_t)entries,
            "cache: is userfaultfd denied?");
    return arena;
}

static void close_cache(int entries)
{
    require(ch3rma_dreg_counts().misses == (uint64_t)entries, "hit every time");
    ch3rma_dreg_close();
}

static _Noreturn void hit_between_two_stops(int entries)
{
    const char *arena = fill_cache(entries);
    require(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0, "be traced");
    use_random_pages(arena, entries, STEPPED_HITS);
    require(raise(SIGSTOP) == 0, "stop");
    close_cache(entries);
    _exit(EXIT_SUCCESS);
}

static double count_instructions(int entries)
{
    require(fflush(stdout) == 0, "print");
    const pid_t child = fork();
    if (child == 0)
        hit_between_two_stops(entries);
    int status = 0;
    long steps = 0;
    require(child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status), "start");
    do {
        require(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0 &&
                    waitpid(child, &status, 0) == child && WIFSTOPPED(status),
                "single-step");
        steps++;
    } while (WSTOPSIG(status) == SIGTRAP);
    require(ptrace(PTRACE_DETACH, child, NULL, NULL) == 0 && waitpid(child, &status, 0) == child &&
                status == 0,
            "finish");
    return (double)steps / STEPPED_HITS;
}

static double thread_nanoseconds(void)
{
    struct timespec now;
    require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0, "read the clock");
    return (double)now.tv_sec * (double)CH3RMA_SECOND + (double)now.tv_nsec;
}

static double time_hits(int entries)
{
    const char *arena = fill_cache(entries);
    double least = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double began = thread_nanoseconds();
        use_random_pages(arena, entries, TIMED_HITS);
        least = fmin(least, thread_nanoseconds() - began);
    }
    close_cache(entries);
    return least / TIMED_HITS;
}

int main(void)
{
    double first_instructions = 0;
    double first_time = 0;
    puts("entries  instructions  ratio   CPU ns  ratio  ratio of logarithms");
    for (int entries = FEWEST; entries <= MOST; entries *= 10) {
        const double instructions = count_instructions(entries);
        const double time = time_hits(entries);
        if (entries == FEWEST) {
            first_instructions = instructions;
            first_time = time;
        }
        printf("%7d  %12.0f  %5.2f  %7.0f  %5.2f  %19.2f\n", entries, instructions,
               instructions / first_instructions, time, time / first_time,
               log(entries) / log(FEWEST));
    }
    return EXIT_SUCCESS;
}
