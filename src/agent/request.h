/* The format of a frame, the same in a ring and on the wire:
 *
 *     header | request [stride] [operands] | request ...
 *
 * Every part is padded to 8 bytes. What the requests fetch comes back in the reply, in their order
 * and padded likewise. A frame serves one window. */
#ifndef CH3RMA_AGENT_REQUEST_H
#define CH3RMA_AGENT_REQUEST_H

#include "layout/kernel.h"
#include "util/bytes.h"

struct ch3rma_frame_header {
    uint32_t exposure; /* the target's number for the window */
    uint32_t origin;   /* a rank of the window */
};

enum ch3rma_request_kind {
    CH3RMA_REQUEST_PUT,
    CH3RMA_REQUEST_GET,
    CH3RMA_REQUEST_ACCUMULATE,
    CH3RMA_REQUEST_GET_ACCUMULATE,
    CH3RMA_REQUEST_SWAP,  /* operands: the new value, then the one to compare with */
    CH3RMA_REQUEST_PULL,  /* a put that the agent copies itself; operand: the origin's address */
    CH3RMA_REQUEST_PUSH,  /* the same for a get */
    CH3RMA_REQUEST_CHECK, /* only tests that the memory is attached */
    CH3RMA_REQUEST_FLAG,  /* length: which; address: its new value */
    CH3RMA_REQUEST_LOCK,  /* length: microseconds it may wait; address: nanoseconds waited */
    CH3RMA_REQUEST_UNLOCK,
    CH3RMA_REQUEST_REGION, /* fetches the ch3rma_region_key for the address */
    CH3RMA_REQUEST_HOLDER, /* fetches the state of the lock */
    CH3RMA_REQUEST_KINDS
};

/* An operation on a dynamic window that takes several requests sends checks for all its memory
 * first, so that a wrong one changes nothing. */
enum ch3rma_request_flag {
    CH3RMA_REQUEST_STRIDED = 1,
    CH3RMA_REQUEST_FIRST_CHECK = 2,
    CH3RMA_REQUEST_IF_CHECKED = 4,
    CH3RMA_REQUEST_FAILED = 8, /* set by the target */
    CH3RMA_REQUEST_EXCLUSIVE = 16,
    CH3RMA_REQUEST_WHOLE_NODE = 32, /* the locks of all the window's ranks on the target's node */
};

struct ch3rma_request {
    uint8_t kind;
    uint8_t flags;
    uint8_t op;
    uint8_t element;
    uint32_t length;  /* of a block */
    uint64_t address; /* in the target */
};

struct ch3rma_stride {
    uint64_t count;
    int64_t stride;
};

struct ch3rma_region_key {
    uint64_t start;
    uint64_t size;     /* 0 if there is no key to be had */
    uint64_t detaches; /* the target's count when it answered */
    uint64_t key;
};

/* A request, copied out of its frame. */
struct ch3rma_decoded {
    struct ch3rma_request request;
    struct ch3rma_stride blocks;
    char *operands;
    uint32_t fetched_bytes;
    char *next;
};

static inline uint32_t ch3rma_padded(uint64_t bytes)
{
    return (uint32_t)ch3rma_round_up(bytes, sizeof(uint64_t));
}

/* How many bytes follow, and come back for, a request on `bytes` of the target's memory. */
static inline uint64_t ch3rma_operand_bytes(const struct ch3rma_request *request, uint64_t bytes)
{
    if (request->kind == CH3RMA_REQUEST_SWAP)
        return 2 * bytes;
    if (request->kind == CH3RMA_REQUEST_PULL || request->kind == CH3RMA_REQUEST_PUSH)
        return sizeof(uint64_t);
    const bool carries = request->kind <= CH3RMA_REQUEST_GET_ACCUMULATE &&
                         request->kind != CH3RMA_REQUEST_GET && request->op != CH3RMA_OP_NO_OP;
    return carries ? bytes : 0;
}

static inline uint64_t ch3rma_fetched_bytes(const struct ch3rma_request *request, uint64_t bytes)
{
    const unsigned fetching = 1U << CH3RMA_REQUEST_GET | 1U << CH3RMA_REQUEST_GET_ACCUMULATE |
                              1U << CH3RMA_REQUEST_SWAP | 1U << CH3RMA_REQUEST_REGION |
                              1U << CH3RMA_REQUEST_HOLDER;
    return (fetching >> request->kind & 1) != 0 ? bytes : 0;
}

/* False unless a whole request lies between `at` and `end`. */
static inline bool ch3rma_decode(char *at, const char *end, struct ch3rma_decoded *decoded)
{
    struct ch3rma_request *request = &decoded->request;
    if ((size_t)(end - at) < sizeof *request)
        return false;
    memcpy(request, at, sizeof *request);
    at += sizeof *request;
    decoded->blocks = (struct ch3rma_stride){.count = 1};
    if (request->flags & CH3RMA_REQUEST_STRIDED) {
        if ((size_t)(end - at) < sizeof decoded->blocks)
            return false;
        memcpy(&decoded->blocks, at, sizeof decoded->blocks);
        at += sizeof decoded->blocks;
    }
    if (request->kind >= CH3RMA_REQUEST_KINDS || decoded->blocks.count - 1 >= INT32_MAX)
        return false;
    const uint64_t bytes = request->length * decoded->blocks.count;
    const uint64_t operands = ch3rma_operand_bytes(request, bytes);
    const uint64_t fetched = ch3rma_fetched_bytes(request, bytes);
    if ((operands | fetched) > UINT16_MAX || ch3rma_padded(operands) > (size_t)(end - at))
        return false;
    decoded->operands = at;
    decoded->fetched_bytes = (uint32_t)fetched;
    decoded->next = at + ch3rma_padded(operands);
    return true;
}

#endif
