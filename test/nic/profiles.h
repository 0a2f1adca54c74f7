/* The limits and habits of each device that the NIC can play. */
#ifndef STRICT_NIC_PROFILES_H
#define STRICT_NIC_PROFILES_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_SGES = 30, MOST_RECEIVE_SGES = 4, MOST_PARTITIONS = 4 };

/* What ibv_create_qp makes of the inline size that it is asked for. */
enum inline_grant {
    INLINE_AS_ASKED,   /* more than the limit is an error, here and in the next */
    INLINE_ROUNDED_UP, /* to fill the WQE's last 64-byte block */
    INLINE_CUT,        /* to the limit, with no error */
};

/* In which order WRITEs reach memory, and what ibv_query_qp_data_in_order says of that. */
enum write_order {
    ORDER_UNSTATED, /* as they were posted, but the driver does not say so */
    ORDER_PROMISED,
    ORDER_RELAXED, /* any, as ibv_reg_mr(3) allows under IBV_ACCESS_RELAXED_ORDERING */
};

/* Atomics exclude each other and never the CPU's, whatever the device claims. */
enum atomics {
    ATOMICS_NONE,
    ATOMICS_HCA,
    ATOMICS_BIG_ENDIAN, /* replies are swapped, and atomic_cap is none of libibverbs' values */
};

struct profile {
    const char *name;
    uint32_t vendor;
    bool ethernet, lacks_roce_v1, lacks_rc;
    enum ibv_mtu mtu;
    enum write_order write_order;
    enum atomics atomics;
    uint32_t queue_pairs; /* for each process, which has room for ENDPOINT_SLOTS at most */
    uint32_t queue_depth, completion_depth, completion_vectors;
    uint32_t shared_queue_depth; /* 0 if it has no SRQs */
    uint32_t sges, read_sges, message_bytes;
    uint32_t inline_bytes;
    enum inline_grant inline_grant;
    uint32_t reads_in_flight, reads_accepted;
    uint32_t pkey_slots;
    uint16_t pkeys[MOST_PARTITIONS];
    uint32_t mischief_percent, loss_percent;
};

/* NULL gives the default. An unknown name aborts. */
struct profile profile_named(const char *name);

#endif
