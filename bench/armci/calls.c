/* Times the ARMCI calls that Global Arrays makes, from rank 0 to rank 1, and checks their data.
 * Patches are squares of doubles in a larger array. Link it with ARMCI-MPI. */
#include "../harness.h"

#include <armci.h>

enum { SIDE = 256, ROW_BYTES = SIDE * sizeof(double), ARRAY_BYTES = SIDE * ROW_BYTES };

static void *arrays[2];
static double *local;
static int patch_side;
static void (*step)(void);
static long steps;

static void move_patch(int (*move)(void *, int *, void *, int *, int *, int, int), void *from,
                       void *to)
{
    int stride = ROW_BYTES;
    int counts[2] = {patch_side * (int)sizeof(double), patch_side};
    move(from, &stride, to, &stride, counts, 1, 1);
}

static void put(void)
{
    move_patch(ARMCI_PutS, local, arrays[1]);
    ARMCI_Fence(1);
}

static void get(void)
{
    move_patch(ARMCI_GetS, arrays[1], local);
}

static void accumulate(void)
{
    double scale = 1;
    int stride = ROW_BYTES;
    int counts[2] = {patch_side * (int)sizeof(double), patch_side};
    ARMCI_AccS(ARMCI_ACC_DBL, &scale, local, &stride, arrays[1], &stride, counts, 1, 1);
    ARMCI_Fence(1);
}

static void draw_ticket(void)
{
    long ticket = -1;
    ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, arrays[1], 1, 1);
    expect(ticket == steps, "tickets in order");
}

static double sample(long n)
{
    const double start = now();
    for (long i = 0; i < n; i++, steps++)
        if (rank == 0)
            step();
    return now() - start;
}

static void time_case(const char *name, void (*chosen)(void), int side)
{
    char title[NAME_BYTES / 2];
    (void)snprintf(title, sizeof title, side == 0 ? "%s" : "%s_%dx%d", name, side, side);
    if (!wanted("armci", title))
        return;
    double *source = chosen == get ? arrays[rank] : local;
    double *destination = chosen == get ? local : arrays[rank];
    for (int k = 0; k < SIDE * SIDE; k++) {
        source[k] = 1;
        destination[k] = 0;
    }
    step = chosen;
    patch_side = side;
    steps = 0;
    ARMCI_Barrier();
    const double ns = measure(sample, sample_ns);
    ARMCI_Barrier();
    if (side != 0 && rank == (chosen == get ? 0 : 1))
        expect(destination[(side - 1) * (SIDE + 1)] == (chosen == accumulate ? (double)steps : 1),
               "the patch's last element");
    report(ns);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    ARMCI_Init();
    ARMCI_Malloc(arrays, ARRAY_BYTES);
    local = private_memory(ARRAY_BYTES);
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    time_case("ticket", draw_ticket, 0);
    for (int side = 1; side < SIDE; side *= 10) {
        time_case("put", put, side);
        time_case("get", get, side);
        time_case("sum", accumulate, side);
    }
    free(local);
    ARMCI_Free(arrays[rank]);
    ARMCI_Finalize();
    return MPI_Finalize();
}
