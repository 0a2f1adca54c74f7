#include "traffic.h"

#include <inttypes.h>
#include <stdio.h>

enum call { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP };

struct operation {
    const char *name;
    enum call call;
    int most_words;
    bool strided, has_request;
};

enum { WORD = sizeof(uint64_t), MEDIUM = 16385, LARGE = 131075 };

/* Each side of the usual bounds of inline data, a packet, a bounce buffer and a message. */
static const int sizes[] = {1, 3, 27, 65, 511, 2049, MEDIUM, LARGE};

static const struct operation operations[] = {
    {"MPI_Put", PUT, LARGE, false, false},
    {"MPI_Get", GET, LARGE, false, false},
    {"MPI_Accumulate", ACCUMULATE, MEDIUM, false, false},
    {"MPI_Get_accumulate", GET_ACCUMULATE, MEDIUM, false, false},
    {"MPI_Fetch_and_op", FETCH_AND_OP, 1, false, false},
    {"MPI_Compare_and_swap", COMPARE_AND_SWAP, 1, false, false},
    {"a strided MPI_Put", PUT, 2049, true, false},
    {"a strided MPI_Get", GET, 2049, true, false},
    {"a strided MPI_Get_accumulate", GET_ACCUMULATE, 2049, true, false},
    {"MPI_Rput", PUT, MEDIUM, false, true},
    {"MPI_Rget", GET, MEDIUM, false, true},
    {"MPI_Raccumulate", ACCUMULATE, 2049, false, true},
    {"MPI_Rget_accumulate", GET_ACCUMULATE, 2049, false, true},
};

/* One operation of one size. Its words follow the last one's, after one that nothing may touch. */
struct transfer {
    const struct operation *operation;
    int size; /* an index of `sizes` */
    int first, words;
};

/* Steps on from a transfer of all zeros; false after the last. */
static bool next_transfer(struct transfer *transfer)
{
    transfer->first += transfer->words + 1;
    if (transfer->operation == NULL) {
        transfer->operation = operations;
    } else if (transfer->words < transfer->operation->most_words) {
        transfer->size++;
    } else {
        transfer->operation++;
        transfer->size = 0;
    }
    transfer->words = sizes[transfer->size];
    return transfer->operation < operations + LENGTH(operations);
}

size_t traffic_bytes(void)
{
    struct transfer transfer = {0};
    while (next_transfer(&transfer))
        continue;
    return (size_t)transfer.first * WORD;
}

enum buffer { WINDOW, SOURCE, RESULT, BUFFERS };

/* What a word of that rank's buffer holds when the epoch begins. */
static uint64_t initial(const struct traffic *traffic, int rank, enum buffer buffer, int word)
{
    const uint64_t stream =
        (traffic->serial * (uint64_t)job.size + (uint64_t)rank) * BUFFERS + buffer;
    const uint64_t value = ((stream << 24) + (uint64_t)word) * UINT64_C(0x9e3779b97f4a7c15);
    return value ^ value >> 32;
}

void traffic_fill(const struct traffic *traffic)
{
    const int words = (int)(traffic_bytes() / WORD);
    for (int word = 0; word < words; word++) {
        traffic->memory[word] = initial(traffic, job.rank, WINDOW, word);
        traffic->source[word] = initial(traffic, job.rank, SOURCE, word);
        traffic->result[word] = initial(traffic, job.rank, RESULT, word);
    }
}

static void issue(const struct traffic *traffic, const struct transfer *transfer, int count,
                  MPI_Datatype type, const uint64_t *compare, MPI_Request *request)
{
    const uint64_t *from = traffic->source + transfer->first;
    uint64_t *to = traffic->result + transfer->first;
    const int target = traffic->target.rank;
    const MPI_Aint at = traffic->target.base + (MPI_Aint)transfer->first * WORD;
    const enum call call = transfer->operation->call;
    MPI_Win win = traffic->win;
    if (call == FETCH_AND_OP)
        MPI_Fetch_and_op(from, to, type, target, at, MPI_SUM, win);
    else if (call == COMPARE_AND_SWAP)
        MPI_Compare_and_swap(from, compare, to, type, target, at, win);
    else if (call == PUT && request == NULL)
        MPI_Put(from, count, type, target, at, count, type, win);
    else if (call == PUT)
        MPI_Rput(from, count, type, target, at, count, type, win, request);
    else if (call == GET && request == NULL)
        MPI_Get(to, count, type, target, at, count, type, win);
    else if (call == GET)
        MPI_Rget(to, count, type, target, at, count, type, win, request);
    else if (call == ACCUMULATE && request == NULL)
        MPI_Accumulate(from, count, type, target, at, count, type, MPI_SUM, win);
    else if (call == ACCUMULATE)
        MPI_Raccumulate(from, count, type, target, at, count, type, MPI_SUM, win, request);
    else if (request == NULL)
        MPI_Get_accumulate(from, count, type, to, count, type, target, at, count, type, MPI_SUM,
                           win);
    else
        MPI_Rget_accumulate(from, count, type, to, count, type, target, at, count, type, MPI_SUM,
                            win, request);
}

int traffic_issue(const struct traffic *traffic)
{
    static uint64_t compare; /* MPI may read it until the epoch ends */
    MPI_Request requests[LENGTH(operations) * LENGTH(sizes)];
    int issued = 0;
    int pending = 0;
    for (struct transfer transfer = {0}; next_transfer(&transfer);) {
        const struct operation *operation = transfer.operation;
        if (operation->has_request && !traffic->with_requests)
            continue;
        if (operation->call == COMPARE_AND_SWAP)
            compare = initial(traffic, traffic->target.rank, WINDOW, transfer.first);
        MPI_Request *request = operation->has_request ? &requests[pending++] : NULL;
        if (operation->strided) {
            MPI_Datatype even_words;
            MPI_Type_vector((transfer.words + 1) / 2, 1, 2, MPI_UINT64_T, &even_words);
            MPI_Type_commit(&even_words);
            issue(traffic, &transfer, 1, even_words, &compare, request);
            MPI_Type_free(&even_words);
        } else {
            issue(traffic, &transfer, transfer.words, MPI_UINT64_T, &compare, request);
        }
        issued++;
    }
    for (int i = 0; i < pending; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    return issued;
}

static uint64_t expected(const struct traffic *traffic, const struct transfer *transfer,
                         enum buffer buffer, int word)
{
    const struct operation *operation = transfer->operation;
    const int offset = word - transfer->first;
    const uint64_t before = initial(traffic, job.rank, buffer, word);
    if (offset == transfer->words || (operation->strided && offset % 2 != 0) ||
        (operation->has_request && !traffic->with_requests))
        return before;
    if (buffer == RESULT)
        return operation->call == PUT || operation->call == ACCUMULATE
                   ? before
                   : initial(traffic, traffic->target.rank, WINDOW, word);
    if (operation->call == GET)
        return before;
    const uint64_t sent = initial(traffic, traffic->origin.rank, SOURCE, word);
    return operation->call == PUT || operation->call == COMPARE_AND_SWAP ? sent : before + sent;
}

static void check(const struct traffic *traffic, enum buffer buffer, char fault[TEXT_BYTES])
{
    const bool at_target = buffer == WINDOW;
    const uint64_t *words = at_target ? traffic->memory : traffic->result;
    for (struct transfer transfer = {0}; fault[0] == '\0' && next_transfer(&transfer);) {
        for (int word = transfer.first; word <= transfer.first + transfer.words; word++) {
            const uint64_t right = expected(traffic, &transfer, buffer, word);
            const uint64_t found = words[word];
            if (found == right)
                continue;
            (void)snprintf(fault, TEXT_BYTES,
                           "%s of %d bytes from %s to %s left %#" PRIx64 " in place of %#" PRIx64
                           " at offset %d of the %s",
                           transfer.operation->name, transfer.words * WORD,
                           at_target ? traffic->origin.host : job.host,
                           at_target ? job.host : traffic->target.host, found, right,
                           (word - transfer.first) * WORD, at_target ? "target" : "result");
            break;
        }
    }
}

void traffic_check_results(const struct traffic *traffic, char fault[TEXT_BYTES])
{
    check(traffic, RESULT, fault);
}

void traffic_check_window(const struct traffic *traffic, char fault[TEXT_BYTES])
{
    check(traffic, WINDOW, fault);
}
