/* Where a transfer's elements lie on one side, both as the model walks them and as an MPI datatype.
 * Offsets count elements from the anchor: the address or displacement that the call is given. */
#ifndef CH3RMA_CHECKER_SHAPE_H
#define CH3RMA_CHECKER_SHAPE_H

#include "element.h"

enum form { PLAIN, CONTIGUOUS, VECTOR, SUBARRAY, INDEXED, STRUCT };

enum { DIMENSIONS = 3 };

struct shape {
    const struct element *element;
    enum form form;
    int count;          /* of all elements */
    int repeats, pitch; /* the call's count, and the datatype's extent */
    int blocks;         /* in one repeat */
    int *offsets, *lengths;
    int sizes[DIMENSIONS], subsizes[DIMENSIONS], starts[DIMENSIONS]; /* of a subarray */
    int before,
        span; /* bytes ahead of the anchor, and bytes from there to the last element's end */
};

const struct shape *plain_shape(const struct element *element, int count);
const struct shape *draw_shape(const struct element *element, int count);
const char *shape_name(const struct shape *shape);

void gather(const struct shape *shape, char *packed, const char *anchor);
void scatter(const struct shape *shape, enum op op, char *anchor, const char *packed);

/* Committed; the caller frees it unless the shape is plain. */
MPI_Datatype shape_datatype(const struct shape *shape);

#endif
