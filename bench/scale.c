/* What grows with the number of ranks, on the strict NIC. Prints a name and two figures a line;
 * bench/scale runs it and draws the conclusions. */
#include "nic_counts.h"

#include "ch3/rma/window.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

/* The host has handles for a few windows, and then allocates a thousand at once. */
enum { FENCES = 3, WINDOWS = 4, LARGE_JOB = 100000, LARGE_NODE = 128 };

static int rank, size;

/* The least of a rank's figures is free of the probes that a long wait sends. */
static double least(double one, double other)
{
    return one < other ? one : other;
}

/* Prints the most and the least of the ranks' figures. */
static void report(const char *name, double figure)
{
    double bounds[2] = {figure, -figure};
    MPI_Allreduce(MPI_IN_PLACE, bounds, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s %.0f %.0f\n", name, bounds[0], -bounds[1]);
}

static void put_to_neighbours(MPI_Win window)
{
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + size - 1) % size, 1, 1, MPI_INT, window);
}

static void check_and_clear(int halo[2])
{
    require(halo[0] == (rank + size - 1) % size && halo[1] == (rank + 1) % size,
            "the neighbours' ranks");
    halo[0] = halo[1] = -1;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void exchange_by_pscw(MPI_Win window)
{
    MPI_Group world;
    MPI_Group neighbours;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){(rank + 1) % size, (rank + size - 1) % size}, &neighbours);
    MPI_Win_post(neighbours, 0, window);
    MPI_Win_start(neighbours, 0, window);
    put_to_neighbours(window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&neighbours);
    MPI_Group_free(&world);
}

static void count_traffic(MPI_Win window, int halo[2])
{
    const double unconnected = nic_count("rc_queue_pairs");
    MPI_Barrier(MPI_COMM_WORLD); /* before anybody connects */

    const double datagrams = nic_count("datagrams");
    MPI_Win_lock_all(0, window);
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    report("lock_all", nic_count("rc_queue_pairs") - unconnected);
    report("lock_all_datagrams", nic_count("datagrams") - datagrams);

    exchange_by_pscw(window);
    check_and_clear(halo);
    report("pscw_ring", nic_count("rc_queue_pairs") - unconnected);

    MPI_Win_fence(0, window);
    put_to_neighbours(window);
    MPI_Win_fence(0, window);
    check_and_clear(halo);
    report("fence_ring", nic_count("rc_queue_pairs") - unconnected);
    report("pinned_kib", nic_count("pinned_bytes") / 1024);

    double messages = size;
    for (int i = 0; i < FENCES; i++) {
        const double before = nic_count("requests");
        MPI_Win_fence(0, window);
        messages = least(messages, nic_count("requests") - before);
    }
    report("fence_messages", messages);
}

/* This process's share of the resident pages of what the engine maps itself: its shared memory, and
 * private memory without a reservation. */
static double mapped_bytes(void)
{
    char line[512];
    double bytes = 0;
    double resident = 0;
    bool is_shared = false;
    bool is_anonymous = false;
    FILE *listing = fopen("/proc/self/smaps", "r");
    require(listing != NULL, "a readable /proc/self/smaps");
    while (fgets(line, sizeof line, listing) != NULL) {
        if (line[strspn(line, "0123456789abcdef")] == '-') {
            is_shared = strstr(line, "/memfd:ch3rma ") != NULL;
            is_anonymous = strpbrk(line, "/[") == NULL;
        } else if (strncmp(line, "Pss:", 4) == 0) {
            resident = 1024 * strtod(line + 4, NULL);
        } else if (strncmp(line, "VmFlags:", 8) == 0) {
            bytes += is_shared || (is_anonymous && strstr(line, " nr") != NULL) ? resident : 0;
        }
    }
    require(fclose(listing) == 0 && bytes > 0, "the engine's shared memory");
    return bytes;
}

/* For the mean node. */
static double node_bytes(int node_ranks)
{
    MPI_Barrier(MPI_COMM_WORLD);
    const struct mallinfo2 heap = mallinfo2();
    double bytes = (double)(heap.uordblks + heap.hblkhd) + mapped_bytes();
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return bytes / size * node_ranks;
}

static void synchronise(MPI_Win window)
{
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    MPI_Win_unlock_all(window);
}

static void count_memory(int node_ranks)
{
    static int word;
    MPI_Win windows[WINDOWS];
    (void)node_bytes(node_ranks); /* the host keeps what its first collectives allocate */
    const double before = node_bytes(node_ranks);
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[i]);
        synchronise(windows[i]);
    }
    report("node_window_bytes", (node_bytes(node_ranks) - before) / WINDOWS);
    for (int i = 0; i < WINDOWS; i++)
        MPI_Win_free(&windows[i]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(argc == 2 && size > 2, "three ranks or more, and the number of them on each node");
    const int node_ranks = (int)strtol(argv[1], NULL, 10);
    int halo[2] = {-1, -1};
    MPI_Win first; /* it also starts the engine, which later windows do not pay for */
    MPI_Win_create(halo, sizeof halo, sizeof *halo, MPI_INFO_NULL, MPI_COMM_WORLD, &first);
    if (node_ranks == 1)
        count_traffic(first, halo);
    synchronise(first);
    count_memory(node_ranks);
    report("control_growth", (double)(ch3rma_control_bytes(LARGE_JOB, LARGE_NODE) -
                                      ch3rma_control_bytes(size, node_ranks)));
    report("row_bytes", sizeof(struct ch3rma_table_row));
    MPI_Win_free(&first);
    MPI_Finalize();
    return 0;
}
