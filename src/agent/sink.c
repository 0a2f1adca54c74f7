#include "agent/sink.h"

#include "util/bytes.h"

#include <stdlib.h>

struct ch3rma_sink {
    struct ch3rma_sink *next;
    uint64_t bytes_left;
    char *block;
    struct ch3rma_layout *layout; /* NULL for a block */
    ch3rma_kernel *copy;
    struct ch3rma_cursor cursor;
};

/* No more than the frames in flight have ever needed at once. */
static struct ch3rma_sink *spares;

ch3rma_status ch3rma_sinks_add_block(struct ch3rma_sinks *sinks, void *to, uint64_t bytes)
{
    struct ch3rma_sink *sink = spares;
    if (sink != NULL)
        spares = sink->next;
    else
        sink = malloc(sizeof *sink);
    if (sink == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a pending fetch");
    sink->next = NULL;
    sink->bytes_left = bytes;
    sink->block = to;
    sink->layout = NULL;
    if (sinks->first == NULL)
        sinks->first = sink;
    else
        sinks->last->next = sink;
    sinks->last = sink;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_sinks_add_buffer(struct ch3rma_sinks *sinks, const struct ch3rma_buffer *to,
                                      uint64_t bytes, ch3rma_kernel *copy)
{
    const ch3rma_status status = ch3rma_sinks_add_block(sinks, NULL, bytes);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_sink *sink = sinks->last;
    sink->layout = to->layout;
    sink->copy = copy;
    ch3rma_layout_hold(to->layout);
    ch3rma_cursor_start(&sink->cursor, to);
    return CH3RMA_OK;
}

static void drop_first(struct ch3rma_sinks *sinks)
{
    struct ch3rma_sink *sink = sinks->first;
    if (sink->layout != NULL)
        ch3rma_layout_release(sink->layout);
    sinks->first = sink->next;
    sink->next = spares;
    spares = sink;
}

void ch3rma_sinks_fill(struct ch3rma_sinks *sinks, const char *from, uint64_t bytes)
{
    struct ch3rma_sink *sink = sinks->first;
    if (sink->layout == NULL) {
        if (from != NULL)
            ch3rma_copy(sink->block, from, bytes);
        sink->block += bytes;
    } else if (from != NULL) {
        ch3rma_cursor_unpack(&sink->cursor, from, bytes, sink->copy);
    } else {
        ch3rma_cursor_skip(&sink->cursor, bytes);
    }
    sink->bytes_left -= bytes;
    if (sink->bytes_left == 0)
        drop_first(sinks);
}

bool ch3rma_sinks_take_reply(struct ch3rma_sinks *sinks, const char *reply, uint64_t reply_bytes)
{
    const struct ch3rma_sink *sink = sinks->first;
    if (sink->layout != NULL || ch3rma_round_up(sink->bytes_left, sizeof(uint64_t)) != reply_bytes)
        return false;
    ch3rma_copy(sink->block, reply, sink->bytes_left);
    drop_first(sinks);
    return true;
}

void ch3rma_sinks_drop(struct ch3rma_sinks *sinks)
{
    while (sinks->first != NULL)
        drop_first(sinks);
}

void ch3rma_sinks_free_spares(void)
{
    while (spares != NULL) {
        struct ch3rma_sink *sink = spares;
        spares = sink->next;
        free(sink);
    }
}
