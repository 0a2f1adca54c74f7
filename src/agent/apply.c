#include "agent/apply.h"

#include "agent/exposure.h"
#include "agent/grants.h"
#include "shm/cma.h"

/* The frame's memo: whether a check of the origin's current operation has failed. */
enum { CHECKS_PASSED, CHECKS_FAILED };

struct context {
    const struct ch3rma_am *frame;
    struct ch3rma_exposure *exposure;
    uint32_t origin;
    char *reply;
};

static void copy_blocks(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        const struct ch3rma_decoded *decoded)
{
    if (decoded->blocks.count == 1)
        ch3rma_copy(to, from, decoded->request.length);
    else
        ch3rma_copy_blocks(to, to_stride, from, from_stride, decoded->request.length,
                           decoded->blocks.count);
}

static enum ch3rma_am_status accumulate(const struct context *context,
                                      const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_request *request = &decoded->request;
    if (request->op >= CH3RMA_OPS || request->element >= CH3RMA_ELEMENTS)
        return CH3RMA_AM_MALFORMED;
    ch3rma_kernel *kernel = ch3rma_kernels[request->op][request->element];
    const uint32_t element_bytes = ch3rma_element_bytes[request->element];
    if (kernel == NULL || (request->length != element_bytes && request->length % element_bytes))
        return CH3RMA_AM_MALFORMED;
    char *memory = ch3rma_pointer(request->address);
    const ptrdiff_t packed = request->length;
    if (ch3rma_guard_take(context->exposure->control) != CH3RMA_OK)
        return CH3RMA_AM_MALFORMED;
    if (request->kind == CH3RMA_REQUEST_GET_ACCUMULATE)
        copy_blocks(context->reply, packed, memory, decoded->blocks.stride, decoded);
    if (request->op != CH3RMA_OP_NO_OP && request->length * decoded->blocks.count == element_bytes)
        ch3rma_single_kernels[request->op][request->element](memory, decoded->operands);
    else if (request->op != CH3RMA_OP_NO_OP)
        kernel(memory, decoded->blocks.stride, decoded->operands, packed, request->length,
               decoded->blocks.count);
    ch3rma_guard_release(context->exposure->control);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status swap(const struct context *context, const struct ch3rma_decoded *decoded)
{
    const uint32_t length = decoded->request.length;
    if (decoded->blocks.count != 1 || length > ch3rma_element_bytes[CH3RMA_ELEMENT_INT128] ||
        ch3rma_guard_take(context->exposure->control) != CH3RMA_OK)
        return CH3RMA_AM_MALFORMED;
    ch3rma_compare_and_swap(ch3rma_pointer(decoded->request.address), decoded->operands,
                            decoded->operands + length, context->reply, length);
    ch3rma_guard_release(context->exposure->control);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status copy_across(const struct context *context,
                                       const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_request *request = &decoded->request;
    const int32_t process = context->frame->origin_process;
    uint64_t there = 0;
    if (process <= 0)
        return CH3RMA_AM_MALFORMED;
    memcpy(&there, decoded->operands, sizeof there);
    return ch3rma_cma_move_block(process, request->kind == CH3RMA_REQUEST_PUSH, request->address,
                                 there, request->length)
               ? CH3RMA_AM_DONE
               : CH3RMA_AM_REFUSED;
}

static bool may_touch(const struct context *context, const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_request *request = &decoded->request;
    uint32_t *checks = context->frame->memo;
    if (request->flags & CH3RMA_REQUEST_FIRST_CHECK)
        *checks = CHECKS_PASSED;
    if ((request->flags & CH3RMA_REQUEST_IF_CHECKED) && *checks == CHECKS_FAILED)
        return false;
    if (ch3rma_exposure_covers(context->exposure, request->address, request->length,
                               decoded->blocks))
        return true;
    *checks = CHECKS_FAILED;
    return false;
}

static enum ch3rma_am_status touch_memory(const struct context *context,
                                        const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_request *request = &decoded->request;
    char *memory = ch3rma_pointer(request->address);
    const ptrdiff_t packed = request->length;
    if (request->length == 0)
        return CH3RMA_AM_MALFORMED;
    if (!may_touch(context, decoded))
        return CH3RMA_AM_FAULT;
    switch (request->kind) {
    case CH3RMA_REQUEST_PUT:
        if (request->op != CH3RMA_OP_REPLACE)
            return CH3RMA_AM_MALFORMED;
        copy_blocks(memory, decoded->blocks.stride, decoded->operands, packed, decoded);
        return CH3RMA_AM_DONE;
    case CH3RMA_REQUEST_GET:
        copy_blocks(context->reply, packed, memory, decoded->blocks.stride, decoded);
        return CH3RMA_AM_DONE;
    case CH3RMA_REQUEST_SWAP:
        return swap(context, decoded);
    case CH3RMA_REQUEST_PULL:
    case CH3RMA_REQUEST_PUSH:
        return copy_across(context, decoded);
    case CH3RMA_REQUEST_CHECK:
        return CH3RMA_AM_DONE;
    default:
        return accumulate(context, decoded);
    }
}

static enum ch3rma_am_status raise_flag(const struct context *context,
                                      const struct ch3rma_request *request)
{
    const struct ch3rma_exposure *exposure = context->exposure;
    if (request->length >= ch3rma_flag_count((int)exposure->ranks))
        return CH3RMA_AM_MALFORMED;
    atomic_store_explicit(&exposure->control->flags[request->length], request->address,
                          memory_order_release);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status reply_with(const struct context *context,
                                      const struct ch3rma_decoded *decoded, const void *answer,
                                      size_t bytes)
{
    if (decoded->fetched_bytes != bytes)
        return CH3RMA_AM_MALFORMED;
    memcpy(context->reply, answer, bytes);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status apply_request(const struct context *context,
                                         const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_request *request = &decoded->request;
    if (request->kind <= CH3RMA_REQUEST_CHECK)
        return touch_memory(context, decoded);
    switch (request->kind) {
    case CH3RMA_REQUEST_FLAG:
        return raise_flag(context, request);
    case CH3RMA_REQUEST_LOCK:
        return ch3rma_grants_lock(context->exposure, context->origin, request,
                                  context->frame->return_path);
    case CH3RMA_REQUEST_UNLOCK:
        return ch3rma_grants_unlock(context->exposure, context->origin, request);
    case CH3RMA_REQUEST_REGION: {
        const struct ch3rma_region_key key =
            ch3rma_exposure_key(context->exposure, request->address);
        return reply_with(context, decoded, &key, sizeof key);
    }
    default: {
        const uint64_t state = ch3rma_grants_obstacle(context->exposure, request);
        return reply_with(context, decoded, &state, sizeof state);
    }
    }
}

enum ch3rma_am_status ch3rma_apply(const struct ch3rma_am *frame)
{
    struct ch3rma_frame_header header;
    if (frame->command_bytes < sizeof header)
        return CH3RMA_AM_MALFORMED;
    memcpy(&header, frame->commands, sizeof header);
    struct context context = {.frame = frame,
                              .exposure = ch3rma_exposure_find(header.exposure),
                              .origin = header.origin,
                              .reply = frame->reply};
    if (context.exposure == NULL || header.origin >= context.exposure->ranks)
        return CH3RMA_AM_MALFORMED;

    const char *end = frame->commands + frame->command_bytes;
    const char *reply_end = frame->reply + frame->reply_bytes;
    enum ch3rma_am_status whole = CH3RMA_AM_DONE;
    struct ch3rma_decoded decoded;
    for (char *at = frame->commands + sizeof header; at < end; at = decoded.next) {
        if (!ch3rma_decode(at, end, &decoded) ||
            ch3rma_padded(decoded.fetched_bytes) > (size_t)(reply_end - context.reply))
            return CH3RMA_AM_MALFORMED;
        const enum ch3rma_am_status verdict = apply_request(&context, &decoded);
        if (verdict == CH3RMA_AM_FAULT) {
            at[offsetof(struct ch3rma_request, flags)] |= CH3RMA_REQUEST_FAILED;
            whole = verdict;
        } else if (verdict != CH3RMA_AM_DONE) {
            return verdict;
        }
        context.reply += ch3rma_padded(decoded.fetched_bytes);
    }
    return whole;
}
