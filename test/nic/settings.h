/* The STRICT_NIC_ variables, the dice that they seed, and the faults that they ask for. */
#ifndef STRICT_NIC_SETTINGS_H
#define STRICT_NIC_SETTINGS_H

#include "profiles.h"

enum { MOST_DEVICES = 4 };

/* How one device's port is cabled and configured. */
struct port {
    uint32_t network;  /* ports hear each other only on the same one */
    uint32_t subnet;   /* the last byte of the InfiniBand prefix */
    uint32_t lanes;    /* of 25 Gb/s */
    uint32_t path_mtu; /* bytes; its switch drops longer packets */
    uint32_t is_down;
    uint32_t latency;    /* microseconds before which no request takes effect */
    uint32_t dies_after; /* bytes posted on it, after which it sends nothing; 0 for never */
    int lossless_class;  /* any other traffic class is a breach, unless this is -1 */
    uint16_t pkeys[MOST_PARTITIONS];
};

/* What no sound device does. */
enum defect { DEFECT_NONE, DEFECT_CORRUPTS_WRITES, DEFECT_CORRUPTS_READS, DEFECT_LOSES_WORDS };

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
    enum defect defect;
    int port_count; /* each on a device of its own */
    struct port ports[MOST_DEVICES];
    const char *sysfs; /* the folder that holds each device's */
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
