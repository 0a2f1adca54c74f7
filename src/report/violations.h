/* The job's one warning about the erroneous calls that were tolerated. */
#ifndef CH3RMA_REPORT_VIOLATIONS_H
#define CH3RMA_REPORT_VIOLATIONS_H

#include "api/types.h"

/* From any thread. */
void ch3rma_violation_note(enum ch3rma_violation violation);

/* Takes this rank's notes: 1 for each violation that it has met, else 0. */
void ch3rma_violations_take(int64_t met[CH3RMA_VIOLATIONS]);

/* Prints one line, or nothing if all are 0. */
void ch3rma_violations_warn(const int64_t met[CH3RMA_VIOLATIONS]);

#endif
