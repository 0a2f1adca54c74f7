/* A program as text, for finding out why its seed fails. */
#include "program.h"

#include <stdio.h>

static const char *const housings[] = {"heap", "Alloc_mem", "unmapped and mapped", "mapped over",
                                       "discarded"};
static const char *const calls[] = {
    "put", "get", "accumulate", "get_accumulate", "fetch_and_op", "compare_and_swap"};

static void print_window(const struct job *job, const struct window_plan *window, int index)
{
    static const char *const flavors[] = {"allocate", "create", "dynamic", "shared"};
    printf("window %d: %s%s%s, granularity %d\n", index, flavors[window->flavor],
           window->unordered ? ", unordered" : "", window->scattered ? ", scattered" : "",
           window->granularity);
    for (int rank = 0; rank < job->ranks; rank++) {
        const struct part *part = &window->parts[rank];
        printf("  rank %d (%d in the job): %d bytes, unit %d, %s\n", rank,
               (rank + index) % job->ranks, part->bytes, part->unit, housings[part->housing]);
    }
}

static void print_transfer(const struct transfer *transfer)
{
    const struct shape *target = transfer->at_target;
    int begin = transfer->anchor - target->before;
    if (transfer->at_source && transfer->at_source->count < target->count)
        printf(" with only %d at the source,", transfer->at_source->count);
    printf(" %s%s %s of %d %s at rank %d, bytes %d to %d; target %s (%d x %d blocks), source %s, "
           "result %s, %s%s",
           transfer->by_request ? "request " : "", calls[transfer->call], op_name(transfer->op),
           target->count, target->element->name, transfer->target, begin, begin + target->span,
           shape_name(target), target->repeats, target->blocks, shape_name(transfer->at_source),
           shape_name(transfer->at_result), housings[transfer->housing],
           transfer->from_bottom ? ", MPI_BOTTOM" : "");
}

static void print_details(const struct step *step)
{
    const struct ledger *ledger = step->ledger;
    if (step->transfer)
        print_transfer(step->transfer);
    else if (step->patch.data)
        printf(" bytes %d to %d", step->patch.offset, step->patch.offset + step->patch.bytes);
    else if (ledger)
        printf(" %d words at rank %d, byte %d; %d times, visit %d, call %d", ledger->words,
               ledger->target, ledger->offset, step->count, step->visit, step->call);
    else if (step->action == POST || step->action == START)
        printf(" group %#x", step->group);
    else if (step->action >= LOCK && step->action <= RECEIVE && step->action != SYNC)
        printf(" %d%s", step->peer, step->exclusive ? " exclusive" : "");
    if (step->assertions)
        printf(" assertions %#x", step->assertions);
}

void print_program(const struct job *job, const struct program *program)
{
    static const char *const actions[ACTIONS] = {
        "issue",       "retire",   "load",         "store",        "fence",   "post",
        "start",       "complete", "wait",         "lock",         "unlock",  "flush",
        "flush_local", "sync",     "send",         "receive",      "barrier", "reattach",
        "fork",        "visit",    "draw tickets", "check tickets"};
    for (int i = 0; i < program->window_count; i++)
        print_window(job, &program->windows[i], i);
    printf("%s; rank -1 is every rank\n",
           program->thread_per_window ? "a thread for each window" : "one thread");
    for (int i = 0; i < program->steps.count; i++) {
        const struct step *step = &program->steps.list[i];
        printf("%d: window %d, rank %d%s: %s", i, step->window, step->rank, step->strand ? "'" : "",
               actions[step->action]);
        print_details(step);
        putchar('\n');
    }
    (void)fflush(stdout);
}
