/* A row for each rank, held once a node: the node's first rank owns it, and the others map it. */
#ifndef CH3RMA_RMA_TABLE_H
#define CH3RMA_RMA_TABLE_H

#include "shm/arena.h"

struct ch3rma_table_head;

struct ch3rma_table {
    void *rows;
    struct ch3rma_table_head *head;
    bool owned;
};

/* The owner fills the rows. The others may read them after the next collective call. */
ch3rma_status ch3rma_table_create(uint64_t bytes, struct ch3rma_table *table, uint64_t *offset);
ch3rma_status ch3rma_table_join(struct ch3rma_segment *owner, uint64_t offset,
                                struct ch3rma_table *table);

/* Local; does nothing to a table that is all zero. The last rank to read it may be another. */
void ch3rma_table_release(struct ch3rma_table *table);

/* Frees the released tables that nobody reads any more; when the process ends, forgets the rest. */
void ch3rma_tables_sweep(bool ending);

#endif
