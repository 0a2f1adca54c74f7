/* Runs a rank's share of a program through MPI, and compares what it sees with the model. */
#ifndef CH3RMA_CHECKER_RUN_H
#define CH3RMA_CHECKER_RUN_H

#include "program.h"

enum { MOST_TICKETS = 256, GUARD_BYTES = 64, GUARD = 0xc7 };

/* ---- memory.c ---- */

struct memory {
    char *base; /* between two guards */
    size_t bytes;
    enum housing housing;
    struct slot *slot; /* of remapped memory */
};

/* Filled with GUARD. */
struct memory memory_take(enum housing housing, size_t bytes);

/* Checks the guards. */
void memory_return(const struct memory *memory);

/* ---- window.c ---- */

struct window {
    const struct window_plan *plan;
    MPI_Comm comm;
    int self, ranks;
    MPI_Win win;
    char *base;
    struct memory memory;                /* unless MPI allocated it */
    MPI_Aint addresses[MAX_RANKS];       /* if it is dynamic */
    unsigned char tickets[MOST_TICKETS]; /* how often this rank drew each */
};

void window_open(struct window *window, const struct job *job);
void window_reattach(struct window *window);
void window_check_and_close(struct window *window);
MPI_Aint displacement_of(const struct window *window, int target, int offset);

/* ---- transfer.c ---- */

void issue(const struct window *window, struct transfer *transfer);
void check_and_retire(struct transfer *transfer, bool polling);

/* ---- ledger.c ---- */

void visit_ledger(struct window *window, const struct step *step);
void draw_tickets(struct window *window, const struct step *step);
void check_tickets(struct window *window, const struct step *step);

/* ---- run.c ---- */

/* Window i lives on comms[i]. */
void run(const struct job *job, const struct program *program, const MPI_Comm *comms);

#endif
