/* What grows with the number of ranks, on the strict NIC. Prints a name and two figures a line;
 * bench/scale runs it and draws the conclusions. */
#include "nic_counts.h"

#include "ch3/rma/window.h"

#include <dirent.h>
#include <malloc.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The host has handles for a few windows, and then allocates a thousand at once. */
enum { FENCES = 3, WINDOWS = 4 };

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

/* The resident bytes of the engine's shared memory, all of the node's. */
static double shared_bytes(void)
{
    static const char name[] = "/memfd:ch3rma";
    double bytes = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    require(descriptors != NULL, "a readable /proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        char target[sizeof name] = "";
        struct stat status;
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strcmp(target, name) == 0 &&
            fstatat(dirfd(descriptors), entry->d_name, &status, 0) == 0)
            bytes += 512.0 * (double)status.st_blocks;
    }
    closedir(descriptors);
    require(bytes > 0, "the engine's shared memory");
    return bytes;
}

/* The heaps of its ranks and its shared memory, for the mean node. */
static double node_bytes(int node_ranks)
{
    MPI_Barrier(MPI_COMM_WORLD);
    const struct mallinfo2 heap = mallinfo2();
    double bytes = (double)(heap.uordblks + heap.hblkhd) * node_ranks + shared_bytes();
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return bytes / size;
}

static void count_memory(int node_ranks)
{
    static int word;
    MPI_Win windows[WINDOWS];
    const double before = node_bytes(node_ranks);
    for (int i = 0; i < WINDOWS; i++)
        MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[i]);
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
    count_memory(node_ranks);
    report("flag_bytes", (double)(ch3rma_control_bytes(size) - ch3rma_control_bytes(size - 1)));
    report("row_bytes", sizeof(struct ch3rma_window_row));
    MPI_Win_free(&first);
    MPI_Finalize();
    return 0;
}
