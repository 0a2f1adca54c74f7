/* What the programs that run under faults share. */
#ifndef CH3RMA_TEST_FAULTS_H
#define CH3RMA_TEST_FAULTS_H

#include "mpi/case.h"

#include <dlfcn.h>
#include <sys/ioctl.h>

static inline void *exported(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    if (function == NULL)
        give_up("this MPI was not built with the shim");
    return function;
}

static inline int class_of(int code)
{
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

/* On one line, for the suite to match. */
static inline void print_error(const char *call, int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    for (char *end = strchr(text, '\n'); end != NULL; end = strchr(end, '\n'))
        *end = ' ';
    dprintf(STDERR_FILENO, "error on rank %d in %.*s: %s\n", me, (int)strcspn(call, "("), call,
            text);
}

/* The launcher drops output that it has not read when a job aborts. */
static inline _Noreturn void abort_once_heard(void)
{
    for (int unread = 1; unread > 0 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0;)
        usleep(1000);
    _exit(3); /* after MPI_Abort, Hydra now and then kills its proxy first and leaves the ranks */
}

/* After MPI_Finalize. */
static inline bool leaks(void)
{
    int (*engine_leaks)(void);
    uint64_t (*nic_count)(const char *);
    *(void **)&engine_leaks = exported("faulty_leaks");
    *(void **)&nic_count = dlsym(RTLD_DEFAULT, "strict_nic_count");
    uint64_t objects = nic_count != NULL ? nic_count("live_objects") : 0;
    if (objects != 0)
        dprintf(STDERR_FILENO, "leak: %lu verbs objects\n", objects);
    return engine_leaks() != 0 || objects != 0;
}

#endif
