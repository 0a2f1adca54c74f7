/* What the pinning programs share. They run with two ranks on two nodes, and take words that say
 * what to expect: "watched" (registrations are cached) and "full" (the long counts). */
#ifndef CH3RMA_TEST_PINNING_H
#define CH3RMA_TEST_PINNING_H

#include "mpi/case.h"
#include "pinning/replacements.h"
#include "pinning/spy.h"

#include <spawn.h>

static bool watched, full;

static inline void begin_pinning(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        watched |= strcmp(argv[i], "watched") == 0;
        full |= strcmp(argv[i], "full") == 0;
    }
    begin(2, MPI_THREAD_FUNNELED);
    spy.live_count = 0; /* MVAPICH2's own, whose release goes round the spy */
}

/* This process's lines in `rdma resource show mr`. */
static inline int registrations_in_the_kernel(void)
{
    char *const command[] = {"rdma", "resource", "show", "mr", NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child = -1;
    MUST(pipe2(ends, O_CLOEXEC) == 0 && posix_spawn_file_actions_init(&actions) == 0);
    MUST(posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) == 0);
    MUST(posix_spawnp(&child, command[0], &actions, NULL, command, environ) == 0);
    MUST(posix_spawn_file_actions_destroy(&actions) == 0 && close(ends[1]) == 0);

    char mine[32];
    char line[512];
    int count = 0;
    FILE *listing = fdopen(ends[0], "r");
    MUST(listing && snprintf(mine, sizeof mine, " pid %d ", (int)getpid()) > 0);
    while (fgets(line, sizeof line, listing))
        count += strstr(line, mine) != NULL;
    MUST(fclose(listing) == 0);
    await_child(child);
    return count;
}

static inline int end_pinning(void)
{
    CHECK(spy.live_count > 0, "no registration was seen");
    const int status = end();
    stage = "after MPI_Finalize";
    CHECK(spy.live_count == 0, "%d registrations were not released", spy.live_count);
    return status || errors;
}

static inline uint64_t pattern_word(int pattern, size_t index)
{
    return (uint64_t)pattern << 40 | index;
}

/* Sizes are multiples of 8. */
static inline void fill(void *start, size_t bytes, int pattern)
{
    uint64_t *words = start;
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        words[i] = pattern_word(pattern, i);
}

static inline bool holds(const void *start, size_t bytes, int pattern)
{
    const uint64_t *words = start;
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        if (words[i] != pattern_word(pattern, i))
            return false;
    return true;
}

static inline int new_pattern(void)
{
    static int last;
    return ++last;
}

/* Each is a whole epoch on the other rank. */
static inline void put_at(const struct window *window, size_t offset, const void *from,
                          size_t bytes)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - me, 0, window->win);
    MPI_Put(from, (int)bytes, MPI_BYTE, 1 - me, at(window, 1 - me, offset), (int)bytes, MPI_BYTE,
            window->win);
    MPI_Win_unlock(1 - me, window->win);
}

static inline void get_at(const struct window *window, size_t offset, void *to, size_t bytes)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - me, 0, window->win);
    MPI_Get(to, (int)bytes, MPI_BYTE, 1 - me, at(window, 1 - me, offset), (int)bytes, MPI_BYTE,
            window->win);
    MPI_Win_unlock(1 - me, window->win);
}

/* A buffer whose pages never change, so that its registration is right with or without a watcher.
 * Every call returns the same one. */
enum { WITNESS_BYTES = 10 << 20 };

static inline char *witness(void)
{
    static char *start;
    return start ? start : (start = map_anonymous(NULL, WITNESS_BYTES, 0));
}

static inline void check_put(const struct window *window, char *from, size_t bytes)
{
    const int pattern = new_pattern();
    fill(from, bytes, pattern);
    put_at(window, 0, from, bytes);
    get_at(window, 0, witness(), bytes);
    CHECK(holds(witness(), bytes, pattern), "a put of %zu bytes sent other data", bytes);
}

static inline void check_get(const struct window *window, char *to, size_t bytes)
{
    const int pattern = new_pattern();
    fill(witness(), bytes, pattern);
    put_at(window, 0, witness(), bytes);
    get_at(window, 0, to, bytes);
    CHECK(holds(to, bytes, pattern), "a get of %zu bytes did not arrive", bytes);
}

/* Collective: each rank writes the start of the other's window, which the owner then reads. */
static inline void check_window(const struct window *window, size_t bytes, int pattern)
{
    fill(witness(), bytes, pattern);
    put_at(window, 0, witness(), bytes);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window->win);
    CHECK(holds(window->memory, bytes, pattern), "a put of %zu bytes missed the window", bytes);
    MPI_Win_unlock(me, window->win);
    MPI_Barrier(WORLD);
}

#endif
