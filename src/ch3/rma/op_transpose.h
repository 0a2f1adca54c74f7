/* A target that is given a block of a matrix column by column would visit each of its cache lines
 * once for every column. So the origin turns the block, and the target's agent gets rows. */
#ifndef CH3RMA_RMA_OP_TRANSPOSE_H
#define CH3RMA_RMA_OP_TRANSPOSE_H

#include "ch3/rma/op.h"

/* For an operation with layouts. Gives the same by rows, to be released; false if it is of another
 * kind, or memory is short. */
bool ch3rma_op_transpose(const struct ch3rma_operation *op, struct ch3rma_operation *by_rows);
void ch3rma_op_transpose_release(const struct ch3rma_operation *by_rows);

#endif
