#include "failure.h"

#include "draw.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HANG_SECONDS = 60, NO_STEP = -1 };

static int rank, ranks;
static char replay[160];
static _Thread_local int own_step = NO_STEP;
static atomic_int latest_step = NO_STEP;

static void print(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(2);
}

/* The process is about to die, so that snprintf is not safe in a handler matters little. */
static void on_signal(int number)
{
    char line[sizeof replay + 100];
    (void)snprintf(line, sizeof line, "rank %d, step %d: %s (signal %d)\n%s", rank, latest_step,
                   number == SIGALRM ? "hung" : "crashed", number, replay);
    print(line);
    sleep(number == SIGALRM); /* lets the other ranks say where they hang */
    (void)raise(number);
}

static void on_error(int *handle, int *code, ...)
{
    char message[MPI_MAX_ERROR_STRING];
    int length;
    (void)handle;
    MPI_Error_string(*code, message, &length);
    fail("%s", message);
}

void failure_prepare(void)
{
    static const int signals[] = {SIGALRM, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    MPI_Errhandler handler;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    for (int i = 0; i < LENGTH(signals); i++) {
        struct sigaction ours = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
        struct sigaction earlier; /* a sanitizer's is left in place */
        if (sigaction(signals[i], NULL, &earlier) ||
            (earlier.sa_handler == SIG_DFL && sigaction(signals[i], &ours, NULL)))
            fail("cannot handle signal %d", signals[i]);
    }
}

void failure_watch_window(MPI_Win win)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
}

void failure_note_seed(long seed, const char *options)
{
    const char *suite = getenv("CHECKER_REPLAY"); /* which also restores the job's settings */
    if (suite)
        (void)snprintf(replay, sizeof replay, "replay: SEED=%ld %s\n", seed, suite);
    else
        (void)snprintf(replay, sizeof replay, "replay: mpiexec -n %d checker%s %ld 1\n", ranks,
                       options, seed);
    alarm(HANG_SECONDS);
    failure_note_step(NO_STEP);
}

void failure_note_step(int step)
{
    own_step = step;
    atomic_store_explicit(&latest_step, step, memory_order_relaxed);
}

void fail(const char *format, ...)
{
    char why[MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "rank %d, step %d: %s\n%s", rank, own_step, why, replay);
    _exit(1); /* mpiexec ends the other ranks */
}

void expect_same(const char *what, const void *found, const void *wanted, size_t bytes)
{
    if (!bytes || !memcmp(found, wanted, bytes))
        return;
    const unsigned char *ours = found;
    const unsigned char *right = wanted;
    size_t first = 0;
    size_t last = bytes - 1;
    while (first < last && ours[first] == right[first])
        first++;
    while (last > first && ours[last] == right[last])
        last--;
    fail("%s differs from the model in bytes %zu to %zu of %zu: %#x for %#x", what, first, last,
         bytes, ours[first], right[first]);
}
