/* Times rank 0's own loops over a created window that rank 1 has read from. With
 * CH3RMA_SHARE_PAGES=yes its pages must be shared by then. harness.h has the usage. */
#include "harness.h"

#include <stdint.h>

enum { STEPS = 1 << 12, SMALL = 1 << 20, LARGE = 1 << 26, MOST_READS = 1000 };

static uint64_t *words;
static size_t count, next;
static uint64_t added;

static double stream(long n)
{
    const double start = now();
    for (long i = 0; rank == 0 && i < n; i++, next = (next + STEPS) % count)
        for (uint64_t *word = words + next, *end = word + STEPS; word < end; word++)
            ++*word;
    added += (uint64_t)n * STEPS;
    return now() - start;
}

static double scatter(long n)
{
    static uint64_t state;
    const double start = now();
    for (long i = 0; rank == 0 && i < n * STEPS; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        words[(state >> 32) & (count - 1)]++;
    }
    added += (uint64_t)n * STEPS;
    return now() - start;
}

static int has_shared_pages(void)
{
    char line[FILENAME_MAX];
    int found = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    while (file != NULL && fgets(line, sizeof line, file) != NULL)
        found |= strstr(line, "ch3rma-pages") != NULL;
    expect(file != NULL && fclose(file) == 0, "a list of mappings");
    return found;
}

static void read_until_shared(MPI_Win window)
{
    const char *setting = getenv("CH3RMA_SHARE_PAGES");
    const bool must_share = setting != NULL && strcmp(setting, "yes") == 0;
    int shared = 0;
    for (int k = 0; k < MOST_READS && !shared; k++) {
        uint64_t word = 0;
        MPI_Win_fence(0, window);
        if (rank == 1)
            MPI_Get(&word, 1, MPI_UINT64_T, 0, 0, 1, MPI_UINT64_T, window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        shared = !must_share || has_shared_pages();
        MPI_Bcast(&shared, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    expect(shared, "a node that can share pages");
}

static void time_case(const char *name, sampler *sample, size_t bytes)
{
    MPI_Win window;
    if (!wanted("create", name))
        return;
    words = memset(open_window(CREATE, (MPI_Aint)bytes, &window), 0, bytes);
    count = bytes / sizeof *words;
    next = added = 0;
    read_until_shared(window);
    const double ns = measure(sample, sample_ns);
    for (size_t k = 0; k < count; k++)
        added -= words[k];
    expect(rank != 0 || added == 0, "all that was added");
    close_window(CREATE, words, &window);
    report(ns);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    time_case("stream_1m", stream, SMALL);
    time_case("scatter_1m", scatter, SMALL);
    time_case("stream_64m", stream, LARGE);
    time_case("scatter_64m", scatter, LARGE);
    return MPI_Finalize();
}
