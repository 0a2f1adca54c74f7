/* What two processes must agree on. Both have the same byte order. */
#ifndef CH3RMA_GEN2_WIRE_H
#define CH3RMA_GEN2_WIRE_H

#include "gen2/net.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    CH3RMA_WIRE_PROTOCOL = 0x63337204,
    CH3RMA_WIRE_ALIGNMENT = 64,
    CH3RMA_CM_REASON_BYTES = 128
};

/* Named after InfiniBand's connection manager's, where that has the like. */
enum ch3rma_cm_kind {
    /* From a connection's origin. */
    CH3RMA_CM_REQ,
    CH3RMA_CM_RTU,    /* answers a RECALL: my QP is ready for your WRITEs */
    CH3RMA_CM_DREQ,   /* I have drained; destroy your QP once your WRITEs are complete */
    CH3RMA_CM_CLOSED, /* I have drained and destroyed my QP */
    CH3RMA_CM_ORIGIN_FAILED,

    /* From its target. */
    CH3RMA_CM_REP,
    CH3RMA_CM_REJ,    /* not now; ask again */
    CH3RMA_CM_EVICT,  /* close it, since others wait */
    CH3RMA_CM_RECALL, /* open it, since I have something for you */
    CH3RMA_CM_DREP,   /* my QP is destroyed */
    CH3RMA_CM_TARGET_FAILED,

    /* An echo tests a path, and gets a reply of its own length, in which only `qp.max_message` is
     * set: the longest echo that the responder takes. */
    CH3RMA_CM_ECHO,
    CH3RMA_CM_ECHO_REPLY,
    CH3RMA_CM_PAYLOAD, /* of ch3rma_net_send_datagram, in `reason` */
    CH3RMA_CM_NOTHING,
};

/* One end of a reliable connection, as the other must know it. */
struct ch3rma_qp_info {
    uint64_t reply_mr; /* the address of this process's ch3rma_wire_reply_mr */
    uint32_t rkey;
    uint32_t qp_num;
    uint32_t max_message;
    uint16_t mtu; /* an enum ibv_mtu */
    uint16_t max_rd_atomic;
};

/* The same for a further rail, with its port's address. */
struct ch3rma_rail_info {
    uint8_t gid[16];
    uint32_t qp_num;    /* 0 if there is no such rail */
    uint32_t probe_key; /* of the ch3rma_wire_reply_mr's first two words */
    uint32_t max_message;
    uint32_t fabric;
    uint16_t lid, gigabits;
    uint8_t mtu, max_rd_atomic, link;
    uint8_t rail; /* its place in its process's ch3rma_rail_keys */
};

/* A REP answers each rail of the REQ in the same place. */
struct ch3rma_rail_list {
    struct ch3rma_rail_info rail[CH3RMA_FURTHER_RAILS];
    uint32_t first_gigabits;
};

/* What a target sets aside for one connection's AMs. */
struct ch3rma_am_credits {
    struct ch3rma_remote_address ring;
    uint32_t ring_bytes;
    uint32_t receives;
};

/* One datagram. Padding may follow it. */
struct ch3rma_cm_message {
    uint32_t protocol;
    uint16_t kind;
    uint16_t token;      /* the recipient's */
    uint64_t request_id; /* names one opening of the connection; it only grows */
    struct ch3rma_net_address sender;
    uint32_t connection_id; /* the origin's */
    uint32_t padding_bytes;
    struct ch3rma_qp_info qp;         /* of a REQ or a REP */
    struct ch3rma_am_credits credits; /* of a REP, like the next */
    uint64_t writes_in_order;
    uint64_t admissions; /* of a REJ: it grows while the target's queue of connects moves */
    union {
        char reason[CH3RMA_CM_REASON_BYTES]; /* of a REJ or a failure */
        struct ch3rma_rail_list rails;       /* of a REQ or a REP */
    };
};

_Static_assert(sizeof(struct ch3rma_cm_message) <= 256, "it fits the smallest MTU");

/* Precedes an AM's commands. */
struct ch3rma_wire_header {
    uint64_t slot; /* the address of its ch3rma_wire_slot */
    uint32_t rkey;
    uint16_t command_bytes;
    uint16_t reply_bytes;
};

/* An AM buffer at its origin. The target writes either the status alone, or else data, with the
 * status and the AM's offset in its ring added up as immediate data. */
struct ch3rma_wire_slot {
    _Atomic uint64_t status;
    char padding[CH3RMA_WIRE_ALIGNMENT - sizeof(uint64_t) - sizeof(struct ch3rma_wire_header)];
    struct ch3rma_wire_header header;
    alignas(CH3RMA_WIRE_ALIGNMENT) char commands[CH3RMA_NET_AM_BYTES];
    char reply[CH3RMA_NET_AM_BYTES];
};

_Static_assert(offsetof(struct ch3rma_wire_slot, header) + sizeof(struct ch3rma_wire_header) ==
                   offsetof(struct ch3rma_wire_slot, commands),
               "a header and its commands travel in one WRITE");

struct ch3rma_net_notification {
    _Atomic uint64_t status;
};

/* What peers can reach of gen2's, besides AM buffers and rings. The first two words are the source
 * and the destination of flushes and probes; their values mean nothing. */
struct ch3rma_wire_reply_mr {
    uint64_t probe_source;
    alignas(CH3RMA_WIRE_ALIGNMENT) uint64_t probe_sink;
    struct ch3rma_net_notification notifications[CH3RMA_NET_NOTIFICATIONS];
};

#endif
