/* The route through the target's agent: one request for each run of the target's layout. */
#include "ch3/rma/relay.h"

#include "ch3/rma/transfer.h"

enum {
    REQUEST_BYTES = sizeof(struct ch3rma_request) + sizeof(struct ch3rma_stride),
    LEAST_PAYLOAD = 128, /* less is not worth a request, and must hold any element */
    LONGEST_CHECK = 1 << 30,
};

static const uint8_t REQUEST_KINDS[CH3RMA_KINDS] = {
    [CH3RMA_PUT] = CH3RMA_REQUEST_PUT,
    [CH3RMA_GET] = CH3RMA_REQUEST_GET,
    [CH3RMA_ACCUMULATE] = CH3RMA_REQUEST_ACCUMULATE,
    [CH3RMA_GET_ACCUMULATE] = CH3RMA_REQUEST_GET_ACCUMULATE,
    [CH3RMA_COMPARE_AND_SWAP] = CH3RMA_REQUEST_SWAP,
};

static char *append_run(struct ch3rma_link *link, struct ch3rma_request request,
                        const struct ch3rma_cursor *cursor, const struct ch3rma_run *run)
{
    const struct ch3rma_stride blocks = {run->count, run->stride};
    request.length = (uint32_t)run->length;
    request.address = (uintptr_t)cursor->base + (uint64_t)run->offset;
    return ch3rma_link_append(link, request, run->count > 1 ? &blocks : NULL);
}

static ch3rma_status send_checks(struct ch3rma_link *link, const struct ch3rma_addressee *to,
                                 const struct ch3rma_transfer *transfer)
{
    struct ch3rma_request request = {.kind = CH3RMA_REQUEST_CHECK,
                                     .flags = CH3RMA_REQUEST_FIRST_CHECK};
    struct ch3rma_cursor cursor;
    struct ch3rma_run run;
    ch3rma_cursor_start(&cursor, &transfer->target);
    while (ch3rma_cursor_next(&cursor, LONGEST_CHECK, &run)) {
        const ch3rma_status status = ch3rma_link_make_room(link, to, REQUEST_BYTES, 0);
        if (status != CH3RMA_OK)
            return status;
        (void)append_run(link, request, &cursor, &run);
        request.flags = 0;
    }
    return CH3RMA_OK;
}

/* How much of the transfer the open frame can take, in whole elements. */
static uint64_t room_for(const struct ch3rma_link *link, const struct ch3rma_transfer *transfer)
{
    const struct ch3rma_am *frame = &link->open->frame;
    uint32_t room = link->frame_limit;
    if (transfer->source.layout != NULL)
        room -= frame->command_bytes + REQUEST_BYTES;
    if (transfer->result.layout != NULL)
        room = (uint32_t)ch3rma_min(room, link->frame_limit - frame->reply_bytes);
    room -= room % CH3RMA_CACHE_LINE;
    if (ch3rma_is_atomic(transfer->kind))
        room -= room % ch3rma_element_bytes[transfer->target.layout->element];
    return room;
}

static ch3rma_status send_runs(struct ch3rma_link *link, const struct ch3rma_addressee *to,
                               struct ch3rma_request request,
                               const struct ch3rma_transfer *transfer)
{
    struct ch3rma_cursor target;
    struct ch3rma_cursor source;
    struct ch3rma_run run;
    ch3rma_cursor_start(&target, &transfer->target);
    if (transfer->source.layout != NULL)
        ch3rma_cursor_start(&source, &transfer->source);
    for (uint64_t left = transfer->bytes; left > 0; left -= run.length * run.count) {
        const ch3rma_status status =
            ch3rma_link_make_room(link, to, REQUEST_BYTES + LEAST_PAYLOAD, LEAST_PAYLOAD);
        if (status != CH3RMA_OK)
            return status;
        (void)ch3rma_cursor_next(&target, ch3rma_min(left, room_for(link, transfer)), &run);
        char *operands = append_run(link, request, &target, &run);
        if (transfer->source.layout != NULL)
            ch3rma_cursor_pack(&source, operands, run.length * run.count, ch3rma_copy_blocks);
    }
    return CH3RMA_OK;
}

static bool is_one_block(const struct ch3rma_buffer *buffer)
{
    return buffer->layout == NULL || ch3rma_block_count(buffer) == 1;
}

static char *block_of(const struct ch3rma_buffer *buffer)
{
    return buffer->layout == NULL ? NULL : ch3rma_first_byte(buffer);
}

/* The padding inside a SHORT_INT must not be written, which takes its kernel. */
static bool is_short(const struct ch3rma_transfer *transfer)
{
    return transfer->bytes <= CH3RMA_SHORT_BYTES && is_one_block(&transfer->target) &&
           is_one_block(&transfer->source) && is_one_block(&transfer->result) &&
           transfer->target.layout->element != CH3RMA_ELEMENT_SHORT_INT;
}

ch3rma_status ch3rma_relay(struct ch3rma_window *window, const struct ch3rma_transfer *transfer)
{
    const enum ch3rma_element element = transfer->target.layout->element;
    struct ch3rma_link *link = ch3rma_link_of(window, transfer->rank);
    struct ch3rma_request request = {.kind = REQUEST_KINDS[transfer->kind],
                                     .op = (uint8_t)transfer->op,
                                     .element = (uint8_t)element};
    ch3rma_count_route(window, link->remote ? CH3RMA_ROUTE_REMOTE_AGENT : CH3RMA_ROUTE_PRIVATE);
    if (is_short(transfer)) {
        request.length = (uint32_t)transfer->bytes;
        request.address = (uintptr_t)ch3rma_first_byte(&transfer->target);
        return ch3rma_relay_short(window, transfer->rank, request, block_of(&transfer->source),
                                  transfer->compare, block_of(&transfer->result));
    }
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, transfer->rank);
    /* Once the link is prepared, only its breaking stops the requests, and that drops the sink. */
    ch3rma_status status = ch3rma_link_prepare(link);
    if (status == CH3RMA_OK && transfer->result.layout != NULL)
        status = ch3rma_sinks_add_buffer(&link->sinks, &transfer->result, transfer->bytes,
                                         ch3rma_is_atomic(transfer->kind)
                                             ? ch3rma_kernels[CH3RMA_OP_REPLACE][element]
                                             : ch3rma_copy_blocks);
    if (status == CH3RMA_OK && window->exposure.dynamic) {
        status = send_checks(link, &to, transfer);
        request.flags = CH3RMA_REQUEST_IF_CHECKED;
    }
    if (status == CH3RMA_OK)
        status = send_runs(link, &to, request, transfer);
    if (status == CH3RMA_OK)
        ch3rma_link_note_work(link);
    return status;
}

uint64_t ch3rma_relay_cost(const struct ch3rma_transfer *transfer)
{
    const struct ch3rma_buffer *target = &transfer->target;
    const uint64_t runs = target->layout->dense ? 1 : target->count * target->layout->run_count;
    if (runs > UINT32_MAX || transfer->bytes > UINT32_MAX)
        return UINT32_MAX;
    /* A check and a request for each run and for a last part of one, with padding. */
    const uint64_t operands = transfer->compare != NULL ? 2 * transfer->bytes : transfer->bytes;
    return (runs + 1) * (2 * REQUEST_BYTES + sizeof(uint64_t)) + operands;
}
