/* Takes each flavor of window through each kind of epoch, with all ranks at work at once. A target
 * looks at its memory at the first moment that MPI allows, so data that trails its flag is seen. */
#include "traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum flavor { ALLOCATE, CREATE, DYNAMIC, FLAVORS };

static const char *const flavor_names[FLAVORS] = {"allocate", "create", "dynamic"};

struct window {
    struct traffic traffic;
    MPI_Aint base;
    int64_t operations;
};

static void open_window(struct window *window, enum flavor flavor)
{
    struct traffic *traffic = &window->traffic;
    const MPI_Aint bytes = (MPI_Aint)traffic_bytes();
    job_step("the creation of a window (%s)", flavor_names[flavor]);
    if (flavor == ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, job.comm, &traffic->memory, &traffic->win);
    } else {
        traffic->memory = job_allocate((size_t)bytes);
        if (flavor == CREATE)
            MPI_Win_create(traffic->memory, bytes, 1, MPI_INFO_NULL, job.comm, &traffic->win);
        else
            MPI_Win_create_dynamic(MPI_INFO_NULL, job.comm, &traffic->win);
    }
    job_watch_window(traffic->win);
    MPI_Win_set_name(traffic->win, flavor_names[flavor]);
    if (flavor == DYNAMIC) {
        MPI_Win_attach(traffic->win, traffic->memory, bytes);
        MPI_Get_address(traffic->memory, &window->base);
    }
}

static void close_window(struct window *window, enum flavor flavor)
{
    job_step("MPI_Win_free (%s)", flavor_names[flavor]);
    if (flavor == DYNAMIC)
        MPI_Win_detach(window->traffic.win, window->traffic.memory);
    MPI_Win_free(&window->traffic.win);
    if (flavor != ALLOCATE)
        free(window->traffic.memory);
}

/* Each epoch joins other pairs of ranks. */
static int distance_for(uint64_t serial)
{
    const int distance = 1 + (int)(serial % (uint64_t)(job.size - 1));
    return job.nodes > 1 && distance % job.nodes == 0 ? distance - 1 : distance;
}

/* Fills the buffers, and returns once the target has filled its own. */
static void prepare(struct window *window, bool with_requests)
{
    struct traffic *traffic = &window->traffic;
    const int distance = distance_for(traffic->serial);
    const int target = (job.rank + distance) % job.size;
    const int origin = (job.rank + job.size - distance) % job.size;
    struct partner self = {.rank = job.rank, .base = window->base};
    memcpy(self.host, job.host, sizeof self.host);
    traffic->with_requests = with_requests;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.rank, 0, traffic->win);
    traffic_fill(traffic);
    MPI_Win_unlock(job.rank, traffic->win);
    MPI_Sendrecv(&self, sizeof self, MPI_BYTE, origin, 0, &traffic->target, sizeof self, MPI_BYTE,
                 target, 0, job.comm, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&self, sizeof self, MPI_BYTE, target, 0, &traffic->origin, sizeof self, MPI_BYTE,
                 origin, 0, job.comm, MPI_STATUS_IGNORE);
}

/* Tells the target that this rank's operations are complete, and hears the same of the origin. */
static void pass_word(const struct traffic *traffic)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, traffic->target.rank, 0, NULL, 0, MPI_BYTE,
                 traffic->origin.rank, 0, job.comm, MPI_STATUS_IGNORE);
}

static void by_fence(struct window *window, char fault[TEXT_BYTES])
{
    const struct traffic *traffic = &window->traffic;
    prepare(window, false);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, traffic->win);
    window->operations += traffic_issue(traffic);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, traffic->win);
    traffic_check_window(traffic, fault);
    traffic_check_results(traffic, fault);
}

static MPI_Group group_of(int rank)
{
    MPI_Group all;
    MPI_Group one;
    MPI_Comm_group(job.comm, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

static void by_pscw(struct window *window, char fault[TEXT_BYTES])
{
    const struct traffic *traffic = &window->traffic;
    prepare(window, false);
    MPI_Group origin = group_of(traffic->origin.rank);
    MPI_Group target = group_of(traffic->target.rank);
    MPI_Win_post(origin, 0, traffic->win);
    MPI_Win_start(target, 0, traffic->win);
    window->operations += traffic_issue(traffic);
    MPI_Win_complete(traffic->win);
    MPI_Win_wait(traffic->win);
    traffic_check_window(traffic, fault);
    traffic_check_results(traffic, fault);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void by_lock(struct window *window, int type, char fault[TEXT_BYTES])
{
    const struct traffic *traffic = &window->traffic;
    prepare(window, true);
    MPI_Win_lock(type, traffic->target.rank, 0, traffic->win);
    window->operations += traffic_issue(traffic);
    MPI_Win_unlock(traffic->target.rank, traffic->win);
    pass_word(traffic);
    MPI_Win_lock(MPI_LOCK_SHARED, job.rank, 0, traffic->win);
    traffic_check_window(traffic, fault);
    MPI_Win_unlock(job.rank, traffic->win);
    traffic_check_results(traffic, fault);
}

static void by_exclusive_lock(struct window *window, char fault[TEXT_BYTES])
{
    by_lock(window, MPI_LOCK_EXCLUSIVE, fault);
}

static void by_shared_lock(struct window *window, char fault[TEXT_BYTES])
{
    by_lock(window, MPI_LOCK_SHARED, fault);
}

static void by_lock_all(struct window *window, char fault[TEXT_BYTES])
{
    const struct traffic *traffic = &window->traffic;
    prepare(window, true);
    MPI_Barrier(job.comm); /* all have given back their own locks */
    MPI_Win_lock_all(0, traffic->win);
    window->operations += traffic_issue(traffic);
    MPI_Win_flush_local_all(traffic->win);
    traffic_check_results(traffic, fault);
    memset(traffic->source, 0, traffic_bytes()); /* it may be reused now */
    MPI_Win_flush(traffic->target.rank, traffic->win);
    pass_word(traffic);
    MPI_Win_sync(traffic->win);
    traffic_check_window(traffic, fault);
    MPI_Win_unlock_all(traffic->win);
}

/* All ranks draw tickets from rank 0's first word, and add 1 to its second under the lock. */
static void by_contention(struct window *window, char fault[TEXT_BYTES])
{
    enum { TICKETS = 8 };
    const struct traffic *traffic = &window->traffic;
    const uint64_t one = 1;
    uint64_t tickets[TICKETS];
    uint64_t words[2] = {0, 0};
    MPI_Aint base = window->base;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.rank, 0, traffic->win);
    memcpy(traffic->memory, words, sizeof words);
    MPI_Win_unlock(job.rank, traffic->win);
    MPI_Bcast(&base, 1, MPI_AINT, 0, job.comm);

    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, traffic->win);
    for (int i = 0; i < TICKETS; i++)
        MPI_Fetch_and_op(&one, &tickets[i], MPI_UINT64_T, 0, base, MPI_SUM, traffic->win);
    MPI_Win_unlock(0, traffic->win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, traffic->win);
    MPI_Get(words, 2, MPI_UINT64_T, 0, base, 2, MPI_UINT64_T, traffic->win);
    MPI_Win_flush(0, traffic->win);
    words[1]++;
    MPI_Put(words, 2, MPI_UINT64_T, 0, base, 2, MPI_UINT64_T, traffic->win);
    MPI_Win_unlock(0, traffic->win);
    window->operations += TICKETS + 2;

    uint64_t mine = 0;
    uint64_t sum = 0;
    for (int i = 0; i < TICKETS; i++)
        mine += tickets[i];
    MPI_Reduce(&mine, &sum, 1, MPI_UINT64_T, MPI_SUM, 0, job.comm);
    if (job.rank != 0)
        return;
    const uint64_t drawn = (uint64_t)job.size * TICKETS;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, traffic->win);
    memcpy(words, traffic->memory, sizeof words);
    MPI_Win_unlock(0, traffic->win);
    if (words[0] != drawn || sum != drawn * (drawn - 1) / 2 || words[1] != (uint64_t)job.size)
        (void)snprintf(fault, TEXT_BYTES,
                       "%d ranks left the counters on %s at %" PRIu64 " and %" PRIu64
                       ", and their %" PRIu64 " tickets sum to %" PRIu64,
                       job.size, job.host, words[0], words[1], drawn, sum);
}

static const struct {
    const char *name;
    void (*run)(struct window *window, char fault[TEXT_BYTES]);
} epochs[] = {
    {"fence", by_fence},
    {"post, start, complete, wait", by_pscw},
    {"exclusive lock", by_exclusive_lock},
    {"shared lock", by_shared_lock},
    {"lock_all and flush", by_lock_all},
    {"all ranks on one target", by_contention},
};

struct tally {
    bool wrong[LENGTH(epochs)][FLAVORS];
    int passes;
    uint64_t serial;
};

/* Keeps the first fault. */
static void run_pass(struct window windows[FLAVORS], struct tally *tally, char first[TEXT_BYTES])
{
    for (int epoch = 0; epoch < LENGTH(epochs); epoch++) {
        for (int flavor = 0; flavor < FLAVORS; flavor++) {
            char fault[TEXT_BYTES] = "";
            job_step("the check \"%s\" (%s)", epochs[epoch].name, flavor_names[flavor]);
            windows[flavor].traffic.serial = tally->serial++;
            epochs[epoch].run(&windows[flavor], fault);
            tally->wrong[epoch][flavor] = job_first_text(fault);
            if (first[0] == '\0')
                memcpy(first, fault, sizeof fault);
        }
    }
    tally->passes++;
}

static void print_tally(const struct tally *tally, int64_t operations, double seconds)
{
    printf("\nBytes, with all ranks at work: %" PRId64 " operations in %d pass%s and %.1f s\n",
           operations, tally->passes, tally->passes == 1 ? "" : "es", seconds);
    printf("  %-30s", "");
    for (int flavor = 0; flavor < FLAVORS; flavor++)
        printf("%10s", flavor_names[flavor]);
    for (int epoch = 0; epoch < LENGTH(epochs); epoch++) {
        printf("\n  %-30s", epochs[epoch].name);
        for (int flavor = 0; flavor < FLAVORS; flavor++)
            printf("%10s", tally->wrong[epoch][flavor] ? "WRONG" : "right");
    }
    putchar('\n');
}

bool check_bytes(void)
{
    char fault[TEXT_BYTES] = "";
    uint64_t *source = job_allocate(traffic_bytes());
    uint64_t *result = job_allocate(traffic_bytes());
    struct window windows[FLAVORS];
    struct tally tally = {0};
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        windows[flavor] = (struct window){.traffic = {.source = source, .result = result}};
        open_window(&windows[flavor], flavor);
    }
    const double began = MPI_Wtime();
    double seconds = 0;
    do {
        run_pass(windows, &tally, fault);
        seconds = MPI_Wtime() - began;
    } while (job_follow(fault[0] == '\0' && seconds + seconds / tally.passes < job.seconds));

    int64_t mine = 0;
    int64_t operations = 0;
    for (int flavor = 0; flavor < FLAVORS; flavor++)
        mine += windows[flavor].operations;
    MPI_Reduce(&mine, &operations, 1, MPI_INT64_T, MPI_SUM, 0, job.comm);
    if (job.rank == 0)
        print_tally(&tally, operations, seconds);
    if (job.rank == 0 && fault[0] != '\0')
        printf("  First fault: %s\n", fault);
    for (int flavor = 0; flavor < FLAVORS; flavor++)
        close_window(&windows[flavor], flavor);
    free(source);
    free(result);
    return fault[0] == '\0';
}
