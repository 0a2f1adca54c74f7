/* Real shortages and denials, imposed after MPI_Init so that they meet the engine, not the host. */
#ifndef CH3RMA_TEST_HARDSHIPS_H
#define CH3RMA_TEST_HARDSHIPS_H

#include "mpi/case.h"
#include "pinning/deny.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

enum { PRIVATE_SHM_BYTES = 64 << 20 };

static inline void fill_dev_shm(void)
{
    static const char block[4096];
    struct statvfs facts;
    if (statvfs("/dev/shm", &facts) != 0 || facts.f_blocks * facts.f_frsize != PRIVATE_SHM_BYTES)
        give_up("/dev/shm is not the suite's own");
    int file = open("/dev/shm", O_TMPFILE | O_WRONLY, 0600);
    while (write(file, block, sizeof block) > 0)
        continue;
    if (errno != ENOSPC)
        give_up("cannot fill /dev/shm");
}

static inline void leave_descriptors(int spare)
{
    int limit = 0;
    while (fcntl(limit, F_GETFD) != -1 || spare-- > 0)
        limit++;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)limit, (rlim_t)limit}) != 0)
        give_up("cannot lower the limit on descriptors");
}

static inline void deny(unsigned one, unsigned other)
{
    if (!deny_calls(one, other))
        give_up("cannot install a seccomp filter");
}

/* Collective. */
static inline void impose(const char *hardship, int number)
{
    int sent[MAX_RANKS] = {0};
    int received[MAX_RANKS];
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, WORLD); /* the host connects on demand */
    if (strcmp(hardship, "full-shm") == 0) {
        fill_dev_shm();
    } else if (strcmp(hardship, "descriptors") == 0) {
        if (me == 1)
            leave_descriptors(number);
    } else if (strcmp(hardship, "no-cma") == 0) {
        deny(SYS_process_vm_readv, SYS_process_vm_writev);
    } else if (strcmp(hardship, "no-cma-writes") == 0) {
        deny(SYS_process_vm_writev, SYS_process_vm_writev);
    } else if (strcmp(hardship, "no-userfaultfd") == 0) {
        deny(SYS_userfaultfd, SYS_userfaultfd);
    } else {
        give_up("no such hardship");
    }
    MPI_Barrier(WORLD);
}

#endif
