/* However a program goes wrong (a wrong value, an MPI error, a crash, a hang), the job ends with a
 * line that says how to replay it. */
#ifndef CH3RMA_CHECKER_FAILURE_H
#define CH3RMA_CHECKER_FAILURE_H

#include <mpi.h>
#include <stddef.h>

/* After MPI_Init. */
void failure_prepare(void);
void failure_watch_window(MPI_Win win);

/* `options` are the words of the command line that shape programs. */
void failure_note_seed(long seed, const char *options);
void failure_note_step(int step);

__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);
void expect_same(const char *what, const void *found, const void *wanted, size_t bytes);

#endif
