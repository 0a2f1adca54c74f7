/* What the tests of wrong calls share: every transfer behind one function, and checks that a call
 * was refused with the right class and words, touched nothing, and left the window usable. */
#ifndef CH3RMA_TEST_WRONG_H
#define CH3RMA_TEST_WRONG_H

#include "case.h"

#include <ctype.h>

enum call {
    PUT,
    GET,
    RPUT,
    RGET,
    ACCUMULATE,
    GET_ACCUMULATE,
    RACCUMULATE,
    RGET_ACCUMULATE,
    FETCH_AND_OP,
    COMPARE_AND_SWAP,
    CALLS
};

enum { BUFFER_BYTES = 1 << 20, SOURCE_BYTE = 0x5a };

struct transfer {
    MPI_Win win;
    int rank;
    MPI_Aint displacement;
    int count, target_count; /* the calls on one element ignore these */
    MPI_Datatype type, target_type;
    MPI_Op op;
};

static _Alignas(16) char source_buffer[BUFFER_BYTES];
static _Alignas(16) char result_buffer[BUFFER_BYTES];

static inline const char *call_name(enum call call)
{
    static const char *const names[CALLS] = {"MPI_Put",          "MPI_Get",
                                             "MPI_Rput",         "MPI_Rget",
                                             "MPI_Accumulate",   "MPI_Get_accumulate",
                                             "MPI_Raccumulate",  "MPI_Rget_accumulate",
                                             "MPI_Fetch_and_op", "MPI_Compare_and_swap"};
    return names[call];
}

static inline struct transfer longs(MPI_Win win, int rank, MPI_Aint displacement, int count)
{
    return (struct transfer){win, rank, displacement, count, count, MPI_LONG, MPI_LONG, MPI_SUM};
}

static inline int start_call(enum call call, const struct transfer *t, MPI_Request *request)
{
    static const long zero[2];
    const void *from = source_buffer;
    void *to = result_buffer;
    switch (call) {
    case PUT:
        return MPI_Put(from, t->count, t->type, t->rank, t->displacement, t->target_count,
                       t->target_type, t->win);
    case GET:
        return MPI_Get(to, t->count, t->type, t->rank, t->displacement, t->target_count,
                       t->target_type, t->win);
    case RPUT:
        return MPI_Rput(from, t->count, t->type, t->rank, t->displacement, t->target_count,
                        t->target_type, t->win, request);
    case RGET:
        return MPI_Rget(to, t->count, t->type, t->rank, t->displacement, t->target_count,
                        t->target_type, t->win, request);
    case ACCUMULATE:
        return MPI_Accumulate(from, t->count, t->type, t->rank, t->displacement, t->target_count,
                              t->target_type, t->op, t->win);
    case GET_ACCUMULATE:
        return MPI_Get_accumulate(from, t->count, t->type, to, t->count, t->type, t->rank,
                                  t->displacement, t->target_count, t->target_type, t->op, t->win);
    case RACCUMULATE:
        return MPI_Raccumulate(from, t->count, t->type, t->rank, t->displacement, t->target_count,
                               t->target_type, t->op, t->win, request);
    case RGET_ACCUMULATE:
        return MPI_Rget_accumulate(from, t->count, t->type, to, t->count, t->type, t->rank,
                                   t->displacement, t->target_count, t->target_type, t->op, t->win,
                                   request);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(from, to, t->type, t->rank, t->displacement, t->op, t->win);
    default:
        return MPI_Compare_and_swap(from, zero, to, t->type, t->rank, t->displacement, t->win);
    }
}

/* Waits for the request, if the call gives one. Returns the first error. */
static inline int attempt(enum call call, const struct transfer *transfer)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int code = start_call(call, transfer, &request);
    return code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code;
}

/* As a whole word, so that "rank 1" is not found in "rank 12", nor "8" in "4096 to 8192". */
static inline bool mentions(const char *text, const char *words)
{
    for (const char *hit = strstr(text, words); hit; hit = strstr(hit + 1, words)) {
        char next = hit[strlen(words)];
        bool starts = hit == text || !isalnum((unsigned char)hit[-1]);
        if (starts && !isalnum((unsigned char)next) && next != '_')
            return true;
    }
    return false;
}

/* The message must mention each part of the text that the format makes; '|' separates parts. */
#define CHECK_REFUSED(code, wanted_class, ...)                                                     \
    check_refused(__LINE__, code, wanted_class, __VA_ARGS__)

__attribute__((format(printf, 4, 5))) static inline void
check_refused(int line, int code, int wanted_class, const char *format, ...)
{
    char parts[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(parts, sizeof parts, format, arguments);
    va_end(arguments);

    char message[MPI_MAX_ERROR_STRING];
    int found_class;
    int length;
    MPI_Error_class(code, &found_class);
    MPI_Error_string(code, message, &length);
    if (found_class != wanted_class) {
        complain(line, "%s: class %d, not %d: %s", parts, found_class, wanted_class, message);
        return;
    }
    char *rest = parts;
    for (const char *part; (part = strsep(&rest, "|"));)
        if (!mentions(message, part))
            complain(line, "\"%s\" is missing from: %s", part, message);
}

#define CHECK_ACCEPTED(call) CHECK((call) == MPI_SUCCESS, "%s failed", #call)

static inline bool all_zero(const void *memory, size_t bytes)
{
    const char *first = memory;
    return !bytes || (!first[0] && !memcmp(first, first + 1, bytes - 1));
}

static inline struct window forgiving_window(enum flavor flavor, size_t bytes)
{
    struct window window = window_open(flavor, bytes);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    memset(source_buffer, SOURCE_BYTE, sizeof source_buffer);
    return window;
}

/* Collective, with no epoch open. Closes the window. */
static inline void check_untouched_and_usable(struct window *window, size_t bytes)
{
    MPI_Barrier(WORLD);
    CHECK_ACCEPTED(MPI_Win_lock_all(0, window->win));
    CHECK(all_zero(window->memory, bytes), "a wrong call wrote to the window");
    CHECK(all_zero(result_buffer, sizeof result_buffer), "a wrong call wrote a result");
    settle(window->win);
    for (int rank = 0; rank < ranks; rank++)
        add_to_word(window, rank, 0, 1);
    CHECK_ACCEPTED(MPI_Win_unlock_all(window->win));
    MPI_Barrier(WORLD);
    CHECK(own_word(window, 0) == ranks, "the window no longer works");
    window_close(window);
}

#endif
