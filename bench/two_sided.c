/* What a program pays for the engine outside RMA: MPI_Init, and the round trip of a message with no
 * window, beside an idle one of each flavour, and beside one that has been used. harness.h has the
 * usage. */
#include "harness.h"

enum { LONG_BYTES = 1 << 16, WINDOW_BYTES = 4096 };

static unsigned char message[LONG_BYTES];
static int bytes;

static double sample(long n)
{
    const double start = now();
    for (long i = 0; i < n; i++) {
        if (rank == 0) {
            message[0] = (unsigned char)i;
            MPI_Send(message, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Recv(message, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect(message[0] == (unsigned char)(i + 1 - rank), "the other rank's number");
        if (rank == 1) {
            message[0]++;
            MPI_Send(message, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
    return now() - start;
}

static void ping_pong(const char *group)
{
    bytes = 8;
    if (wanted(group, "ping_pong8"))
        report(measure(sample, sample_ns));
    bytes = LONG_BYTES;
    if (wanted(group, "ping_pong64k"))
        report(measure(sample, sample_ns));
}

/* Starts whatever serves the window at its target, which must then go quiet again. */
static void use_once(MPI_Win window)
{
    const long given = 7;
    long earlier = 0;
    long found = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, window);
    MPI_Fetch_and_op(&given, &earlier, MPI_LONG, 1 - rank, 0, MPI_REPLACE, window);
    MPI_Fetch_and_op(NULL, &found, MPI_LONG, 1 - rank, 0, MPI_NO_OP, window);
    MPI_Win_unlock(1 - rank, window);
    expect(found == given, "the value just given");
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    double start = now();
    MPI_Init(&argc, &argv);
    const double init = now() - start;
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    if (wanted("no_window", "init"))
        report(init);
    ping_pong("no_window");
    for (enum flavour flavour = ALLOCATE; flavour <= DYNAMIC; flavour++) {
        MPI_Win window;
        MPI_Barrier(MPI_COMM_WORLD);
        start = now();
        void *base = open_window(flavour, WINDOW_BYTES, &window);
        const double opening = now() - start;
        /* The engine starts with the first window. */
        if (flavour == ALLOCATE && wanted(flavour_name(flavour), "init_and_window"))
            report(init + opening);
        ping_pong(flavour_name(flavour));
        if (flavour == CREATE) {
            use_once(window);
            ping_pong("create_used");
        }
        close_window(flavour, base, &window);
    }
    return MPI_Finalize();
}
