/* ch3rma-fabric, which `ch3rma-info --fabric` becomes. It uses public MPI-3.1 calls alone, so that
 * it serves every form of the engine. */
#ifndef CH3RMA_TOOLS_FABRIC_H
#define CH3RMA_TOOLS_FABRIC_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { EXIT_USAGE = 2, HOST_NAME_BYTES = 64, TEXT_BYTES = 320 };

/* ---- job.c ---- */

struct job {
    MPI_Comm comm; /* the world, in an order that deals ranks to the nodes in turn */
    int rank, size;
    int nodes;
    char host[HOST_NAME_BYTES];
    double seconds; /* for the checks */
};

extern struct job job;

/* From now on an MPI error, or a step that does not end, gives a verdict and ends the job. */
void job_start(double seconds);
void job_watch_comm(MPI_Comm comm);
void job_watch_window(MPI_Win win);

/* Names what all ranks do next, and gives it a fresh time limit. */
__attribute__((format(printf, 1, 2))) void job_step(const char *format, ...);
void job_finish(void);

/* Never NULL. */
void *job_allocate(size_t bytes);

/* Collective. `text` is empty at a rank with nothing to say. If any has something, all get the
 * first such text and true. */
bool job_first_text(char text[TEXT_BYTES]);

/* Collective: rank 0's. */
bool job_follow(bool decision);

/* ---- checks.c. Collective; rank 0 prints a table. ---- */

/* False if any was wrong. */
bool check_bytes(void);

/* ---- timings.c. Collective; rank 0 prints a table. ---- */

void compare_speeds(void);

#endif
