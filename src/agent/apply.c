#include "agent/apply.h"

#include "agent/apply_list.h"
#include "agent/lock_queue.h"
#include "config/settings.h"
#include "report/violations.h"
#include "share/share.h"
#include "shm/cma.h"
#include "util/memcheck.h"
#include "winlist/regions.h"

/* The AM's memo: whether a check of the origin's current operation has failed. */
enum { CHECKS_PASSED, CHECKS_FAILED };

struct application {
    const struct ch3rma_am *am;
    struct ch3rma_am_header header;
    struct ch3rma_exposure *exposure;
    char *reply; /* for the current command */
    bool memcheck;
};

static void copy_blocks(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        const struct ch3rma_decoded *decoded)
{
    if (decoded->blocks.count == 1)
        ch3rma_copy(to, from, decoded->command.length);
    else
        ch3rma_copy_blocks(to, to_stride, from, from_stride, decoded->command.length,
                           decoded->blocks.count);
}

static enum ch3rma_am_status accumulate(const struct application *application,
                                        const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    if (command->op >= CH3RMA_OPS || command->element >= CH3RMA_ELEMENTS)
        return CH3RMA_AM_MALFORMED;
    ch3rma_kernel *kernel = ch3rma_kernels[command->op][command->element];
    const uint32_t element_bytes = ch3rma_element_bytes[command->element];
    if (kernel == NULL || (command->length != element_bytes && command->length % element_bytes))
        return CH3RMA_AM_MALFORMED;
    struct ch3rma_acc_lock *lock = &application->exposure->control->acc_lock;
    char *memory = ch3rma_pointer(command->address);
    const ptrdiff_t packed = command->length;
    if (ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT) != CH3RMA_OK)
        return CH3RMA_AM_MALFORMED;
    if (command->kind == CH3RMA_COMMAND_GET_ACCUMULATE)
        copy_blocks(application->reply, packed, memory, decoded->blocks.stride, decoded);
    if (command->op != CH3RMA_OP_NO_OP && command->length * decoded->blocks.count == element_bytes)
        ch3rma_single_kernels[command->op][command->element](memory, decoded->operands);
    else if (command->op != CH3RMA_OP_NO_OP)
        kernel(memory, decoded->blocks.stride, decoded->operands, packed, command->length,
               decoded->blocks.count);
    ch3rma_acc_lock_release(lock);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status swap(const struct application *application,
                                  const struct ch3rma_decoded *decoded)
{
    struct ch3rma_acc_lock *lock = &application->exposure->control->acc_lock;
    const uint32_t length = decoded->command.length;
    if (decoded->blocks.count != 1 || length > ch3rma_element_bytes[CH3RMA_ELEMENT_INT128] ||
        ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT) != CH3RMA_OK)
        return CH3RMA_AM_MALFORMED;
    ch3rma_compare_and_swap(ch3rma_pointer(decoded->command.address), decoded->operands,
                            decoded->operands + length, application->reply, length);
    ch3rma_acc_lock_release(lock);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status copy_by_cma(const struct application *application,
                                         const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    const int32_t process = application->am->origin_process;
    uint64_t there = 0;
    if (process <= 0)
        return CH3RMA_AM_MALFORMED;
    memcpy(&there, decoded->operands, sizeof there);
    return ch3rma_cma_move_block(process, command->kind == CH3RMA_COMMAND_PUSH, command->address,
                                 there, command->length)
               ? CH3RMA_AM_DONE
               : CH3RMA_AM_REFUSED;
}

static bool writes(const struct ch3rma_command *command)
{
    if (command->kind == CH3RMA_COMMAND_GET || command->kind == CH3RMA_COMMAND_PUSH)
        return false;
    return command->op != CH3RMA_OP_NO_OP || command->kind == CH3RMA_COMMAND_SWAP ||
           command->kind == CH3RMA_COMMAND_PULL;
}

/* For memory that the window does not expose. */
CH3RMA_OUT_OF_LINE bool tolerates(const struct application *application,
                                  const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    const bool dynamic = application->exposure->dynamic;
    const bool allowed =
        ch3rma_settings.checks == CH3RMA_CHECKS_LOOSE ||
        (ch3rma_settings.checks == CH3RMA_CHECKS_AUTO && dynamic && application->header.tolerant);
    if (!allowed || !ch3rma_probe_between_moves(command->address, command->length, decoded->blocks,
                                                writes(command)))
        return false;
    ch3rma_violation_note(dynamic ? CH3RMA_VIOLATION_UNATTACHED : CH3RMA_VIOLATION_PAST_END);
    return true;
}

static bool may_access(const struct application *application, const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    uint32_t *checks = application->am->memo;
    if (command->flags & CH3RMA_COMMAND_FIRST_CHECK)
        *checks = CHECKS_PASSED;
    if ((command->flags & CH3RMA_COMMAND_IF_CHECKED) && *checks == CHECKS_FAILED)
        return false;
    if (ch3rma_exposure_covers(application->exposure, command->address, command->length,
                               decoded->blocks) ||
        tolerates(application, decoded))
        return true;
    *checks = CHECKS_FAILED;
    return false;
}

static enum ch3rma_am_status access_window(const struct application *application,
                                           const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    char *memory = ch3rma_pointer(command->address);
    const ptrdiff_t packed = command->length;
    if (command->length == 0)
        return CH3RMA_AM_MALFORMED;
    if (!may_access(application, decoded))
        return CH3RMA_AM_FAULT;
    for (uint64_t k = 0; application->memcheck && k < decoded->blocks.count; k++)
        ch3rma_memcheck_access(memory + (int64_t)k * decoded->blocks.stride, command->length,
                               writes(command));
    switch (command->kind) {
    case CH3RMA_COMMAND_PUT:
        if (command->op != CH3RMA_OP_REPLACE)
            return CH3RMA_AM_MALFORMED;
        copy_blocks(memory, decoded->blocks.stride, decoded->operands, packed, decoded);
        return CH3RMA_AM_DONE;
    case CH3RMA_COMMAND_GET:
        copy_blocks(application->reply, packed, memory, decoded->blocks.stride, decoded);
        return CH3RMA_AM_DONE;
    case CH3RMA_COMMAND_SWAP:
        return swap(application, decoded);
    case CH3RMA_COMMAND_PULL:
    case CH3RMA_COMMAND_PUSH:
        return copy_by_cma(application, decoded);
    case CH3RMA_COMMAND_CHECK:
        return CH3RMA_AM_DONE;
    default:
        return accumulate(application, decoded);
    }
}

/* ---- A list of blocks ---- */

/* The gaps between the blocks need not be exposed. */
static bool may_access_list(const struct application *application,
                            const struct ch3rma_decoded *decoded, struct ch3rma_decoded *part)
{
    struct ch3rma_command *command = &part->command;
    if (!application->memcheck && ch3rma_exposure_covers(application->exposure, command->address,
                                                         command->length, part->blocks))
        return may_access(application, part);
    for (uint64_t k = 0; k < decoded->listed; k++) {
        const struct ch3rma_listed_block block = ch3rma_listed_block_at(decoded->list, k);
        command->address = decoded->command.address + block.offset;
        command->length = block.length;
        if (!may_access(application, part))
            return false;
        if (application->memcheck)
            ch3rma_memcheck_access(ch3rma_pointer(command->address), command->length,
                                   writes(command));
    }
    return true;
}

static enum ch3rma_am_status access_list(const struct application *application,
                                         const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    const bool checks = command->kind == CH3RMA_COMMAND_CHECK;
    const bool is_atomic = !checks && command->kind >= CH3RMA_COMMAND_ACCUMULATE;
    struct ch3rma_acc_lock *lock = &application->exposure->control->acc_lock;
    struct ch3rma_decoded part = *decoded;
    struct ch3rma_list list;
    if ((command->kind > CH3RMA_COMMAND_GET_ACCUMULATE && !checks) || command->length == 0 ||
        command->op >= CH3RMA_OPS || command->element >= CH3RMA_ELEMENTS)
        return CH3RMA_AM_MALFORMED;
    ch3rma_kernel *kernel =
        is_atomic ? ch3rma_kernels[command->op][command->element] : ch3rma_copy_blocks;
    if (kernel == NULL ||
        !ch3rma_list_measure(decoded, is_atomic ? ch3rma_element_bytes[command->element] : 1,
                             &list))
        return CH3RMA_AM_MALFORMED;
    part.command.address += list.low;
    part.command.length = list.bytes;
    if (!may_access_list(application, decoded, &part))
        return CH3RMA_AM_FAULT;
    if (checks)
        return CH3RMA_AM_DONE;
    if (is_atomic && ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT) != CH3RMA_OK)
        return CH3RMA_AM_MALFORMED;
    ch3rma_list_apply(decoded, &list, decoded->fetched_bytes != 0 ? application->reply : NULL,
                      writes(command) ? kernel : NULL);
    if (is_atomic)
        ch3rma_acc_lock_release(lock);
    return CH3RMA_AM_DONE;
}

/* ---- The other commands ---- */

/* Release: the origin's earlier commands come before the rank's reads after it sees the flag. */
static enum ch3rma_am_status write_flag(const struct ch3rma_exposure *exposure,
                                        const struct ch3rma_command *command)
{
    if (command->length >= exposure->flag_count)
        return CH3RMA_AM_MALFORMED;
    atomic_store_explicit(&exposure->control->flags[command->length], command->address,
                          memory_order_release);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status write_peer_flag(const struct application *application,
                                             const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    struct ch3rma_peer_flags *flags =
        command->op < CH3RMA_PSCW_FLAGS
            ? ch3rma_winlist_peer_flags(application->exposure, (int)application->header.origin)
            : NULL;
    uint64_t address = 0;
    if (flags == NULL)
        return CH3RMA_AM_MALFORMED;
    memcpy(&address, decoded->operands, sizeof address);
    flags->key_there = command->length;
    flags->address_there = address;
    atomic_store_explicit(&flags->here[command->op], command->address, memory_order_release);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status reply_with(const struct application *application,
                                        const struct ch3rma_decoded *decoded, const void *value,
                                        size_t bytes)
{
    if (decoded->fetched_bytes != bytes)
        return CH3RMA_AM_MALFORMED;
    memcpy(application->reply, value, bytes);
    return CH3RMA_AM_DONE;
}

static enum ch3rma_am_status apply_command(const struct application *application,
                                           const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    struct ch3rma_exposure *exposure = application->exposure;
    if (decoded->list != NULL)
        return access_list(application, decoded);
    if (command->kind <= CH3RMA_COMMAND_CHECK)
        return access_window(application, decoded);
    switch (command->kind) {
    case CH3RMA_COMMAND_FLAG:
        return write_flag(exposure, command);
    case CH3RMA_COMMAND_PEER_FLAG:
        return write_peer_flag(application, decoded);
    case CH3RMA_COMMAND_LOCK: {
        struct ch3rma_return_path path = application->am->return_path;
        memcpy(&path.address, decoded->operands, sizeof path.address);
        return ch3rma_lock_queue_lock(exposure, application->header.origin, command, path);
    }
    case CH3RMA_COMMAND_UNLOCK:
        return ch3rma_lock_queue_unlock(exposure, application->header.origin, command);
    case CH3RMA_COMMAND_REGION_KEY: {
        const struct ch3rma_region_key key = ch3rma_regions_key(exposure, command->address);
        return reply_with(application, decoded, &key, sizeof key);
    }
    default: {
        const uint64_t state = ch3rma_lockword_holders(exposure->own_lock);
        return reply_with(application, decoded, &state, sizeof state);
    }
    }
}

/* Finds the window; false unless the origin is one of its ranks. Only processes of this user can
 * write to a ring. */
static bool admit(struct application *application, bool remote)
{
    const struct ch3rma_am *am = application->am;
    if (am->command_bytes < ch3rma_am_header_bytes(remote))
        return false;
    memcpy(&application->header, am->commands, sizeof application->header);
    struct ch3rma_exposure *exposure = ch3rma_winlist_find(application->header.window);
    application->exposure = exposure;
    return exposure != NULL && application->header.origin < exposure->ranks &&
           (!remote || memcmp(am->commands + sizeof application->header, &exposure->secret,
                              sizeof exposure->secret) == 0);
}

enum ch3rma_am_status ch3rma_apply(const struct ch3rma_am *am, bool memcheck)
{
    const bool remote = am->return_path.connection != NULL;
    struct application application = {.am = am, .reply = am->reply, .memcheck = memcheck};
    if (!admit(&application, remote))
        return CH3RMA_AM_MALFORMED;
    const char *end = am->commands + am->command_bytes;
    const char *reply_end = am->reply + am->reply_bytes;
    enum ch3rma_am_status whole = CH3RMA_AM_DONE;
    struct ch3rma_decoded decoded;
    for (char *at = am->commands + ch3rma_am_header_bytes(remote); at < end; at = decoded.next) {
        if (!ch3rma_decode(at, end, &decoded) ||
            ch3rma_padded(decoded.fetched_bytes) > (size_t)(reply_end - application.reply))
            return CH3RMA_AM_MALFORMED;
        const enum ch3rma_am_status status = apply_command(&application, &decoded);
        if (status == CH3RMA_AM_FAULT) {
            at[offsetof(struct ch3rma_command, flags)] |= CH3RMA_COMMAND_FAILED;
            whole = status;
        } else if (status != CH3RMA_AM_DONE) {
            return status;
        }
        application.reply += ch3rma_padded(decoded.fetched_bytes);
    }
    return whole;
}
