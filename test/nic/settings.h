/* The STRICT_NIC_ variables, the dice that they seed, and the faults that they ask for. */
#ifndef STRICT_NIC_SETTINGS_H
#define STRICT_NIC_SETTINGS_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_SGES = 30, MOST_RECEIVE_SGES = 4 };

struct profile {
    const char *name;
    bool ethernet;
    enum ibv_mtu mtu;
    uint32_t queue_depth, shared_queue_depth, completion_depth;
    uint32_t sges, read_sges, inline_bytes, message_bytes, reads_in_flight;
    uint32_t mischief_percent, loss_percent;
};

enum device_kind {
    DEVICE_WORKING,
    DEVICE_ABSENT,
    DEVICE_WITHOUT_RC,
    DEVICE_PORT_DOWN,
    DEVICE_SOFT_ROCE
};

struct settings {
    struct profile profile;
    uint64_t seed;
    uint64_t rank;
    uint64_t longest_delay; /* nanoseconds */
    uint64_t memlock_bytes;
    uint64_t cut_at_request; /* 0 never cuts */
    enum device_kind device;
    bool bad_remote_key_completes;
    const char *counts_file;
};

extern struct settings settings;

void settings_load(void);

/* Counts a call, and tells whether it is the one to fail. */
bool call_fails(const char *verb);
bool a_call_has_failed(void);

struct dice {
    uint64_t state;
};

struct dice dice_for(uint64_t stream);
uint64_t roll_below(struct dice *dice, uint64_t bound);
bool roll_percent(struct dice *dice, uint32_t percent);

#endif
