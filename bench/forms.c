/* Times the other ordinary forms of the small calls, each beside the plain form that rmabench uses,
 * on allocated memory. Rank 0 is the origin. harness.h has the usage. */
#include "harness.h"

enum epoch { LOCK_ALL, OWN_LOCKS, ACTIVE };

static MPI_Win win;
static long *mine;
static long word; /* what rank 0 puts, or what it got */

/* Each form is a loop of its own, so that none pays for choosing. */
#define LOOP(name, ...)                                                                            \
    static void name(long n)                                                                       \
    {                                                                                              \
        for (long i = 0; i < n; i++) {                                                             \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    }
#define WORD &word, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win

static MPI_Request request;
static MPI_Status status;

static inline void test_until_done(void)
{
    for (int done = 0; !done;)
        MPI_Test(&request, &done, &status);
}

static inline void put_from_origin(void)
{
    if (rank == 0)
        MPI_Put(WORD);
}

/* clang-format off */
LOOP(flush, MPI_Put(WORD); MPI_Win_flush(1, win))
LOOP(flush_all, MPI_Put(WORD); MPI_Win_flush_all(win))
LOOP(flush_local, MPI_Put(WORD); MPI_Win_flush_local(1, win))
LOOP(flush_local_all, MPI_Put(WORD); MPI_Win_flush_local_all(win))
LOOP(through_pmpi, PMPI_Put(WORD); PMPI_Win_flush(1, win))
LOOP(wait_plainly, MPI_Rget(WORD, &request); MPI_Wait(&request, MPI_STATUS_IGNORE))
LOOP(wait_status, MPI_Rget(WORD, &request); MPI_Wait(&request, &status))
LOOP(wait_all, MPI_Rget(WORD, &request); MPI_Waitall(1, &request, &status))
LOOP(test, MPI_Rget(WORD, &request); test_until_done())
LOOP(lock, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win); MPI_Put(WORD); MPI_Win_unlock(1, win))
LOOP(lock_nocheck, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, MPI_MODE_NOCHECK, win); MPI_Put(WORD);
     MPI_Win_unlock(1, win))
LOOP(fences, MPI_Win_fence(0, win); put_from_origin(); MPI_Win_fence(0, win))
LOOP(fences_asserted, MPI_Win_fence(MPI_MODE_NOPRECEDE, win); put_from_origin();
     MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, win))
/* clang-format on */

static const struct form {
    const char *name;
    void (*plain)(long n), (*other)(long n);
    enum epoch epoch;
    bool reads;
} forms[] = {
    {"flush_all", flush, flush_all, LOCK_ALL, false},
    {"flush_local", flush, flush_local, LOCK_ALL, false},
    {"flush_local_all", flush, flush_local_all, LOCK_ALL, false},
    {"pmpi_put_flush", flush, through_pmpi, LOCK_ALL, false},
    {"wait_status", wait_plainly, wait_status, LOCK_ALL, true},
    {"waitall", wait_plainly, wait_all, LOCK_ALL, true},
    {"test", wait_plainly, test, LOCK_ALL, true},
    {"lock_nocheck", lock, lock_nocheck, OWN_LOCKS, false},
    {"fence_assertions", fences, fences_asserted, ACTIVE, false},
};

static const struct form *running;
static void (*run)(long n);

static double sample(long n)
{
    const bool locks = rank == 0 && running->epoch == LOCK_ALL;
    if (locks)
        MPI_Win_lock_all(0, win);
    const double start = now();
    if (rank == 0 || running->epoch == ACTIVE)
        run(n);
    const double time = now() - start;
    if (locks)
        MPI_Win_unlock_all(win);
    if (running->epoch == ACTIVE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    return time;
}

static void time_form(void)
{
    enum { PUT = 1, HELD = 2 };
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    word = PUT;
    *mine = HELD;
    MPI_Win_unlock(rank, win);
    const double ns = measure(sample, sample_ns);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    expect(rank != 0 || !running->reads || word == HELD, "the target's value");
    expect(rank != 1 || running->reads || *mine == PUT, "the origin's value");
    MPI_Win_unlock(rank, win);
    report(ns);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    mine = open_window(ALLOCATE, sizeof *mine, &win);
    for (int other = 0; other < 2; other++) {
        for (running = forms; running < forms + sizeof forms / sizeof *forms; running++) {
            run = other ? running->other : running->plain;
            if (wanted(other ? "form" : "plain", running->name))
                time_form();
        }
    }
    close_window(ALLOCATE, mine, &win);
    return MPI_Finalize();
}
