/* Where fetched data goes: a link's queue of destinations, in the order of its requests. */
#ifndef CH3RMA_AGENT_SINK_H
#define CH3RMA_AGENT_SINK_H

#include "layout/cursor.h"

struct ch3rma_sink;

struct ch3rma_sinks {
    struct ch3rma_sink *first;
    struct ch3rma_sink *last;
};

ch3rma_status ch3rma_sinks_add_block(struct ch3rma_sinks *sinks, void *to, uint64_t bytes);

/* Holds the layout until the last byte has come. */
ch3rma_status ch3rma_sinks_add_buffer(struct ch3rma_sinks *sinks, const struct ch3rma_buffer *to,
                                      uint64_t bytes, ch3rma_kernel *copy);

/* Gives the first sink the answer to one request; NULL leaves that part as it is. */
void ch3rma_sinks_fill(struct ch3rma_sinks *sinks, const char *from, uint64_t bytes);

/* The same, if the first sink is a block that takes a frame's whole reply; otherwise false. */
bool ch3rma_sinks_take_reply(struct ch3rma_sinks *sinks, const char *reply, uint64_t reply_bytes);

void ch3rma_sinks_drop(struct ch3rma_sinks *sinks);
void ch3rma_sinks_free_spares(void);

#endif
