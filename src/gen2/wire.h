/* What two processes must agree on. Both have the same byte order. */
#ifndef CH3RMA_GEN2_WIRE_H
#define CH3RMA_GEN2_WIRE_H

#include "gen2/device.h"

#include <stdalign.h>

enum ch3rma_greeting_kind {
    CH3RMA_GREETING_HELLO,
    CH3RMA_GREETING_WELCOME,
    CH3RMA_GREETING_REFUSAL,
};

/* One end of a reliable connection, as the other must know it. */
struct ch3rma_endpoint {
    uint64_t area; /* the origin's frames, or the word that the target offers for reading back */
    uint32_t area_key;
    uint32_t queue_pair;
    uint32_t max_message;
    uint16_t mtu; /* an enum ibv_mtu */
    uint16_t reads;
};

/* A datagram of first contact. It fits the smallest MTU. */
struct ch3rma_greeting {
    uint32_t protocol;
    uint16_t kind;
    uint16_t token; /* the recipient's */
    uint64_t call;  /* the same in a hello, its repeats and their answers */
    struct ch3rma_net_address sender;
    struct ch3rma_endpoint end;
    char reason[128]; /* of a refusal */
};

/* Precedes the requests. A frame that is too long for one message continues in the next. */
struct ch3rma_wire_header {
    uint32_t slot;
    uint16_t request_bytes;
    uint16_t reply_bytes;
};

/* A frame at its origin, where the target writes the answer. */
struct ch3rma_frame_slot {
    _Atomic uint64_t verdict;
    char padding[CH3RMA_NET_LINE_BYTES - sizeof(uint64_t) - sizeof(struct ch3rma_wire_header)];
    struct ch3rma_wire_header header;
    alignas(CH3RMA_NET_LINE_BYTES) char requests[CH3RMA_NET_AM_BYTES];
    char reply[CH3RMA_NET_AM_BYTES];
};

/* What a process lets its peers reach. Nobody looks at the two words: they are for probes. */
struct ch3rma_answer_area {
    uint64_t word_for_peers;
    alignas(CH3RMA_NET_LINE_BYTES) uint64_t word_from_peers;
    struct ch3rma_frame_slot slots[];
};

_Static_assert(offsetof(struct ch3rma_frame_slot, header) + sizeof(struct ch3rma_wire_header) ==
                   offsetof(struct ch3rma_frame_slot, requests),
               "a header and its requests travel as one message");

#endif
