/* Turns an operation into commands for the target's agent: one for each run of its layout, or
 * lists of the blocks of an irregular one. */
#include "ch3/rma/op_transport.h"

#include "ch3/rma/op_transpose.h"
#include "ch3/rma/request.h"

enum {
    COMMAND_BYTES = sizeof(struct ch3rma_command) + sizeof(struct ch3rma_stride),
    LIST_BYTES = sizeof(struct ch3rma_command) + sizeof(uint64_t), /* before its blocks */
    LONGEST_UNSPLIT = 512, /* fits any AM, even with two operands */
    LEAST_PAYLOAD = 128,   /* less is not worth a command, and must hold any element */
    LONGEST_CHECK = 1 << 30,
};

_Static_assert((int)CH3RMA_PUT == CH3RMA_COMMAND_PUT && (int)CH3RMA_GET == CH3RMA_COMMAND_GET &&
                   (int)CH3RMA_ACCUMULATE == CH3RMA_COMMAND_ACCUMULATE &&
                   (int)CH3RMA_GET_ACCUMULATE == CH3RMA_COMMAND_GET_ACCUMULATE &&
                   (int)CH3RMA_COMPARE_AND_SWAP == CH3RMA_COMMAND_SWAP,
               "an operation's kind is its command's");

static struct ch3rma_channel *channel_of(const struct ch3rma_window *window, int rank)
{
    return &ch3rma_ep_of(window, rank)->channel;
}

ch3rma_status ch3rma_open_am(struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *target = ch3rma_target_of(window, rank);
    const bool dynamic = window->exposure.dynamic;
    const struct ch3rma_am_target to = {
        .header = {.window = target->number,
                   .origin = (uint32_t)window->comm->rank,
                   .tolerant = dynamic && ch3rma_is_tolerant(window)},
        .rank = rank,
        .secret = window->exposure.secret,
        .regions = dynamic && target->control != NULL ? &target->control->regions : NULL,
        .acc_lock = target->control != NULL ? &target->control->acc_lock : NULL,
        .faults = &window->faults};
    return ch3rma_am_open(channel_of(window, rank), &to);
}

static inline ch3rma_status make_room(struct ch3rma_window *window, int rank,
                                      uint32_t command_bytes, uint32_t reply_bytes)
{
    return ch3rma_am_has_room(channel_of(window, rank), &window->faults, command_bytes, reply_bytes)
               ? CH3RMA_OK
               : ch3rma_open_am(window, rank);
}

ch3rma_status ch3rma_send_command(struct ch3rma_window *window, int rank,
                                  struct ch3rma_command command, void *reply)
{
    const uint32_t fetched = (uint32_t)ch3rma_fetched_bytes(&command, command.length);
    ch3rma_status status = make_room(window, rank, sizeof command, ch3rma_padded(fetched));
    if (status == CH3RMA_OK && fetched != 0)
        status = ch3rma_am_expect_block(channel_of(window, rank), reply, fetched, NULL);
    if (status == CH3RMA_OK)
        (void)ch3rma_am_append(channel_of(window, rank), command, NULL);
    return status;
}

/* Where the reply marks a fetch whose request must fail with it; otherwise NULL. */
static bool *failure_flag(const struct ch3rma_operation *op)
{
    return op->pending != NULL && ch3rma_has_result(op) ? &op->pending->refused : NULL;
}

static struct ch3rma_command command_for(const struct ch3rma_operation *op)
{
    return (struct ch3rma_command){.kind = (uint8_t)op->kind,
                                   .flags =
                                       failure_flag(op) != NULL ? CH3RMA_COMMAND_HAS_REQUEST : 0,
                                   .op = (uint8_t)op->op,
                                   .element = (uint8_t)op->element};
}

/* ---- One short block ---- */

/* A loop that fills an array element by element makes one command. Joined puts fail together, so in
 * a dynamic window their memory must be known to be attached. */
static bool extends_last_put(const struct ch3rma_window *window,
                             const struct ch3rma_channel *channel,
                             const struct ch3rma_operation *op)
{
    const struct ch3rma_command *last = channel->last_command;
    if (last == NULL || last->address + last->length != (uintptr_t)op->target.base ||
        last->kind != CH3RMA_COMMAND_PUT || last->flags != 0 ||
        !ch3rma_am_has_room(channel, &window->faults, ch3rma_padded(op->bytes), 0))
        return false;
    const struct ch3rma_region_list *regions = channel->open->to.regions;
    return !window->exposure.dynamic ||
           (regions != NULL &&
            ch3rma_region_list_covers(regions, last->address, last->length + op->bytes));
}

static ch3rma_status send_short(struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    struct ch3rma_channel *channel = channel_of(window, op->rank);
    const uint32_t bytes = (uint32_t)op->bytes;
    if (op->kind == CH3RMA_PUT && extends_last_put(window, channel, op)) {
        ch3rma_copy(ch3rma_am_extend_put(channel, bytes), op->source.base, bytes);
        return CH3RMA_OK;
    }
    struct ch3rma_command command = command_for(op);
    command.length = bytes;
    command.address = (uintptr_t)op->target.base;
    ch3rma_status status = make_room(window, op->rank, sizeof command + 2 * ch3rma_padded(bytes),
                                     ch3rma_padded(bytes));
    if (status == CH3RMA_OK && ch3rma_has_result(op))
        status = ch3rma_am_expect_block(channel, op->result.base, bytes, failure_flag(op));
    if (status != CH3RMA_OK)
        return status;
    char *operands = ch3rma_am_append(channel, command, NULL);
    if (ch3rma_has_source(op))
        ch3rma_copy(operands, op->source.base, bytes);
    if (op->kind == CH3RMA_COMPARE_AND_SWAP)
        ch3rma_copy(operands + bytes, op->compare, bytes);
    return CH3RMA_OK;
}

/* ---- Any size and shape ---- */

static char *append_run(struct ch3rma_channel *channel, struct ch3rma_command command,
                        const struct ch3rma_cursor *cursor, const struct ch3rma_run *run)
{
    const struct ch3rma_stride blocks = {run->count, run->stride};
    command.length = (uint32_t)run->length;
    command.address = (uintptr_t)cursor->base + (uint64_t)run->offset;
    return ch3rma_am_append(channel, command, run->count > 1 ? &blocks : NULL);
}

static bool goes_in_lists(const struct ch3rma_operation *op)
{
    const struct ch3rma_layout *layout = op->target.layout;
    return layout != NULL && layout->shortest != 0 && layout->longest <= LEAST_PAYLOAD &&
           ch3rma_span_bytes(ch3rma_op_span(op)) <= UINT32_MAX;
}

/* How many blocks the open AM is sure to have room for, in a command of that kind. */
static uint32_t room_for_list(const struct ch3rma_channel *channel,
                              const struct ch3rma_command *command, uint64_t longest)
{
    const struct ch3rma_am *am = &channel->open->am;
    const uint64_t each =
        sizeof(struct ch3rma_listed_block) + ch3rma_padded(ch3rma_operand_bytes(command, longest));
    const uint64_t listed = (channel->limit - am->command_bytes - LIST_BYTES) / each;
    if (ch3rma_fetched_bytes(command, longest) == 0)
        return (uint32_t)listed;
    return (uint32_t)ch3rma_min(listed,
                                (channel->limit - am->reply_bytes) / ch3rma_padded(longest));
}

static ch3rma_status send_lists(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                struct ch3rma_command command)
{
    struct ch3rma_channel *channel = channel_of(window, op->rank);
    const bool has_operands = ch3rma_operand_bytes(&command, 1) != 0;
    struct ch3rma_cursor target;
    struct ch3rma_cursor source;
    ch3rma_op_cursor(op, &op->target, &target);
    if (has_operands)
        ch3rma_op_cursor(op, &op->source, &source);
    command.flags |= CH3RMA_COMMAND_LISTED;
    command.address = ch3rma_op_span(op).start;
    for (uint64_t left = op->bytes; left > 0; left -= command.length) {
        const ch3rma_status status =
            make_room(window, op->rank, COMMAND_BYTES + LEAST_PAYLOAD, LEAST_PAYLOAD);
        if (status != CH3RMA_OK)
            return status;
        struct ch3rma_am *am = &channel->open->am;
        struct ch3rma_listed_block *list = (void *)(am->commands + am->command_bytes + LIST_BYTES);
        const uint32_t room = room_for_list(channel, &command, op->target.layout->longest);
        /* In a ring the target has read these lines last, and small stores would wait for each. */
        for (uint64_t k = 0; k < ch3rma_min(room, left / op->target.layout->shortest);
             k += CH3RMA_CACHE_LINE / sizeof *list)
            ch3rma_prefetch_for_write(&list[k]);
        uint64_t bytes = left;
        const uint64_t listed = ch3rma_cursor_list(&target, command.address, list, room, &bytes);
        command.length = (uint32_t)bytes;
        memcpy(ch3rma_am_append(channel, command, NULL), &listed, sizeof listed);
        am->command_bytes += (uint32_t)(sizeof listed + listed * sizeof *list);
        if (has_operands)
            ch3rma_cursor_pack(&source, (char *)(list + listed), bytes, ch3rma_copy_blocks);
        command.flags &= (uint8_t)~CH3RMA_COMMAND_FIRST_CHECK;
    }
    return CH3RMA_OK;
}

/* Whether only the target knows if all of the operation's memory is exposed. */
static bool needs_checks(const struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    if (!window->exposure.dynamic)
        return op->past_end;
    const struct ch3rma_control *control = ch3rma_target_of(window, op->rank)->control;
    const struct ch3rma_span span = ch3rma_op_span(op);
    return control == NULL ||
           !ch3rma_region_list_covers(&control->regions, span.start, ch3rma_span_bytes(span));
}

static ch3rma_status send_checks(struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    struct ch3rma_command command = command_for(op);
    command.kind = CH3RMA_COMMAND_CHECK;
    command.op = ch3rma_has_source(op) ? CH3RMA_OP_REPLACE : CH3RMA_OP_NO_OP;
    command.flags |= CH3RMA_COMMAND_FIRST_CHECK;
    if (goes_in_lists(op))
        return send_lists(window, op, command);
    struct ch3rma_cursor cursor;
    struct ch3rma_run run;
    ch3rma_op_cursor(op, &op->target, &cursor);
    while (ch3rma_cursor_next(&cursor, LONGEST_CHECK, &run)) {
        const ch3rma_status status = make_room(window, op->rank, COMMAND_BYTES, 0);
        if (status != CH3RMA_OK)
            return status;
        (void)append_run(channel_of(window, op->rank), command, &cursor, &run);
        command.flags &= (uint8_t)~CH3RMA_COMMAND_FIRST_CHECK;
    }
    return CH3RMA_OK;
}

/* How much of the operation the open AM can take, in whole elements. */
static uint64_t room_for(const struct ch3rma_channel *channel, const struct ch3rma_operation *op)
{
    const struct ch3rma_am *am = &channel->open->am;
    uint32_t room = channel->limit;
    if (ch3rma_has_source(op))
        room -= am->command_bytes + COMMAND_BYTES;
    if (ch3rma_has_result(op))
        room = (uint32_t)ch3rma_min(room, channel->limit - am->reply_bytes);
    room -= room % CH3RMA_CACHE_LINE;
    if (ch3rma_is_atomic(op))
        room -= room % ch3rma_element_bytes[op->element];
    return room;
}

static ch3rma_status send_runs(struct ch3rma_window *window, const struct ch3rma_operation *op,
                               struct ch3rma_command command)
{
    struct ch3rma_channel *channel = channel_of(window, op->rank);
    struct ch3rma_cursor target;
    struct ch3rma_cursor source;
    struct ch3rma_run run;
    ch3rma_op_cursor(op, &op->target, &target);
    if (ch3rma_has_source(op))
        ch3rma_op_cursor(op, &op->source, &source);
    for (uint64_t left = op->bytes; left > 0; left -= run.length * run.count) {
        const ch3rma_status status =
            make_room(window, op->rank, COMMAND_BYTES + LEAST_PAYLOAD, LEAST_PAYLOAD);
        if (status != CH3RMA_OK)
            return status;
        (void)ch3rma_cursor_next(&target, ch3rma_min(left, room_for(channel, op)), &run);
        char *operands = append_run(channel, command, &target, &run);
        if (ch3rma_has_source(op))
            ch3rma_cursor_pack(&source, operands, run.length * run.count, ch3rma_copy_blocks);
    }
    return CH3RMA_OK;
}

static ch3rma_status expect_result(struct ch3rma_channel *channel,
                                   const struct ch3rma_operation *op)
{
    if (ch3rma_is_contiguous(op))
        return ch3rma_am_expect_block(channel, op->result.base, op->bytes, failure_flag(op));
    ch3rma_kernel *copy =
        ch3rma_is_atomic(op) ? ch3rma_kernels[CH3RMA_OP_REPLACE][op->element] : ch3rma_copy_blocks;
    return ch3rma_am_expect_buffer(channel, &op->result, op->bytes, copy, failure_flag(op));
}

/* Once the result is expected, only the channel's failure stops the commands. */
CH3RMA_OUT_OF_LINE ch3rma_status send_long(struct ch3rma_window *window,
                                           const struct ch3rma_operation *op)
{
    struct ch3rma_command command = command_for(op);
    ch3rma_status status =
        ch3rma_has_result(op) ? expect_result(channel_of(window, op->rank), op) : CH3RMA_OK;
    if (status == CH3RMA_OK && needs_checks(window, op)) {
        status = send_checks(window, op);
        command.flags |= CH3RMA_COMMAND_IF_CHECKED;
    }
    if (status != CH3RMA_OK)
        return status;
    return goes_in_lists(op) ? send_lists(window, op, command) : send_runs(window, op, command);
}

CH3RMA_OUT_OF_LINE ch3rma_status send_with_layouts(struct ch3rma_window *window,
                                                   const struct ch3rma_operation *op)
{
    struct ch3rma_operation by_rows;
    if (!ch3rma_op_transpose(op, &by_rows))
        return send_long(window, op);
    const ch3rma_status status = send_long(window, &by_rows);
    ch3rma_op_transpose_release(&by_rows);
    return status;
}

ch3rma_status ch3rma_op_by_am(struct ch3rma_window *window, const struct ch3rma_operation *op)
{
    if (!ch3rma_is_contiguous(op))
        return send_with_layouts(window, op);
    return op->bytes <= LONGEST_UNSPLIT ? send_short(window, op) : send_long(window, op);
}

uint64_t ch3rma_op_am_bytes(const struct ch3rma_operation *op)
{
    const struct ch3rma_buffer *target = &op->target;
    const uint64_t runs = ch3rma_is_contiguous(op) || target->layout->dense
                              ? 1
                              : target->count * target->layout->run_count;
    if (op->by_nic || runs > UINT32_MAX || op->bytes > UINT32_MAX)
        return UINT32_MAX;
    /* A check and a command for each run and for a last part of one, with padding. */
    const uint64_t operands = op->kind == CH3RMA_COMPARE_AND_SWAP ? 2 * op->bytes : op->bytes;
    return (runs + 1) * (2 * COMMAND_BYTES + sizeof(uint64_t)) + operands;
}
