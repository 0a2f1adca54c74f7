/* Times memory from malloc and from MPI_Alloc_mem, on one rank. harness.h has the usage.
 *
 *   cycle_SIZE          allocate, touch each page and free
 *   batch_SIZE          the same for each of 64 blocks that are live together
 *   first_touch[_huge]  the same for one large block, which may be advised to use huge pages
 *   random[_huge]       one dependent load from anywhere in such a block */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "harness.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE = 256 << 20, BATCH = 64 };

static bool through_mpi, huge;
static size_t bytes, page;
static uint64_t *table;

static void *take(void)
{
    void *block = NULL;
    if (through_mpi)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &block);
    else
        block = malloc(bytes);
    expect(block != NULL, "enough memory");
    /* A kernel without huge pages refuses, for both allocators alike. */
    if (huge)
        (void)madvise((char *)block + -(uintptr_t)block % page, bytes - page, MADV_HUGEPAGE);
    return block;
}

static void give_back(void *block)
{
    if (through_mpi)
        MPI_Free_mem(block);
    else
        free(block);
}

static double cycle(long n)
{
    const double start = now();
    for (long i = 0; i < n; i++) {
        char *block = take();
        for (size_t at = 0; at < bytes; at += page)
            ((volatile char *)block)[at] = 1;
        give_back(block);
    }
    return now() - start;
}

static double batch(long n)
{
    char *blocks[BATCH];
    const double start = now();
    for (long i = 0; i < n; i++) {
        for (int k = 0; k < BATCH; k++)
            *(volatile char *)(blocks[k] = take()) = 1;
        for (int k = 0; k < BATCH; k++)
            give_back(blocks[k]);
    }
    return (now() - start) / BATCH;
}

/* The table holds a generator of full period, so the walk never settles in a cache. */
static uint64_t successor(uint64_t index)
{
    return (index * 6364136223846793005U + 1442695040888963407U) % (LARGE / sizeof *table);
}

static double walk(long n)
{
    static uint64_t index;
    uint64_t previous = index;
    const double start = now();
    for (long i = 0; i < n; i++) {
        previous = index;
        index = table[index];
    }
    const double time = now() - start;
    expect(index == successor(previous), "the table's values");
    return time;
}

static void large_block(const char *group)
{
    bytes = LARGE;
    if (wanted(group, huge ? "first_touch_huge" : "first_touch"))
        report(measure(cycle, 0));
    if (!wanted(group, huge ? "random_huge" : "random"))
        return;
    table = take();
    for (uint64_t i = 0; i < LARGE / sizeof *table; i++)
        table[i] = successor(i);
    const double ns = measure(walk, sample_ns);
    give_back(table);
    report(ns);
}

static void run_group(const char *group)
{
    static const struct {
        const char *name;
        size_t bytes;
    } sizes[] = {{"cycle_16", 16},        {"cycle_256", 256},        {"cycle_4k", 4 << 10},
                 {"cycle_64k", 64 << 10}, {"cycle_256k", 256 << 10}, {"cycle_3m", 3 << 20},
                 {"cycle_24m", 24 << 20}, {"cycle_128m", 128 << 20}, {"cycle_1g", 1 << 30}};
    huge = false;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        bytes = sizes[i].bytes;
        if (wanted(group, sizes[i].name))
            report(measure(cycle, sample_ns));
    }
    bytes = 256;
    if (wanted(group, "batch_256"))
        report(measure(batch, sample_ns / BATCH));
    bytes = 4 << 10;
    if (wanted(group, "batch_4k"))
        report(measure(batch, sample_ns / BATCH));
    large_block(group);
    huge = true;
    large_block(group);
}

int main(int argc, char **argv)
{
    MPI_Win window;
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks == 1, "one rank");
    page = (size_t)sysconf(_SC_PAGESIZE);
    void *base = open_window(ALLOCATE, 1, &window); /* the engine starts with the first window */
    run_group("malloc");
    through_mpi = true;
    run_group("MPI_Alloc_mem");
    close_window(ALLOCATE, base, &window);
    return MPI_Finalize();
}
