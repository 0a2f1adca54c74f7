/* One transfer, from its call until its buffers are the program's again. */
#include "failure.h"
#include "run.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

struct flight {
    struct memory source, result;
    MPI_Request request;
};

struct side {
    void *address;
    int count;
    MPI_Datatype type;
    bool derived;
};

static struct side describe(const struct shape *shape, char *memory, bool from_bottom)
{
    if (!shape)
        return (struct side){.type = MPI_BYTE};
    bool plain = shape->form == PLAIN;
    struct side side = {memory ? memory + shape->before : NULL,
                        plain ? shape->count : shape->repeats, shape_datatype(shape), !plain};
    if (!from_bottom)
        return side;
    MPI_Aint address;
    MPI_Datatype absolute;
    MPI_Get_address(side.address, &address);
    MPI_Type_create_hindexed(1, &side.count, &address, side.type, &absolute);
    MPI_Type_commit(&absolute);
    if (side.derived)
        MPI_Type_free(&side.type);
    return (struct side){MPI_BOTTOM, 1, absolute, true};
}

struct arguments {
    struct side source, result, target;
    int rank;
    MPI_Aint displacement;
    MPI_Op op;
    MPI_Win win;
};

#define SIDE(side) (side).address, (side).count, (side).type
#define TARGET(a) (a)->rank, (a)->displacement, (a)->target.count, (a)->target.type

static void call_with_request(enum call call, const struct arguments *a, MPI_Request *request)
{
    if (call == PUT)
        MPI_Rput(SIDE(a->source), TARGET(a), a->win, request);
    else if (call == GET)
        MPI_Rget(SIDE(a->result), TARGET(a), a->win, request);
    else if (call == ACCUMULATE)
        MPI_Raccumulate(SIDE(a->source), TARGET(a), a->op, a->win, request);
    else
        MPI_Rget_accumulate(SIDE(a->source), SIDE(a->result), TARGET(a), a->op, a->win, request);
}

static void call_plainly(enum call call, const struct arguments *a, const void *compare)
{
    if (call == PUT)
        MPI_Put(SIDE(a->source), TARGET(a), a->win);
    else if (call == GET)
        MPI_Get(SIDE(a->result), TARGET(a), a->win);
    else if (call == ACCUMULATE)
        MPI_Accumulate(SIDE(a->source), TARGET(a), a->op, a->win);
    else if (call == GET_ACCUMULATE)
        MPI_Get_accumulate(SIDE(a->source), SIDE(a->result), TARGET(a), a->op, a->win);
    else if (call == FETCH_AND_OP)
        MPI_Fetch_and_op(a->source.address, a->result.address, a->target.type, a->rank,
                         a->displacement, a->op, a->win);
    else
        MPI_Compare_and_swap(a->source.address, compare, a->result.address, a->target.type, a->rank,
                             a->displacement, a->win);
}

/* The datatypes are freed at once, as MPI allows, while the transfer may still need them. */
void issue(const struct window *window, struct transfer *transfer)
{
    const struct shape *source = transfer->at_source;
    struct flight *flight = transfer->flight = calloc(1, sizeof *flight);
    if (!flight)
        fail("out of memory");
    if (source) {
        flight->source = memory_take(transfer->housing, source->span);
        scatter(source, REPLACE, flight->source.base + source->before, transfer->data);
    }
    if (transfer->at_result)
        flight->result = memory_take(transfer->housing, transfer->at_result->span);
    struct arguments arguments = {
        describe(source, flight->source.base, transfer->from_bottom),
        describe(transfer->at_result, flight->result.base, transfer->from_bottom),
        describe(transfer->at_target, NULL, false),
        transfer->target,
        displacement_of(window, transfer->target, transfer->anchor),
        op_handle(transfer->op),
        window->win,
    };
    if (transfer->by_request)
        call_with_request(transfer->call, &arguments, &flight->request);
    else
        call_plainly(transfer->call, &arguments, transfer->compare);
    struct side *sides[] = {&arguments.source, &arguments.result, &arguments.target};
    for (int i = 0; i < 3; i++)
        if (sides[i]->derived)
            MPI_Type_free(&sides[i]->type);
}

/* The gaps count too. The buffer is then spoilt, so that a late reader of it shows. */
static void check_buffer(const char *what, const struct memory *buffer, const struct shape *shape,
                         const char *packed)
{
    struct memory wanted = memory_take(HEAP, buffer->bytes);
    scatter(shape, REPLACE, wanted.base + shape->before, packed);
    expect_same(what, buffer->base, wanted.base, buffer->bytes);
    memset(buffer->base, ~GUARD, buffer->bytes);
    memory_return(&wanted);
    memory_return(buffer);
}

static void await(MPI_Request *request, bool polling)
{
    for (int done = !polling; !done; sched_yield())
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

void check_and_retire(struct transfer *transfer, bool polling)
{
    struct flight *flight = transfer->flight;
    if (transfer->by_request)
        await(&flight->request, polling);
    if (transfer->at_result)
        check_buffer("the result", &flight->result, transfer->at_result, transfer->wanted);
    if (transfer->at_source)
        check_buffer("the source", &flight->source, transfer->at_source, transfer->data);
    free(flight);
}
