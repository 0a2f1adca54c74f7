#include "crew.h"

#include "dreg/dreg.h"
#include "gen2/device.h"
#include "util/clock.h"
#include "util/wait.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEAD UINT64_MAX

static struct member {
    struct ch3rma_net_address address;
    struct ch3rma_remote_address window;
    _Atomic uint64_t meetings; /* DEAD once the process has ended */
} * members;

int rank;
struct window *window;
void (*crew_next_round)(void);
static pthread_mutex_t agent_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool agent_must_stop;

void crew_fail(const char *file, int line, const char *what)
{
    (void)fprintf(stderr, "%s:%d: rank %d expected %s (latest message: %s)\n", file, line, rank,
                  what, ch3rma_explanation());
    _exit(EXIT_FAILURE);
}

void crew_lock_agent(void)
{
    pthread_mutex_lock(&agent_lock);
}

void crew_unlock_agent(void)
{
    pthread_mutex_unlock(&agent_lock);
}

static void *run_agent(void *unused)
{
    while (!atomic_load(&agent_must_stop)) {
        crew_lock_agent();
        SUCCEED(ch3rma_net_arm());
        (void)ch3rma_net_serve();
        crew_unlock_agent();
        ch3rma_net_sleep(0);
    }
    return unused;
}

static void progress(enum ch3rma_wait_scope scope, enum ch3rma_effort effort)
{
    (void)effort;
    EXPECT(scope == CH3RMA_WAIT_IN_OPERATION);
    if (pthread_mutex_trylock(&agent_lock) == 0) {
        (void)ch3rma_net_serve();
        crew_unlock_agent();
    }
    void (*const call)(void) = crew_next_round;
    crew_next_round = NULL;
    if (call != NULL)
        call();
}

void crew_pause(void)
{
    if (!ch3rma_net_poll())
        sched_yield();
}

static void nap(void)
{
    const struct timespec time = ch3rma_timespec(50 * CH3RMA_MICROSECOND);
    nanosleep(&time, NULL);
}

void crew_meet(void)
{
    const uint64_t meeting = ++members[rank].meetings;
    for (int peer = 0; peer < CREW_SIZE; peer++)
        while (members[peer].meetings < meeting)
            nap();
}

void crew_die(void)
{
    _exit(EXIT_SUCCESS);
}

void crew_await_death(int victim)
{
    while (members[victim].meetings != DEAD)
        nap();
}

struct ch3rma_net_address crew_address(int peer)
{
    return members[peer].address;
}

struct ch3rma_connection *crew_connect(int peer)
{
    struct ch3rma_connection *connection = NULL;
    SUCCEED(ch3rma_net_connect(&members[peer].address, &connection));
    return connection;
}

struct ch3rma_remote_address flag_at(int peer, size_t index)
{
    struct ch3rma_remote_address place = members[peer].window;
    place.address += index * sizeof(uint64_t);
    return place;
}

struct ch3rma_remote_address data_at(int peer, size_t offset)
{
    struct ch3rma_remote_address place = members[peer].window;
    place.address += offsetof(struct window, data) + offset;
    return place;
}

ch3rma_status crew_complete(struct ch3rma_connection *connection, enum ch3rma_completion level)
{
    uint64_t ticket = 0;
    ch3rma_status status = ch3rma_net_mark(connection, level, &ticket);
    while (status == CH3RMA_OK && !ch3rma_net_reached(connection, ticket)) {
        crew_pause();
        status = ch3rma_net_health(connection);
    }
    return status;
}

void crew_await_flag(size_t index, uint64_t value)
{
    while (window->flags[index] < value)
        crew_pause();
}

void crew_skip(const char *why)
{
    (void)fprintf(stderr, "%s\n", why);
    _exit(SKIPPED);
}

void *crew_nic_function(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    if (function == NULL)
        crew_skip("it needs the strict NIC");
    return function;
}

uint64_t crew_nic_count(const char *name)
{
    uint64_t (*count)(const char *name) = NULL;
    *(void **)&count = dlsym(RTLD_DEFAULT, "strict_nic_count");
    return count != NULL ? count(name) : 0;
}

bool message_has(const char *words)
{
    return strstr(ch3rma_explanation(), words) != NULL;
}

static char pattern(size_t index, uint64_t salt)
{
    return (char)(index + (index >> 8) * 7 + (index >> 16) * 31 + salt * 101 + 1);
}

void fill(char *bytes, size_t count, uint64_t salt)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = pattern(i, salt);
}

bool is_filled(const char *bytes, size_t count, uint64_t salt)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i] != pattern(i, salt))
            return false;
    return true;
}

static struct ch3rma_pin *open_member(const struct scenario *scenario)
{
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    struct ch3rma_pin *pin = NULL;
    SUCCEED(ch3rma_settings_load(rank == 0));
    if (scenario->timeout_seconds != 0)
        ch3rma_settings.timeout = scenario->timeout_seconds * CH3RMA_SECOND;
    if (ch3rma_settings.queue_pairs == 0)
        ch3rma_settings.queue_pairs = scenario->queue_pairs;
    ch3rma_wait_configure(progress, ch3rma_settings.stall_after);
    SUCCEED(ch3rma_net_survey(fabrics));
    SUCCEED(ch3rma_net_open(fabrics[0], run_errand, &members[rank].address));
    if (scenario->max_message != 0)
        ch3rma_device.max_message = scenario->max_message;
    window = calloc(1, sizeof *window);
    EXPECT(window != NULL);
    SUCCEED(ch3rma_dreg_pin_exact(window, sizeof *window, CH3RMA_ACCESS_REMOTE, &pin));
    members[rank].window =
        (struct ch3rma_remote_address){(uintptr_t)window, ch3rma_pin_remote_key(pin)};
    return pin;
}

static void play(const struct scenario *scenario)
{
    pthread_t agent;
    struct ch3rma_pin *pin = open_member(scenario);
    EXPECT(pthread_create(&agent, NULL, run_agent, NULL) == 0);
    crew_meet();
    scenario->play();
    crew_meet();
    EXPECT(crew_nic_count("receiver_not_ready") == 0);
    EXPECT(ch3rma_settings.queue_pairs == 0 ||
           crew_nic_count("peak_queue_pairs") <= (uint64_t)ch3rma_settings.queue_pairs + 1);
    atomic_store(&agent_must_stop, true);
    ch3rma_net_interrupt();
    EXPECT(pthread_join(agent, NULL) == 0);
    ch3rma_dreg_release(pin);
    ch3rma_net_close();
    EXPECT(ch3rma_dreg_counts().registrations == 0);
    free(window);
}

/* If one fails, the others go when this process does. */
static int await_members(const pid_t pids[CREW_SIZE])
{
    for (int left = CREW_SIZE; left > 0; left--) {
        int status = 0;
        const pid_t ended = wait(&status);
        if (ended < 0 || status != 0)
            return WEXITSTATUS(status) == SKIPPED ? SKIPPED : EXIT_FAILURE;
        for (int peer = 0; peer < CREW_SIZE; peer++)
            if (pids[peer] == ended)
                members[peer].meetings = DEAD;
    }
    return EXIT_SUCCESS;
}

int crew_run(const struct scenario *scenario)
{
    pid_t pids[CREW_SIZE];
    members = mmap(NULL, CREW_SIZE * sizeof *members, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(members != MAP_FAILED);
    for (rank = 0; rank < CREW_SIZE; rank++) {
        pids[rank] = fork();
        EXPECT(pids[rank] >= 0);
        if (pids[rank] == 0) {
            const char number[] = {(char)('0' + rank), '\0'};
            EXPECT(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && setenv("PMI_RANK", number, 1) == 0);
            play(scenario);
            exit(EXIT_SUCCESS);
        }
    }
    return await_members(pids);
}
