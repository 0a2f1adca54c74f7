/* Every wait and test call, with statuses and without, treats an array that mixes one-sided,
 * two-sided, collective, inactive and null requests as the host does.
 * ranks: 2
 * also with: CASE_THREADS=multiple
 * stock: passes
 */
#include "completions.h"

enum kind { RGET, NONE, RECEIVE, RPUT, SEND, RACCUMULATE, TO_PROC_NULL, RGET_ACCUMULATE, KINDS };
enum { FIRST_VALUE = 1000, LATE_TAG = MOST_REQUESTS, RUBBISH = 0x55 };

#ifdef OPEN_MPI
#define NEGATIVE_COUNT_CLASS MPI_ERR_ARG
#else
#define NEGATIVE_COUNT_CLASS MPI_ERR_COUNT
#endif

static const struct window *window;
static struct outcome outcome;

/* Request i works on word i. */
static void start(enum kind kind, int i, long *value, MPI_Request *request)
{
    static const long zero;
    const int peer = 1 - me;
    const MPI_Aint word = at(window, peer, (size_t)i * sizeof(long));
    MPI_Win win = window->win;
    *value = kind == RPUT || kind == SEND ? FIRST_VALUE + i : -1;
    *request = MPI_REQUEST_NULL;
    if (kind == RGET)
        MPI_Rget(value, 1, MPI_LONG, peer, word, 1, MPI_LONG, win, request);
    else if (kind == RPUT)
        MPI_Rput(value, 1, MPI_LONG, peer, word, 1, MPI_LONG, win, request);
    else if (kind == RACCUMULATE)
        MPI_Raccumulate(&zero, 1, MPI_LONG, peer, word, 1, MPI_LONG, MPI_SUM, win, request);
    else if (kind == RGET_ACCUMULATE)
        MPI_Rget_accumulate(&zero, 1, MPI_LONG, value, 1, MPI_LONG, peer, word, 1, MPI_LONG,
                            MPI_SUM, win, request);
    else if (kind == TO_PROC_NULL)
        MPI_Rget(value, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, win, request);
    else if (kind == RECEIVE)
        MPI_Irecv(value, 1, MPI_LONG, MPI_ANY_SOURCE, i + SEND - RECEIVE, WORLD, request);
    else if (kind == SEND)
        MPI_Issend(value, 1, MPI_LONG, peer, i, WORLD, request);
    CHECK((*request == MPI_REQUEST_NULL) == (kind == NONE), "kind %d gave no request", kind);
}

static void check_status(const MPI_Status *status, int source, int tag, int longs)
{
    int count;
    int cancelled;
    MPI_Get_count(status, MPI_LONG, &count);
    MPI_Test_cancelled(status, &cancelled);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && count == longs && !cancelled,
          "the status has source %d, tag %d and count %d", status->MPI_SOURCE, status->MPI_TAG,
          count);
}

static void mixed_array(enum completion completion, bool with_status, int count, bool one_sided)
{
    MPI_Request requests[MOST_REQUESTS];
    MPI_Status statuses[MOST_REQUESTS];
    long values[MOST_REQUESTS];
    int codes[MOST_REQUESTS];
    enum kind kinds[MOST_REQUESTS];
    for (int i = 0; i < count; i++) {
        kinds[i] = (enum kind)(i % KINDS);
        if (one_sided && (kinds[i] == SEND || kinds[i] == RECEIVE))
            kinds[i] = RGET;
        start(kinds[i], i, &values[i], &requests[i]);
    }
    if (!one_sided)
        MPI_Ibarrier(WORLD, &requests[NONE]);
    complete_all(completion, count, requests, with_status ? statuses : NULL, codes);
    for (int i = 0; i < count; i++) {
        const int sender = i + SEND - RECEIVE;
        CHECK(codes[i] == MPI_SUCCESS, "request %d failed", i);
        if (kinds[i] == RGET || kinds[i] == RGET_ACCUMULATE)
            CHECK(values[i] == FIRST_VALUE + i, "request %d fetched %ld", i, values[i]);
        if (kinds[i] == RECEIVE)
            CHECK(values[i] == FIRST_VALUE + sender, "request %d received %ld", i, values[i]);
        if (kinds[i] == RECEIVE && with_status)
            check_status(&statuses[i], 1 - me, sender, 1);
    }
    MPI_Win_flush_all(window->win);
}

/* Null and inactive requests give an empty status or no index, and the inactive one stays. */
static void nothing_active(enum completion completion, bool with_status)
{
#ifdef MVAPICH2_VERSION
    if (completion > TEST && completion != WAITALL)
        return; /* its own forms of these mistake an inactive request for a pending or failed one */
#endif
    for (int inactive = 0; inactive < 2; inactive++) {
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Recv_init(NULL, 0, MPI_LONG, 1 - me, 0, WORLD, &requests[inactive]);
        memset(&outcome, RUBBISH, sizeof outcome);
        call_once(completion, 2, requests, with_status, &outcome);
        const int wanted = completion <= TEST ? 1 : completion >= WAITALL ? 2 : MPI_UNDEFINED;
        CHECK(outcome.code == MPI_SUCCESS && outcome.count == wanted, "it reported %d",
              outcome.count);
        if (with_status && wanted != MPI_UNDEFINED)
            check_status(&outcome.statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        CHECK(requests[inactive] != MPI_REQUEST_NULL, "an inactive request was freed");
        MPI_Request_free(&requests[inactive]);
    }
    if (completion > TEST) {
        call_once(completion, 0, NULL, with_status, &outcome);
        CHECK(outcome.code == MPI_SUCCESS &&
                  outcome.count == (completion >= WAITALL ? 0 : MPI_UNDEFINED),
              "an empty array gave %d", outcome.count);
    }
}

/* The receive cannot complete yet. Only the any and some forms may finish the get before it. */
static void one_is_pending(enum completion completion, bool with_status)
{
    MPI_Request requests[2];
    long late = -1;
    long value;
    int codes[2];
    int done = 0;
    MPI_Irecv(&late, 1, MPI_LONG, me, LATE_TAG, WORLD, &requests[0]);
    start(RGET, 0, &value, &requests[1]);
    if (completion == TEST || completion == TESTALL) {
        while (!done)
            MPI_Request_get_status(requests[1], &done, MPI_STATUS_IGNORE);
        CHECK(value == FIRST_VALUE, "MPI_Request_get_status came before the data");
        call_once(completion, 2, requests, with_status, &outcome);
        CHECK(outcome.count == 0 && requests[1] != MPI_REQUEST_NULL, "a request was completed");
    } else if (completion != WAIT && completion != WAITALL) {
        do
            call_once(completion, 2, requests, with_status, &outcome);
        while (outcome.count == 0);
        CHECK(outcome.count == 1 && outcome.indices[0] == 1, "it reported %d", outcome.indices[0]);
        CHECK(requests[1] == MPI_REQUEST_NULL && value == FIRST_VALUE, "the get is not complete");
    }
    CHECK(requests[0] != MPI_REQUEST_NULL, "the pending receive is gone");
    MPI_Send(&(long){LATE_TAG}, 1, MPI_LONG, me, LATE_TAG, WORLD);
    requests[1] = MPI_Request_f2c(MPI_Request_c2f(requests[1]));
    complete_all(completion, 2, requests, NULL, codes);
    CHECK(late == LATE_TAG && value == FIRST_VALUE, "they gave %ld and %ld", late, value);
}

/* A receive's error is its own, and a wrong argument is the host's error. */
static void errors_come_back(enum completion completion)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    long values[3] = {0};
    int codes[3];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    start(RGET, 0, &values[0], &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_LONG, 1 - me, LATE_TAG + 1, WORLD, &requests[1]);
    start(RGET, 2, &values[2], &requests[2]);
    MPI_Send((long[]){1, 2}, 2, MPI_LONG, 1 - me, LATE_TAG + 1, WORLD);
    complete_all(completion, 3, requests, statuses, codes);
    CHECK(!codes[0] && class_of(codes[1]) == MPI_ERR_TRUNCATE && !codes[2],
          "the classes are %d, %d and %d", class_of(codes[0]), class_of(codes[1]),
          class_of(codes[2]));
    CHECK(values[0] == FIRST_VALUE && values[2] == FIRST_VALUE + 2, "the gets are not complete");

    call_once(completion, 1, NULL, true, &outcome);
    CHECK(outcome.code != MPI_SUCCESS, "a null pointer was accepted");
    if (completion > TEST) {
        call_once(completion, -1, requests, true, &outcome);
        CHECK(class_of(outcome.code) == NEGATIVE_COUNT_CLASS, "a negative count gave %d",
              outcome.code);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void test(enum flavor flavor)
{
    struct window opened = window_open(flavor, MOST_REQUESTS * sizeof(long));
    window = &opened;
    MPI_Win_lock_all(0, opened.win);
    for (int i = 0; i < MOST_REQUESTS; i++)
        ((long *)opened.memory)[i] = FIRST_VALUE + i;
    settle(opened.win);
    for (enum completion completion = 0; completion < COMPLETIONS; completion++) {
        stage = completion_name(completion);
        for (int with_status = 0; with_status < 2; with_status++) {
            mixed_array(completion, with_status, 1, true);
            mixed_array(completion, with_status, KINDS, true);
            mixed_array(completion, with_status, with_status ? MOST_REQUESTS : KINDS, false);
            nothing_active(completion, with_status);
            one_is_pending(completion, with_status);
        }
        errors_come_back(completion);
    }
    MPI_Win_unlock_all(opened.win);
    window_close(&opened);
    window = NULL;
}

int main(void)
{
    begin(2, variable_is("CASE_THREADS", "multiple") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
