/* An allgather that keeps nothing. Every rank sees every other's row once, in rank order, and notes
 * what it needs. Rows pass a slice at a time, so no rank holds memory for all of them. */
#ifndef CH3RMA_RMA_EXCHANGE_H
#define CH3RMA_RMA_EXCHANGE_H

#include "api/host.h"

enum {
    CH3RMA_ROW_WORDS = 9, /* at most */
    CH3RMA_SLICE_ROWS = 512,
    CH3RMA_ROWS_WITHOUT_HEAP = 64,
};

struct ch3rma_exchange {
    struct ch3rma_host_comm *host;
    int rank, size;
    int64_t *slice;
    int64_t few_rows[CH3RMA_ROWS_WITHOUT_HEAP * CH3RMA_ROW_WORDS];
};

typedef void ch3rma_row_visitor(void *context, int rank, const void *row);

/* Collective, with one status for all. Whatever that is, close it. */
ch3rma_status ch3rma_exchange_open(struct ch3rma_exchange *exchange, struct ch3rma_host_comm *host,
                                   int rank, int size);
void ch3rma_exchange_close(struct ch3rma_exchange *exchange);

/* Collective. A row is whole words. It fails only if the host does. */
ch3rma_status ch3rma_exchange_rows(struct ch3rma_exchange *exchange, const void *mine, size_t bytes,
                                   ch3rma_row_visitor *visit, void *context);

#endif
