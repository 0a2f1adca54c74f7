/* From an operation in MPI's terms to the engine. */
#ifndef CH3RMA_HOST_OPERATION_H
#define CH3RMA_HOST_OPERATION_H

#include "ch3/host/datatype.h"
#include "ch3/rma/engine.h"

struct ch3rma_side {
    const void *base;
    MPI_Aint count;
    MPI_Datatype type;
};

/* The members mean what they do in struct ch3rma_operation. */
struct ch3rma_call {
    enum ch3rma_kind kind;
    MPI_Op op;
    int rank;
    MPI_Aint displacement;
    struct ch3rma_side source, result, target;
    const void *compare;
};

/* `request` is NULL, or receives a request if all goes well. */
ch3rma_status ch3rma_call_issue(struct ch3rma_window *engine, const struct ch3rma_call *call,
                                host_request **request);

/* For a new request that the engine did not take. */
static inline void ch3rma_request_discard(host_request *request)
{
    ch3rma_host_complete((struct ch3rma_host_request *)request, CH3RMA_OK);
    host_request_release(request);
}

static inline struct ch3rma_call ch3rma_call_put(struct ch3rma_side source, int rank,
                                                 MPI_Aint displacement, struct ch3rma_side target)
{
    return (struct ch3rma_call){.kind = CH3RMA_PUT,
                                .op = MPI_REPLACE,
                                .rank = rank,
                                .displacement = displacement,
                                .source = source,
                                .target = target};
}

static inline struct ch3rma_call ch3rma_call_get(struct ch3rma_side result, int rank,
                                                 MPI_Aint displacement, struct ch3rma_side target)
{
    return (struct ch3rma_call){.kind = CH3RMA_GET,
                                .op = MPI_REPLACE,
                                .rank = rank,
                                .displacement = displacement,
                                .result = result,
                                .target = target};
}

static inline struct ch3rma_call ch3rma_call_accumulate(struct ch3rma_side source, int rank,
                                                        MPI_Aint displacement,
                                                        struct ch3rma_side target, MPI_Op op)
{
    return (struct ch3rma_call){.kind = CH3RMA_ACCUMULATE,
                                .op = op,
                                .rank = rank,
                                .displacement = displacement,
                                .source = source,
                                .target = target};
}

static inline struct ch3rma_call ch3rma_call_get_accumulate(struct ch3rma_side source,
                                                            struct ch3rma_side result, int rank,
                                                            MPI_Aint displacement,
                                                            struct ch3rma_side target, MPI_Op op)
{
    return (struct ch3rma_call){.kind = CH3RMA_GET_ACCUMULATE,
                                .op = op,
                                .rank = rank,
                                .displacement = displacement,
                                .source = source,
                                .result = result,
                                .target = target};
}

static inline struct ch3rma_call ch3rma_call_compare_and_swap(const void *from, const void *compare,
                                                              void *result, MPI_Datatype type,
                                                              int rank, MPI_Aint displacement)
{
    return (struct ch3rma_call){.kind = CH3RMA_COMPARE_AND_SWAP,
                                .op = MPI_REPLACE,
                                .rank = rank,
                                .displacement = displacement,
                                .source = {from, 1, type},
                                .result = {result, 1, type},
                                .target = {NULL, 1, type},
                                .compare = compare};
}

#define CH3RMA_SIDE(base, count, type) ((struct ch3rma_side){(base), (count), (type)})

#endif
