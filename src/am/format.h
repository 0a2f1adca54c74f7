/* The format of an active message (AM), the same in a ring and on the wire:
 *
 *     header [secret] | command [stride or list] [operands] | command ...
 *
 * Every part is padded to 8 bytes. What the commands fetch comes back in the reply, in their order
 * and padded likewise. An AM serves one window. Only one that crosses the network carries the
 * secret, which proves that its origin is a rank of that window. */
#ifndef CH3RMA_AM_FORMAT_H
#define CH3RMA_AM_FORMAT_H

#include "layout/cursor.h"
#include "util/bytes.h"
#include "util/probe.h"
#include "util/rail_keys.h"

struct ch3rma_am_header {
    uint32_t window;       /* the target's number for it */
    uint32_t origin : 31;  /* a rank of the window */
    uint32_t tolerant : 1; /* the origin wants even memory that is not attached */
};

enum ch3rma_command_kind {
    CH3RMA_COMMAND_PUT,
    CH3RMA_COMMAND_GET,
    CH3RMA_COMMAND_ACCUMULATE,
    CH3RMA_COMMAND_GET_ACCUMULATE,
    CH3RMA_COMMAND_SWAP,  /* operands: the new value, then the one to compare with */
    CH3RMA_COMMAND_PULL,  /* a put that the target copies itself; operand: the origin's address */
    CH3RMA_COMMAND_PUSH,  /* the same for a get */
    CH3RMA_COMMAND_CHECK, /* only tests that `op` may be applied to the memory */
    CH3RMA_COMMAND_FLAG,  /* length: which; address: its new value */
    /* length: microseconds that it may be queued; address: nanoseconds waited so far; operand: the
     * address for its notification. The commands behind it run only if the lock is free. */
    CH3RMA_COMMAND_LOCK,
    CH3RMA_COMMAND_UNLOCK,
    CH3RMA_COMMAND_REGION_KEY, /* fetches the ch3rma_region_key for the address */
    CH3RMA_COMMAND_LOCK_STATE, /* fetches the lock's word */
    /* A PSCW flag from another node. op: which; address: its new value; operand and length: the
     * address and key of the pair that the origin keeps for the target. */
    CH3RMA_COMMAND_PEER_FLAG,
    CH3RMA_COMMAND_KINDS
};

/* An operation whose memory only the target can check, and which takes several commands, sends
 * checks for all of that memory first, so that a wrong one changes nothing. */
enum ch3rma_command_flag {
    CH3RMA_COMMAND_STRIDED = 1,
    CH3RMA_COMMAND_FIRST_CHECK = 2,
    CH3RMA_COMMAND_IF_CHECKED = 4,
    CH3RMA_COMMAND_FAILED = 8, /* set by the target */
    CH3RMA_COMMAND_EXCLUSIVE = 16,
    CH3RMA_COMMAND_HAS_REQUEST = 64, /* an MPI request will report its failure */
    /* A 64-bit count and that many blocks follow, whose offsets count from the address. The length
     * is their sum. */
    CH3RMA_COMMAND_LISTED = 128,
};

struct ch3rma_command {
    uint8_t kind;
    uint8_t flags;
    uint8_t op;
    uint8_t element;
    uint32_t length;  /* of a block */
    uint64_t address; /* in the target */
};

struct ch3rma_region_key {
    uint64_t start;
    uint64_t size;     /* 0 if there is no key to be had */
    uint64_t detaches; /* the target's count when it replied */
    uint32_t key;
    uint32_t ask_again;                /* the region is being registered */
    struct ch3rma_rail_keys rail_keys; /* all that a window which is not dynamic gives */
};

/* A command, copied out of its AM. */
struct ch3rma_decoded {
    struct ch3rma_command command;
    struct ch3rma_stride blocks;
    const char *list; /* or NULL */
    uint64_t listed;
    char *operands;
    uint32_t fetched_bytes;
    char *next;
};

static inline uint32_t ch3rma_am_header_bytes(bool remote)
{
    return sizeof(struct ch3rma_am_header) + (remote ? sizeof(uint64_t) : 0);
}

static inline uint32_t ch3rma_padded(uint64_t bytes)
{
    return (uint32_t)ch3rma_round_up(bytes, sizeof(uint64_t));
}

static inline bool ch3rma_command_is(const struct ch3rma_command *command, unsigned kinds)
{
    return (kinds >> command->kind & 1) != 0;
}

/* How many bytes follow, and come back for, a command on `bytes` of the target's memory. */
static inline uint64_t ch3rma_operand_bytes(const struct ch3rma_command *command, uint64_t bytes)
{
    enum {
        WITH_DATA = 1 << CH3RMA_COMMAND_PUT | 1 << CH3RMA_COMMAND_ACCUMULATE |
                    1 << CH3RMA_COMMAND_GET_ACCUMULATE,
        WITH_ADDRESS = 1 << CH3RMA_COMMAND_PULL | 1 << CH3RMA_COMMAND_PUSH |
                       1 << CH3RMA_COMMAND_LOCK | 1 << CH3RMA_COMMAND_PEER_FLAG,
    };
    if (ch3rma_command_is(command, WITH_DATA))
        return command->op != CH3RMA_OP_NO_OP ? bytes : 0;
    if (command->kind == CH3RMA_COMMAND_SWAP)
        return 2 * bytes;
    return ch3rma_command_is(command, WITH_ADDRESS) ? sizeof(uint64_t) : 0;
}

static inline uint64_t ch3rma_fetched_bytes(const struct ch3rma_command *command, uint64_t bytes)
{
    enum {
        FETCHING = 1 << CH3RMA_COMMAND_GET | 1 << CH3RMA_COMMAND_GET_ACCUMULATE |
                   1 << CH3RMA_COMMAND_SWAP | 1 << CH3RMA_COMMAND_REGION_KEY |
                   1 << CH3RMA_COMMAND_LOCK_STATE,
    };
    return ch3rma_command_is(command, FETCHING) ? bytes : 0;
}

/* False unless a whole command lies between `at` and `end`. */
static inline bool ch3rma_decode(char *at, const char *end, struct ch3rma_decoded *decoded)
{
    struct ch3rma_command *command = &decoded->command;
    if ((size_t)(end - at) < sizeof *command)
        return false;
    memcpy(command, at, sizeof *command);
    at += sizeof *command;
    decoded->blocks = (struct ch3rma_stride){.count = 1};
    decoded->list = NULL;
    if (command->flags & CH3RMA_COMMAND_LISTED) {
        if ((size_t)(end - at) < sizeof decoded->listed)
            return false;
        memcpy(&decoded->listed, at, sizeof decoded->listed);
        decoded->list = at += sizeof decoded->listed;
        if (decoded->listed > (size_t)(end - at) / sizeof(struct ch3rma_listed_block))
            return false;
        at += decoded->listed * sizeof(struct ch3rma_listed_block);
    } else if (command->flags & CH3RMA_COMMAND_STRIDED) {
        if ((size_t)(end - at) < sizeof decoded->blocks)
            return false;
        memcpy(&decoded->blocks, at, sizeof decoded->blocks);
        at += sizeof decoded->blocks;
    }
    if (command->kind >= CH3RMA_COMMAND_KINDS || decoded->blocks.count - 1 >= INT32_MAX)
        return false;
    const uint64_t bytes = command->length * decoded->blocks.count;
    const uint64_t operands = ch3rma_operand_bytes(command, bytes);
    const uint64_t fetched = ch3rma_fetched_bytes(command, bytes);
    if ((operands | fetched) > UINT16_MAX || ch3rma_padded(operands) > (size_t)(end - at))
        return false;
    decoded->operands = at;
    decoded->fetched_bytes = (uint32_t)fetched;
    decoded->next = at + ch3rma_padded(operands);
    return true;
}

#endif
