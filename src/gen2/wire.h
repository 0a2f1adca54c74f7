/* What two processes must agree on. Both have the same byte order. */
#ifndef CH3RMA_GEN2_WIRE_H
#define CH3RMA_GEN2_WIRE_H

#include "gen2/net.h"

#include <stdalign.h>
#include <stdatomic.h>

enum { CH3RMA_WIRE_PROTOCOL = 0x63337202, CH3RMA_WIRE_ALIGNMENT = 64 };

/* Request, reply and reject, as InfiniBand's connection manager calls them. An echo tests a path,
 * and gets a REP of its own length, in which only `qp.max_message` is set: the longest echo that
 * the responder takes. */
enum ch3rma_cm_kind { CH3RMA_CM_REQ, CH3RMA_CM_REP, CH3RMA_CM_REJ, CH3RMA_CM_ECHO };

/* One end of a reliable connection, as the other must know it. */
struct ch3rma_qp_info {
    uint64_t reply_mr; /* the address of this process's ch3rma_wire_reply_mr */
    uint32_t rkey;
    uint32_t qp_num;
    uint32_t max_message;
    uint16_t mtu; /* an enum ibv_mtu */
    uint16_t max_rd_atomic;
};

/* One datagram. It fits the smallest MTU. Padding may follow it. */
struct ch3rma_cm_message {
    uint32_t protocol;
    uint16_t kind;
    uint16_t token;      /* the recipient's */
    uint64_t request_id; /* the same in a REQ, its repeats and their REP or REJ; it only grows */
    struct ch3rma_net_address sender;
    struct ch3rma_qp_info qp;
    uint32_t padding_bytes;
    char reason[128]; /* of a REJ */
};

/* Precedes an AM's commands. An AM that is too long for one SEND continues in the next. */
struct ch3rma_wire_header {
    uint32_t slot;
    uint16_t command_bytes;
    uint16_t reply_bytes;
};

/* An AM buffer at its origin. The target writes the reply, and then the status. */
struct ch3rma_wire_slot {
    _Atomic uint64_t status;
    char padding[CH3RMA_WIRE_ALIGNMENT - sizeof(uint64_t) - sizeof(struct ch3rma_wire_header)];
    struct ch3rma_wire_header header;
    alignas(CH3RMA_WIRE_ALIGNMENT) char commands[CH3RMA_NET_AM_BYTES];
    char reply[CH3RMA_NET_AM_BYTES];
};

_Static_assert(offsetof(struct ch3rma_wire_slot, header) + sizeof(struct ch3rma_wire_header) ==
                   offsetof(struct ch3rma_wire_slot, commands),
               "a header and its commands travel in one SEND");

struct ch3rma_net_notification {
    _Atomic uint64_t status;
};

/* The only memory of gen2's that peers can reach. The first two words are the source and the
 * destination of flushes and probes; their values mean nothing. */
struct ch3rma_wire_reply_mr {
    uint64_t probe_source;
    alignas(CH3RMA_WIRE_ALIGNMENT) uint64_t probe_sink;
    struct ch3rma_net_notification notifications[CH3RMA_NET_NOTIFICATIONS];
    struct ch3rma_wire_slot slots[];
};

#endif
