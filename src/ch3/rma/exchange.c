#include "ch3/rma/exchange.h"

#include "ch3/rma/comm.h"

#include <stdlib.h>

ch3rma_status ch3rma_exchange_open(struct ch3rma_exchange *exchange, struct ch3rma_host_comm *host,
                                   int rank, int size)
{
    exchange->host = host;
    exchange->rank = rank;
    exchange->size = size;
    exchange->slice = exchange->few_rows;
    if (size <= CH3RMA_ROWS_WITHOUT_HEAP)
        return CH3RMA_OK;
    exchange->slice = malloc(ch3rma_min((uint64_t)size, CH3RMA_SLICE_ROWS) * CH3RMA_ROW_WORDS *
                             sizeof *exchange->slice);
    return ch3rma_agree(host, rank,
                        exchange->slice != NULL
                            ? CH3RMA_OK
                            : CH3RMA_FAIL(CH3RMA_DECLINED, "out of memory for a window"));
}

void ch3rma_exchange_close(struct ch3rma_exchange *exchange)
{
    if (exchange->slice != exchange->few_rows)
        free(exchange->slice);
}

/* An allgather takes a row from every rank. For a part of them, the others give the least value to
 * a maximum. */
static ch3rma_status gather_slice(const struct ch3rma_exchange *exchange, const void *mine,
                                  size_t words, int first, int count)
{
    const size_t bytes = words * sizeof *exchange->slice;
    if (count == exchange->size)
        return ch3rma_host_allgather(exchange->host, mine, exchange->slice, bytes);
    for (size_t k = 0; k < (size_t)count * words; k++)
        exchange->slice[k] = INT64_MIN;
    if (exchange->rank >= first && exchange->rank < first + count)
        memcpy(exchange->slice + (size_t)(exchange->rank - first) * words, mine, bytes);
    return ch3rma_host_maximum(exchange->host, exchange->slice, (size_t)count * words);
}

ch3rma_status ch3rma_exchange_rows(struct ch3rma_exchange *exchange, const void *mine, size_t bytes,
                                   ch3rma_row_visitor *visit, void *context)
{
    const size_t words = bytes / sizeof *exchange->slice;
    CH3RMA_ASSERT(words <= CH3RMA_ROW_WORDS);
    for (int first = 0; first < exchange->size; first += CH3RMA_SLICE_ROWS) {
        const int count = (int)ch3rma_min((uint64_t)(exchange->size - first), CH3RMA_SLICE_ROWS);
        const ch3rma_status status = gather_slice(exchange, mine, words, first, count);
        if (status != CH3RMA_OK)
            return status;
        for (int k = 0; k < count; k++)
            visit(context, first + k, exchange->slice + (size_t)k * words);
    }
    return CH3RMA_OK;
}
