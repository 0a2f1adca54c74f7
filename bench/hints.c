/* Each of the standard's window hints on the step that it could speed up, with it and without. */
#include "harness.h"

enum { LARGE = 1 << 20 };

static MPI_Info info;
static MPI_Win window;
static long *own;

static double allocate_and_free(long n, MPI_Aint bytes)
{
    const double start = now();
    for (long i = 0; i < n; i++) {
        void *base = NULL;
        MPI_Win made;
        MPI_Win_allocate(bytes, 1, info, MPI_COMM_WORLD, &base, &made);
        MPI_Win_free(&made);
    }
    return now() - start;
}

static double large_windows(long n)
{
    return allocate_and_free(n, LARGE);
}

static double small_windows(long n)
{
    return allocate_and_free(n, sizeof(long));
}

static double fetch_and_add(long n)
{
    const long one = 1;
    long earlier = 0;
    const double start = now();
    for (long i = 0; i < n && rank == 0; i++) {
        MPI_Fetch_and_op(&one, &earlier, MPI_LONG, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
    }
    return now() - start;
}

/* Contiguous parts of one word share a cache line. */
static double update_own_word(long n)
{
    const double start = now();
    for (long i = 0; i < n; i++) {
        ++*own;
        MPI_Win_sync(window);
    }
    return now() - start;
}

static const struct {
    const char *key, *value;
    sampler *sample;
} CASES[] = {
    {"accumulate_ops", "same_op", fetch_and_add},
    {"accumulate_ordering", "none", fetch_and_add},
    {"alloc_shared_noncontig", "true", update_own_word},
    {"no_locks", "true", small_windows},
    {"same_disp_unit", "true", large_windows},
    {"same_size", "true", large_windows},
};

static void run(size_t index, bool hinted)
{
    const bool needs_window =
        CASES[index].sample == fetch_and_add || CASES[index].sample == update_own_word;
    MPI_Info_create(&info);
    if (hinted)
        MPI_Info_set(info, CASES[index].key, CASES[index].value);
    if (needs_window) {
        MPI_Win_allocate_shared(sizeof *own, 1, info, MPI_COMM_WORLD, &own, &window);
        *own = 0;
        MPI_Win_lock_all(0, window);
    }
    const double time = measure(CASES[index].sample, sample_ns);
    if (needs_window) {
        MPI_Win_unlock_all(window);
        expect(rank != 1 || *own > 0, "a word that has been updated");
        MPI_Win_free(&window);
    }
    MPI_Info_free(&info);
    report(time);
}

int main(int argc, char **argv)
{
    initialize_mpi(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks > 1 || harness.listing, "two ranks");
    for (int hinted = 0; hinted < 2; hinted++)
        for (size_t k = 0; k < sizeof CASES / sizeof *CASES; k++)
            if (wanted(hinted ? "hinted" : "plain", CASES[k].key))
                run(k, hinted);
    MPI_Finalize();
    return 0;
}
