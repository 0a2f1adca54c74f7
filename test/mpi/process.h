/* What a test learns about its process from /proc, and how it stops a rank. */
#ifndef CH3RMA_TEST_PROCESS_H
#define CH3RMA_TEST_PROCESS_H

#include "case.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { MIB = 1 << 20, LINE_BYTES = 512 };

/* Collective. */
static inline void skip_under_sanitizers(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip("a sanitizer's own memory hides what this test measures");
#endif
}

/* The number after a key of /proc/self/status, such as "VmSize:". */
static inline long status_value(const char *key)
{
    char line[LINE_BYTES];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key)))
            value = strtol(line + strlen(key), NULL, 10);
    if (!file || fclose(file) || value < 0)
        give_up("cannot read /proc/self/status");
    return value;
}

static inline long address_space_mib(void)
{
    return status_value("VmSize:") / 1024;
}

static inline long resident_mib(void)
{
    return status_value("VmRSS:") / 1024;
}

/* Calls visit with each number in a folder of /proc, and adds up what it returns. */
static inline long sum_over(const char *path, long (*visit)(int number))
{
    long sum = 0;
    DIR *folder = opendir(path);
    if (!folder)
        give_up("cannot read /proc");
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            sum += visit((int)strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return sum;
}

static inline long count_one(int number)
{
    (void)number;
    return 1;
}

static inline long open_descriptors(void)
{
    return sum_over("/proc/self/fd", count_one) - 1;
}

/* What a process holds. Mappings count if they are of a file with no name. */
struct holdings {
    long descriptors, threads, mappings, address_space_mib;
};

static inline struct holdings holdings_now(void)
{
    struct holdings now = {open_descriptors(), status_value("Threads:"), 0, address_space_mib()};
    char line[LINE_BYTES];
    FILE *file = fopen("/proc/self/maps", "r");
    while (file && fgets(line, sizeof line, file))
        now.mappings += strstr(line, "(deleted)") != NULL;
    if (!file || fclose(file))
        give_up("cannot read /proc/self/maps");
    return now;
}

static inline void check_nothing_more_is_held(const struct holdings *before)
{
    enum { HEAP_GROWTH_MIB = 4 };
    const struct holdings now = holdings_now();
    CHECK(now.descriptors <= before->descriptors, "%ld descriptors have become %ld",
          before->descriptors, now.descriptors);
    CHECK(now.threads <= before->threads, "%ld threads have become %ld", before->threads,
          now.threads);
    CHECK(now.mappings <= before->mappings, "%ld shared mappings have become %ld", before->mappings,
          now.mappings);
    CHECK(now.address_space_mib <= before->address_space_mib + HEAP_GROWTH_MIB,
          "%ld MiB of address space have become %ld", before->address_space_mib,
          now.address_space_mib);
}

static inline bool fell_back(MPI_Win win)
{
    char found[TRANSPORT_BYTES];
    read_hint(win, "ch3rma_transport", found, sizeof found);
    return !strcmp(found, "none");
}

/* Collective: an allocated window of the engine's or the host's, which must carry a put. Returns
 * whether it was the host's. */
static inline bool use_any_window(MPI_Aint bytes)
{
    long *memory;
    const long mine = me + 1;
    MPI_Win win;
    MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, WORLD, &memory, &win);
    const bool hosts = fell_back(win);
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_LONG, (me + 1) % ranks, 0, 1, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(*memory == (me + ranks - 1) % ranks + 1, "the put left %ld", *memory);
    MPI_Win_free(&win);
    return hosts;
}

/* Collective. */
static inline void skip_without_cma(int target)
{
    MPI_Aint place[] = {getpid(), (MPI_Aint)&me};
    int word = 0;
    MPI_Bcast(place, LENGTH(place), MPI_AINT, target, WORLD);
    const struct iovec here = {&word, sizeof word};
    const struct iovec there = {(void *)place[1], sizeof word};
    int allowed = process_vm_readv((pid_t)place[0], &here, 1, &there, 1, 0) > 0;
    MPI_Allreduce(MPI_IN_PLACE, &allowed, 1, MPI_INT, MPI_LAND, WORLD);
    if (!allowed)
        skip("this system denies cross-memory attach");
}

static inline bool is_stopped(pid_t process)
{
    char text[LINE_BYTES];
    (void)snprintf(text, sizeof text, "/proc/%d/stat", (int)process);
    FILE *file = fopen(text, "r");
    if (!file || !fgets(text, sizeof text, file) || fclose(file))
        give_up("cannot read the state of another rank");
    return strstr(text, ") T ") != NULL;
}

/* Collective, on one machine. The rank stops outside MPI, as under a debugger, and returns from
 * here once another has called resume. The others return when it has stopped. */
static inline pid_t stop_rank(int rank)
{
    enum { THREADS_FALL_ASLEEP_MICROSECONDS = 30000, POLL_MICROSECONDS = 1000 };
    int process = getpid();
    MPI_Comm others;
    MPI_Comm_split(WORLD, me == rank, me, &others);
    MPI_Bcast(&process, 1, MPI_INT, rank, WORLD);
    MPI_Barrier(WORLD);
    if (me == rank) {
        usleep(THREADS_FALL_ASLEEP_MICROSECONDS);
        (void)raise(SIGSTOP);
    }
    while (me != rank && !is_stopped(process))
        usleep(POLL_MICROSECONDS);
    MPI_Barrier(others);
    MPI_Comm_free(&others);
    return process;
}

static inline void resume(pid_t process)
{
    if (kill(process, SIGCONT))
        give_up("cannot resume a rank");
}

#endif
