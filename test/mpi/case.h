/* What the test programs share: start-up, checks, and one way to make a window of each flavor.
 * Only MPI-3.1 calls are used.
 *
 * CASE_FLAVOR=0..3 runs one flavor alone. CASE_TRANSPORT is the ch3rma_transport that windows must
 * report, or "none" for the host's own windows; unset, any transport of the engine's will do. */
#ifndef CH3RMA_TEST_CASE_H
#define CH3RMA_TEST_CASE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define CHECK(holds, ...) ((holds) ? (void)0 : complain(__LINE__, __VA_ARGS__))

enum { MAX_RANKS = 4, MAX_THREADS = 8, MAX_COMPLAINTS = 8, TRANSPORT_BYTES = 16 };

/* Only a fault lets a wait last this long. */
enum { PATIENCE_SECONDS = 20 };

enum flavor { ALLOCATE, CREATE, DYNAMIC, CREATE_OVER_ALLOC_MEM, FLAVORS };

/* The displacement unit is one byte. */
struct window {
    MPI_Win win;
    void *memory;
    MPI_Aint first_byte[MAX_RANKS];
    enum flavor flavor;
};

static int me, ranks;
static atomic_int errors;
static const char *stage = "-";

__attribute__((format(printf, 2, 3))) static inline void complain(int line, const char *format, ...)
{
    if (atomic_fetch_add(&errors, 1) >= MAX_COMPLAINTS)
        return;
    char why[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "rank %d, %s, line %d: %s\n", me, stage, line, why);
}

static inline _Noreturn void give_up(const char *why)
{
    (void)fprintf(stderr, "rank %d, %s: %s\n", me, stage, why);
    MPI_Abort(WORLD, 2);
    abort();
}

static inline void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        give_up("out of memory");
    return memory;
}

static inline void begin(int wanted_ranks, int thread_level)
{
    int given;
    MPI_Init_thread(NULL, NULL, thread_level, &given);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    if (ranks != wanted_ranks)
        give_up("started with the wrong number of ranks");
    if (given < thread_level)
        give_up("the thread level is too low");
}

static inline int end(void)
{
    int mine = errors;
    int total;
    MPI_Allreduce(&mine, &total, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Finalize();
    if (me == 0 && total)
        printf(" Found %d errors\n", total);
    if (me == 0 && !total)
        puts(" No Errors");
    return total != 0;
}

/* Collective, in place of end. */
static inline _Noreturn void skip(const char *why)
{
    enum { SKIPPED = 77 };
    MPI_Finalize();
    if (me == 0)
        puts(why);
    exit(SKIPPED);
}

static const char *volatile overdue_fault;

static inline void report_overdue(int signal_number)
{
    (void)signal_number;
    /* NOLINTBEGIN(bugprone-signal-handler): strlen and write are safe in a handler */
    const char *parts[] = {stage, ": ", overdue_fault, "\n"};
    for (int i = 0; i < LENGTH(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    /* NOLINTEND(bugprone-signal-handler) */
    _exit(2);
}

/* Until end_patience, a hang ends the job and is reported as this fault. */
static inline void begin_patience(const char *fault)
{
    overdue_fault = fault;
    (void)signal(SIGALRM, report_overdue);
    alarm(PATIENCE_SECONDS);
}

static inline void end_patience(void)
{
    alarm(0);
}

static inline bool variable_is(const char *name, const char *value)
{
    const char *found = getenv(name);
    return found && !strcmp(found, value);
}

/* For leaving out what stock CH3 gets wrong or never promised. */
static inline bool on_stock(void)
{
    return variable_is("CASE_TRANSPORT", "none");
}

/* The value is "none" if the window has no such key. */
static inline void read_hint(MPI_Win win, const char *key, char *value, int bytes)
{
    MPI_Info info;
    int present;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, bytes - 1, value, &present);
    MPI_Info_free(&info);
    if (!present)
        (void)snprintf(value, (size_t)bytes, "none");
}

/* So that a silent fall back to the host cannot pass. */
static inline void check_transport(MPI_Win win)
{
    char found[TRANSPORT_BYTES];
    read_hint(win, "ch3rma_transport", found, sizeof found);
    const char *wanted = getenv("CASE_TRANSPORT");
    bool known = !strcmp(found, "shm") || !strcmp(found, "verbs") || !strcmp(found, "mixed");
    CHECK(wanted ? !strcmp(found, wanted) : known, "ch3rma_transport is %s", found);
}

static inline MPI_Aint at(const struct window *window, int rank, size_t offset)
{
    return MPI_Aint_add(window->first_byte[rank], (MPI_Aint)offset);
}

static inline void *private_memory(enum flavor flavor, size_t bytes)
{
    void *memory = NULL;
    if (bytes && flavor == CREATE_OVER_ALLOC_MEM)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    else if (bytes)
        memory = zeroed(bytes);
    return memory;
}

/* Collective. The memory is left as it was allocated. */
static inline struct window window_untouched(enum flavor flavor, size_t bytes, MPI_Info info,
                                             MPI_Comm comm)
{
    static const char *const names[] = {"allocate", "create", "dynamic", "create over Alloc_mem"};
    struct window window = {.flavor = flavor};
    MPI_Aint first_byte = 0;
    stage = names[flavor];
    if (flavor != ALLOCATE)
        window.memory = private_memory(flavor, bytes);
    if (flavor == ALLOCATE)
        MPI_Win_allocate((MPI_Aint)bytes, 1, info, comm, &window.memory, &window.win);
    else if (flavor == DYNAMIC)
        MPI_Win_create_dynamic(info, comm, &window.win);
    else
        MPI_Win_create(window.memory, (MPI_Aint)bytes, 1, info, comm, &window.win);
    if (flavor == DYNAMIC && bytes) {
        MPI_Win_attach(window.win, window.memory, (MPI_Aint)bytes);
        MPI_Get_address(window.memory, &first_byte);
    }
    check_transport(window.win);
    MPI_Allgather(&first_byte, 1, MPI_AINT, window.first_byte, 1, MPI_AINT, comm);
    return window;
}

/* Collective. Zero everywhere on return, with no epoch open. */
static inline struct window window_on(MPI_Comm comm, enum flavor flavor, size_t bytes)
{
    struct window window = window_untouched(flavor, bytes, MPI_INFO_NULL, comm);
    int self;
    MPI_Comm_rank(comm, &self);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, self, 0, window.win);
    if (bytes)
        memset(window.memory, 0, bytes);
    MPI_Win_unlock(self, window.win);
    MPI_Barrier(comm);
    return window;
}

static inline struct window window_open(enum flavor flavor, size_t bytes)
{
    return window_on(WORLD, flavor, bytes);
}

/* Collective. */
static inline void window_close_on(MPI_Comm comm, struct window *window)
{
    MPI_Barrier(comm);
    if (window->flavor == DYNAMIC && window->memory)
        MPI_Win_detach(window->win, window->memory);
    CHECK(MPI_Win_free(&window->win) == MPI_SUCCESS, "the window cannot be freed");
    if (window->flavor == CREATE_OVER_ALLOC_MEM && window->memory)
        MPI_Free_mem(window->memory);
    if (window->flavor == CREATE || window->flavor == DYNAMIC)
        free(window->memory);
}

/* Collective over all ranks. */
static inline void window_close(struct window *window)
{
    window_close_on(WORLD, window);
}

/* Collective, inside lock_all: everyone's operations and stores become visible. */
static inline void settle(MPI_Win win)
{
    MPI_Win_flush_all(win);
    MPI_Win_sync(win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(win);
}

static inline void for_each_flavor(void (*test)(enum flavor))
{
    const char *only = getenv("CASE_FLAVOR");
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++)
        if (!only || strtol(only, NULL, 10) == flavor)
            test(flavor);
}

/* The caller frees the group. */
static inline MPI_Group group_of(int count, const int *members)
{
    MPI_Group world;
    MPI_Group group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, count, members, &group);
    MPI_Group_free(&world);
    return group;
}

/* Collective. Where each rank's memory lies, as a dynamic window wants it. */
static inline void share_address(const void *mine, MPI_Aint everyones[MAX_RANKS])
{
    MPI_Aint address;
    MPI_Get_address(mine, &address);
    MPI_Allgather(&address, 1, MPI_AINT, everyones, 1, MPI_AINT, WORLD);
}

/* The ranks of this node. The caller frees it. */
static inline MPI_Comm node_comm(void)
{
    MPI_Comm node;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    return node;
}

/* Collective. A host may give a communicator helpers of its own, once it has had some collectives.
 */
static inline void warm_up(MPI_Comm comm)
{
    int sent[MAX_RANKS] = {0};
    int received[MAX_RANKS];
    for (int round = 0; round < 20; round++) {
        MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, comm);
        MPI_Allgather(sent, 1, MPI_INT, received, 1, MPI_INT, comm);
        MPI_Barrier(comm);
    }
}

static inline void tell(int rank)
{
    MPI_Send(NULL, 0, MPI_BYTE, rank, 0, WORLD);
}

static inline void hear(int rank)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
}

enum hold { SHARED, EXCLUSIVE, ALL };

static inline void acquire(enum hold hold, int rank, int assertions, MPI_Win win)
{
    if (hold == ALL)
        MPI_Win_lock_all(assertions, win);
    else
        MPI_Win_lock(hold == SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, rank, assertions, win);
}

static inline void release(enum hold hold, int rank, MPI_Win win)
{
    if (hold == ALL)
        MPI_Win_unlock_all(win);
    else
        MPI_Win_unlock(rank, win);
}

/* A rank's own long, read under its own lock. */
static inline long own_word(const struct window *window, int index)
{
    MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window->win);
    long value = ((long *)window->memory)[index];
    MPI_Win_unlock(me, window->win);
    return value;
}

static inline void put_word(const struct window *window, int rank, int index, const long *value)
{
    MPI_Put(value, 1, MPI_LONG, rank, at(window, rank, index * sizeof(long)), 1, MPI_LONG,
            window->win);
}

static inline void get_word(const struct window *window, int rank, int index, long *value)
{
    MPI_Get(value, 1, MPI_LONG, rank, at(window, rank, index * sizeof(long)), 1, MPI_LONG,
            window->win);
}

/* In a passive epoch; complete on return, with the earlier value. */
static inline long add_to_word(const struct window *window, int rank, int index, long amount)
{
    long earlier = -1;
    MPI_Fetch_and_op(&amount, &earlier, MPI_LONG, rank, at(window, rank, index * sizeof(long)),
                     MPI_SUM, window->win);
    MPI_Win_flush(rank, window->win);
    return earlier;
}

struct worker {
    pthread_t thread;
    int index;
    struct window *window;
};

static inline pthread_t start_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument))
        give_up("cannot start a thread");
    return thread;
}

static inline void join_thread(pthread_t thread)
{
    if (pthread_join(thread, NULL))
        give_up("cannot join a thread");
}

/* Each thread is given its struct worker. Returns when all have ended. */
static inline void run_threads(int count, void *(*work)(void *), struct window *window)
{
    struct worker workers[MAX_THREADS];
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.index = i, .window = window};
        workers[i].thread = start_thread(work, &workers[i]);
    }
    for (int i = 0; i < count; i++)
        join_thread(workers[i].thread);
}

#endif
