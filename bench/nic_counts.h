/* Reads the strict NIC's counts from inside an MPI program. */
#ifndef CH3RMA_BENCH_NIC_COUNTS_H
#define CH3RMA_BENCH_NIC_COUNTS_H

#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline _Noreturn void give_up(const char *what)
{
    (void)fprintf(stderr, "expected %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static inline void require(bool holds, const char *what)
{
    if (!holds)
        give_up(what);
}

static inline double nic_count(const char *name)
{
    uint64_t (*count)(const char *) = NULL;
    *(void **)&count = dlsym(RTLD_DEFAULT, "strict_nic_count");
    if (count == NULL)
        give_up("the strict NIC in place of libibverbs");
    return (double)count(name);
}

#endif
