/* Stands between the MPI library and the strict NIC's "calm" profile, in a job of two ranks. */
#ifndef CH3RMA_BENCH_TAP_H
#define CH3RMA_BENCH_TAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Zero-copy ---- */

struct tap_span {
    uint64_t start, bytes;
};

void tap_watch(struct tap_span here, struct tap_span there);

/* The bytes so far that RDMA has moved straight between those two spans. */
uint64_t tap_bytes_in_place(void);

/* ---- Lockstep ----
 * Counts round trips without a clock. A request takes one hop to arrive and its completion one more
 * to return, and a hop passes only when both ranks poll in vain. So the hops of a step are those
 * that it waits for, however busy the machine is. */

/* Zeroed memory that both ranks map. */
struct tap_clock {
    _Atomic uint64_t state;       /* hops in the upper half, and changes of any kind in the lower */
    _Atomic uint64_t stuck_in[2]; /* the state in which each rank last polled in vain */
    _Atomic int travelling;
};

/* In lockstep, a rank that waits must do so inside MPI. */
void tap_enter_lockstep(struct tap_clock *clock, int rank);
void tap_leave_lockstep(void);
uint64_t tap_hops(void);

#endif
