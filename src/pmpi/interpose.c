/* The MPI_ names. Preloading puts them ahead of a profiler that the program was linked with, so
 * each goes to the next library that defines it, unless that is the host. */
#include "pmpi/interpose.h"

#include "mpi/entry.h"
#include "pmpi/libraries.h"

#include <dlfcn.h>
#include <pthread.h>

struct ch3rma_calls ch3rma_next;

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
static struct ch3rma_calls first = {
#define INTERPOSED(name, parameters, arguments) .name = (int(*) parameters)MPI_##name,
#include "pmpi/calls.h"
#undef INTERPOSED
};

#define INTERPOSED(name, parameters, arguments)                                                    \
    CH3RMA_ENTRY int ch3rma_public_##name parameters __asm__("MPI_" #name);                        \
    int ch3rma_public_##name parameters                                                            \
    {                                                                                              \
        return first.name arguments;                                                               \
    }
#include "pmpi/calls.h"
#undef INTERPOSED
/* NOLINTEND(bugprone-macro-parentheses) */

static bool are_in_one_library(void *one, void *other)
{
    Dl_info a;
    Dl_info b;
    return one == other || !dladdr(one, &a) || !dladdr(other, &b) || a.dli_fbase == b.dli_fbase;
}

/* `profiled` is "PMPI_X". */
static void look_up(const char *profiled, void *host_call, void *first_call)
{
    void *host = dlsym(RTLD_NEXT, profiled);
    void *next = dlsym(RTLD_NEXT, profiled + 1);
    memcpy(host_call, &host, sizeof host);
    if (!are_in_one_library(host, next))
        memcpy(first_call, &next, sizeof next);
}

static void look_up_all(void)
{
#define INTERPOSED(name, ...) look_up("PMPI_" #name, &ch3rma_next.name, &first.name);
#include "pmpi/calls.h"
#undef INTERPOSED
}

__attribute__((constructor)) void ch3rma_interpose(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ch3rma_require_one_mpi();
    (void)pthread_once(&once, look_up_all); /* cannot fail */
}
