/* Small imitations of what RMA programs do. Every rank is origin and target at once, and checks
 * what it is sent. The figure is the slowest rank's time for a step. harness.h has the usage. */
#include "harness.h"

#include <stdint.h>

#define WORD MPI_INT64_T

enum { WORDS = 1 << 19, MOST_RANKS = 64, ROW = 500, TILE = 96, PATCH = 10, BATCH = 200 };

static MPI_Win window;
static int64_t *own;
static MPI_Aint bases[MOST_RANKS];
static int before, after; /* in a ring */
static MPI_Group before_group, after_group;
static MPI_Datatype column, columns;
static uint64_t state;
static int64_t steps, added; /* by this rank */

static long pick(long bound)
{
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return (long)((state >> 32) * (uint64_t)bound >> 32);
}

static MPI_Aint place(int target, long word)
{
    return bases[target] + word * (MPI_Aint)sizeof *own;
}

static int64_t stamp(int writer, long index)
{
    return (steps * MOST_RANKS + writer) * WORDS + index;
}

static void work(long multiplications)
{
    volatile uint64_t product = state;
    uint64_t value = product;
    while (multiplications-- > 0)
        value = value * value + 3;
    product = value;
}

/* ---- A stencil: row 1 and column 1 become the next rank's far row and column. ---- */

static void send_borders(void)
{
    MPI_Put(&own[ROW + 1], TILE, WORD, after, place(after, (TILE + 1L) * ROW + 1), TILE, WORD,
            window);
    MPI_Put(&own[ROW + 1], 1, column, after, place(after, ROW + TILE + 1), 1, column, window);
}

static void fill_borders(void)
{
    for (long k = 1; k <= TILE; k++)
        own[ROW + k] = own[k * ROW + 1] = stamp(rank, k);
}

static void check_borders(void)
{
    for (long k = 1; k <= TILE; k++)
        expect(own[(TILE + 1L) * ROW + k] == stamp(before, k) &&
                   own[k * ROW + TILE + 1] == stamp(before, k),
               "the neighbour's borders");
}

static void halo_fence(void)
{
    fill_borders();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    send_borders();
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    check_borders();
}

static void halo_pscw(void)
{
    fill_borders();
    MPI_Win_post(before_group, 0, window);
    MPI_Win_start(after_group, 0, window);
    send_borders();
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    check_borders();
}

static void transpose(void)
{
    static int64_t tile[TILE][TILE];
    for (long k = 0; k < (long)TILE * TILE; k++)
        tile[k / TILE][k % TILE] = stamp(rank, k);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(tile, TILE * TILE, WORD, after, place(after, 0), TILE, columns, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    bool right = true;
    for (long row = 0; row < TILE; row++)
        for (long k = 0; k < TILE; k++)
            right &= own[row * ROW + k] == stamp(before, k * TILE + row);
    expect(right, "the transposed tile");
}

/* ---- Under MPI_Win_lock_all ---- */

static int64_t fetch(int target, long word, int64_t operand, MPI_Op op)
{
    int64_t old = 0;
    MPI_Fetch_and_op(&operand, &old, WORD, target, place(target, word), op, window);
    MPI_Win_flush(target, window);
    return old;
}

/* Inserts an entry by linear probing, finds it, and removes it. */
static void hash_table(void)
{
    const int target = (int)pick(ranks);
    const int64_t vacant = 0;
    const int64_t entry[2] = {stamp(rank, 1), steps};
    int64_t found[2] = {1, 0};
    long bucket = pick(WORDS / 4);
    for (; found[0] != vacant; bucket = (bucket + (found[0] != vacant)) % (WORDS / 4)) {
        MPI_Compare_and_swap(entry, &vacant, found, WORD, target, place(target, 4 * bucket),
                             window);
        MPI_Win_flush(target, window);
    }
    MPI_Put(entry, 2, WORD, target, place(target, 4 * bucket + 1), 2, WORD, window);
    MPI_Win_flush(target, window);
    MPI_Get(found, 2, WORD, target, place(target, 4 * bucket + 1), 2, WORD, window);
    MPI_Win_flush(target, window);
    expect(found[1] == steps && fetch(target, 4 * bucket, vacant, MPI_REPLACE) == entry[0],
           "its own entry");
}

static void histogram(void)
{
    static const int64_t one = 1;
    for (int k = 0; k < BATCH; k++, added++) {
        const int target = (int)pick(ranks);
        MPI_Accumulate(&one, 1, WORD, target, place(target, pick(WORDS)), 1, WORD, MPI_SUM, window);
    }
    MPI_Win_flush_all(window);
}

/* For the two that read a window in which each word holds its index. */
static void number_words(void)
{
    for (long k = 0; k < WORDS; k++)
        own[k] = k;
}

static void gather_requests(void)
{
    enum { READS = 48, LENGTH = 24 };
    MPI_Request requests[READS];
    MPI_Status statuses[READS];
    int64_t rows[READS][LENGTH];
    long firsts[READS];
    for (int k = 0; k < READS; k++) {
        firsts[k] = pick(WORDS - LENGTH);
        MPI_Rget(rows[k], LENGTH, WORD, after, place(after, firsts[k]), LENGTH, WORD, window,
                 &requests[k]);
    }
    MPI_Waitall(READS, requests, statuses);
    for (int k = 0; k < READS; k++)
        expect(rows[k][LENGTH - 1] == firsts[k] + LENGTH - 1, "the words' indices");
}

static void gather_indexed(void)
{
    int indices[BATCH];
    int64_t words[BATCH];
    MPI_Datatype type;
    for (int k = 0; k < BATCH; k++)
        indices[k] = k * 64 + (int)pick(64);
    MPI_Type_create_indexed_block(BATCH, 1, indices, WORD, &type);
    MPI_Type_commit(&type);
    MPI_Get(words, BATCH, WORD, after, place(after, 0), 1, type, window);
    MPI_Type_free(&type);
    MPI_Win_flush_local(after, window);
    for (int k = 0; k < BATCH; k++)
        expect(words[k] == indices[k], "the words' indices");
}

/* Global Arrays: draws a task, and adds to a patch of one of a few shapes, with a new type. */
static void patches(void)
{
    int64_t ones[PATCH * PATCH];
    const int target = (int)(fetch(0, WORDS - 1, 1, MPI_SUM) % ranks);
    const int shape[] = {PATCH - (int)pick(3), PATCH - (int)pick(3)};
    const int words = shape[0] * shape[1];
    MPI_Datatype type;
    for (int k = 0; k < words; k++)
        ones[k] = 1;
    MPI_Type_create_subarray(2, (int[]){shape[0], ROW}, shape, (int[]){0, 0}, MPI_ORDER_C, WORD,
                             &type);
    MPI_Type_commit(&type);
    MPI_Accumulate(ones, words, WORD, target, place(target, pick((long)ROW * ROW)), 1, type,
                   MPI_SUM, window);
    MPI_Type_free(&type);
    MPI_Win_flush_local(target, window);
    added += 1 + words;
}

/* A ring of queues with four slots; each end polls a counter in its own memory. */
static void mailbox(void)
{
    enum { SENT, READ = 16, FIRST_SLOT = 32, SLOTS = 4, LENGTH = 16 };
    const long slot = FIRST_SLOT + steps % SLOTS * LENGTH;
    int64_t letter[LENGTH];
    for (int k = 0; k < LENGTH; k++)
        letter[k] = stamp(rank, k);
    while (fetch(rank, READ, 0, MPI_NO_OP) <= steps - SLOTS)
        continue;
    MPI_Put(letter, LENGTH, WORD, after, place(after, slot), LENGTH, WORD, window);
    MPI_Win_flush(after, window);
    (void)fetch(after, SENT, 1, MPI_SUM);
    while (fetch(rank, SENT, 0, MPI_NO_OP) <= steps)
        continue;
    MPI_Win_sync(window);
    expect(own[slot + LENGTH - 1] == stamp(before, LENGTH - 1), "the letter");
    (void)fetch(before, READ, 1, MPI_SUM);
}

/* Reads from and adds to a rank that is mostly computing, for about 15 microseconds a task. */
static void tasks(void)
{
    enum { LENGTH = 48, READS = 3 };
    int64_t input[LENGTH];
    for (int k = 0; k < READS; k++) {
        MPI_Get(input, LENGTH, WORD, after, place(after, LENGTH + pick(WORDS / 2)), LENGTH, WORD,
                window);
        MPI_Win_flush(after, window);
        expect(input[0] == 0, "untouched words");
    }
    work(pick(25000));
    (void)fetch(after, pick(LENGTH), 1, MPI_SUM);
    added++;
}

/* ---- With locks of its own ---- */

static void accounts(void)
{
    const int target = (int)pick(ranks);
    const MPI_Aint account = place(target, pick(4096));
    int64_t balance = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Get(&balance, 1, WORD, target, account, 1, WORD, window);
    MPI_Win_flush(target, window);
    balance += 5;
    MPI_Put(&balance, 1, WORD, target, account, 1, WORD, window);
    MPI_Win_unlock(target, window);
    added += 5;
    work(150);
}

/* ---- The frame ---- */

static const struct workload {
    const char *name;
    void (*step)(void);
    bool locks_all;
    void (*prepare)(void); /* or NULL */
} workloads[] = {
    {"halo_fence", halo_fence, false, NULL},
    {"halo_pscw", halo_pscw, false, NULL},
    {"transpose", transpose, false, NULL},
    {"hash_table", hash_table, true, NULL},
    {"histogram", histogram, true, NULL},
    {"gather_requests", gather_requests, true, number_words},
    {"gather_indexed", gather_indexed, true, number_words},
    {"patches", patches, true, NULL},
    {"mailbox", mailbox, true, NULL},
    {"tasks", tasks, true, NULL},
    {"accounts", accounts, false, NULL},
};

static const struct workload *current;

static double sample(long n)
{
    if (current->locks_all)
        MPI_Win_lock_all(0, window);
    double time = now();
    for (long k = 0; k < n; k++, steps++)
        current->step();
    time = now() - time;
    if (current->locks_all)
        MPI_Win_unlock_all(window);
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return time;
}

static void check_sums(void)
{
    int64_t missing = added;
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    for (long k = 0; k < WORDS; k++)
        missing -= own[k];
    MPI_Win_unlock(rank, window);
    MPI_Allreduce(MPI_IN_PLACE, &missing, 1, WORD, MPI_SUM, MPI_COMM_WORLD);
    expect(missing == 0, "all that was added");
}

static double time_workload(enum flavour flavour)
{
    MPI_Aint base = 0;
    own = open_window(flavour, WORDS * sizeof *own, &window);
    if (flavour == DYNAMIC)
        MPI_Get_address(own, &base);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    memset(own, 0, WORDS * sizeof *own);
    if (current->prepare != NULL)
        current->prepare();
    MPI_Win_unlock(rank, window);
    MPI_Allgather(&base, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD);
    steps = added = 0;
    const double time = measure(sample, sample_ns);
    if (added != 0)
        check_sums();
    close_window(flavour, own, &window);
    return time;
}

static void make_groups_and_types(void)
{
    MPI_Group world;
    before = (rank + ranks - 1) % ranks;
    after = (rank + 1) % ranks;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &before, &before_group);
    MPI_Group_incl(world, 1, &after, &after_group);
    MPI_Group_free(&world);
    MPI_Type_vector(TILE, 1, ROW, WORD, &column);
    MPI_Type_create_resized(column, 0, sizeof *own, &columns);
    MPI_Type_commit(&column);
    MPI_Type_commit(&columns);
}

int main(int argc, char **argv)
{
    initialize_mpi(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks >= 2 && ranks <= MOST_RANKS, "2 to 64 ranks");
    state = UINT64_C(0x9e3779b97f4a7c15) * (uint64_t)(rank + 1);
    make_groups_and_types();
    for (enum flavour flavour = ALLOCATE; flavour <= DYNAMIC; flavour++)
        for (current = workloads; current < workloads + sizeof workloads / sizeof *workloads;
             current++)
            if (wanted(flavour_name(flavour), current->name))
                report(time_workload(flavour));
    MPI_Type_free(&column);
    MPI_Type_free(&columns);
    MPI_Group_free(&before_group);
    MPI_Group_free(&after_group);
    return MPI_Finalize();
}
