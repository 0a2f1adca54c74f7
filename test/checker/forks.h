/* A thread that forks at random moments. Each fork moves the process's shared pages out, under
 * whatever is running, and traffic then moves them in again. */
#ifndef CH3RMA_TEST_CHECKER_FORKS_H
#define CH3RMA_TEST_CHECKER_FORKS_H

void forks_start(long seed);
void forks_stop(void);

#endif
