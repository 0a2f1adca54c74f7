/* Every wait and test call behind one function. */
#ifndef CH3RMA_TEST_COMPLETIONS_H
#define CH3RMA_TEST_COMPLETIONS_H

#include "case.h"

enum completion { WAIT, TEST, WAITANY, TESTANY, WAITSOME, TESTSOME, WAITALL, TESTALL, COMPLETIONS };
enum { MOST_REQUESTS = 200 };

static inline const char *completion_name(enum completion completion)
{
    static const char *const names[COMPLETIONS] = {"MPI_Wait",    "MPI_Test",     "MPI_Waitany",
                                                   "MPI_Testany", "MPI_Waitsome", "MPI_Testsome",
                                                   "MPI_Waitall", "MPI_Testall"};
    return names[completion];
}

/* What one call reported. The statuses are in the order of the indices. */
struct outcome {
    int code;
    int count; /* MPI_UNDEFINED if the call found no active request */
    int indices[MOST_REQUESTS];
    MPI_Status statuses[MOST_REQUESTS];
};

/* One call. MPI_Wait and MPI_Test are given the first request only. */
static inline void call_once(enum completion completion, int count, MPI_Request *requests,
                             bool with_status, struct outcome *outcome)
{
    MPI_Status *one = with_status ? outcome->statuses : MPI_STATUS_IGNORE;
    MPI_Status *many = with_status ? outcome->statuses : MPI_STATUSES_IGNORE;
    int *indices = outcome->indices;
    int done = 1;
    int found = completion < WAITSOME ? 1 : count;
    for (int i = 0; i < MOST_REQUESTS; i++)
        indices[i] = i;
    switch (completion) {
    case WAIT:
        outcome->code = MPI_Wait(requests, one);
        break;
    case TEST:
        outcome->code = MPI_Test(requests, &done, one);
        break;
    case WAITANY:
        outcome->code = MPI_Waitany(count, requests, indices, one);
        break;
    case TESTANY:
        outcome->code = MPI_Testany(count, requests, indices, &done, one);
        break;
    case WAITSOME:
        outcome->code = MPI_Waitsome(count, requests, &found, indices, many);
        break;
    case TESTSOME:
        outcome->code = MPI_Testsome(count, requests, &found, indices, many);
        break;
    case WAITALL:
        outcome->code = MPI_Waitall(count, requests, many);
        break;
    default:
        outcome->code = MPI_Testall(count, requests, &done, many);
    }
    if (indices[0] == MPI_UNDEFINED)
        found = MPI_UNDEFINED;
    outcome->count = done || outcome->code != MPI_SUCCESS ? found : 0;
}

static inline int class_of(int code)
{
    int found;
    MPI_Error_class(code, &found);
    return found;
}

/* Repeats the call until every request is null, and gives each one's status and error. Without
 * statuses, a call on several requests cannot tell which has failed. No request may be persistent.
 */
static inline void complete_all(enum completion completion, int count, MPI_Request *requests,
                                MPI_Status *statuses, int *codes)
{
    static struct outcome outcome;
    bool active[MOST_REQUESTS];
    for (int i = 0; i < count; i++) {
        active[i] = requests[i] != MPI_REQUEST_NULL;
        codes[i] = MPI_SUCCESS;
    }
    for (int first = 0; first < count;) {
        if (!active[first]) {
            first++;
            continue;
        }
        const int skipped = completion <= TEST ? first : 0;
        call_once(completion, count, requests + skipped, statuses != NULL, &outcome);
        if (outcome.count == MPI_UNDEFINED)
            give_up("an active request was overlooked");
        const bool in_status = statuses && class_of(outcome.code) == MPI_ERR_IN_STATUS;
        for (int i = 0; i < outcome.count; i++) {
            const int index = skipped + outcome.indices[i];
            const int code = in_status ? outcome.statuses[i].MPI_ERROR : outcome.code;
            CHECK(active[index] || completion >= WAITALL, "request %d was reported twice", index);
            if (!active[index] || class_of(code) == MPI_ERR_PENDING)
                continue;
            /* After an error, MPICH 5's MPI_Testall frees no request. */
            if (completion == TESTALL && in_status && requests[index] != MPI_REQUEST_NULL)
                MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
            if (requests[index] != MPI_REQUEST_NULL)
                give_up("a completed request is not null");
            active[index] = false;
            codes[index] = code;
            if (statuses)
                statuses[index] = outcome.statuses[i];
        }
    }
}

#endif
