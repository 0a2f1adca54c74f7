/* What is kept for each communicator that has had a window, so that only the first window pays for
 * a private copy of it and for the engine's team. */
#ifndef CH3RMA_HOST_COMM_H
#define CH3RMA_HOST_COMM_H

#include "ch3/host/internals.h"
#include "ch3/rma/engine.h"

struct ch3rma_comm {
    host_comm *original; /* the application's; NULL once that is destroyed */
    host_comm *copy;     /* NULL while the communicator is left to the host */
    struct {
        struct ch3rma_team *team;
        bool declined;
    } kinds[2]; /* for ordinary windows, and for shared ones */
    size_t windows;
    struct ch3rma_comm *next;

    /* From a process to its rank: a subtraction if they are consecutive, or else a hash table. */
    uint64_t first_process;
    int *slots;
    unsigned slot_bits;
};

/* Collective; all ranks get the same status. After OK, release the result when its window goes. */
ch3rma_status ch3rma_comm_acquire(host_comm *original, bool shared, struct ch3rma_comm **acquired);
void ch3rma_comm_release(struct ch3rma_comm *comm);

/* The rank of each of the group's members; -1 for a process outside the communicator. */
void ch3rma_comm_translate(const struct ch3rma_comm *comm, host_group *group, int *ranks);

/* Drops the communicators that the application never freed. */
void ch3rma_comms_stop(void);

#endif
