/* A station is the part of one process's NIC that its peers can see: a nameless shared segment with
 * its keys, the receiving ends of its queue pairs, and its receive and completion queues. The
 * requester does all the work on it, so a target need not run for a request to finish.
 *
 * A station's lock covers all of it, except where a field is atomic. Nobody holds two. */
#ifndef STRICT_NIC_STATION_H
#define STRICT_NIC_STATION_H

#include "settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>
#include <sys/uio.h>

enum {
    PAGE_BYTES = 4096,
    ARENA_PAGES = 32768,
    KEY_SLOTS = 1 << 16,
    ENDPOINT_SLOTS = 1 << 12,
    HOLES_PER_KEY = 4,
};

/* Where a ring lies in its station's arena; 0 for none. */
typedef uint32_t ring_id;

/* Pages that were replaced after the key was made. */
struct hole {
    _Atomic uint32_t key;
    uint64_t start, end;
};

struct key_slot {
    _Atomic uint32_t key; /* 0 if free */
    uint32_t domain, access;
    uint64_t start, end;
    _Atomic uint32_t hole_count;
    struct hole holes[HOLES_PER_KEY];
};

struct endpoint {
    uint32_t number; /* 0 if free */
    enum ibv_qp_type type;
    enum ibv_qp_state state;
    enum ibv_mtu mtu;
    uint32_t domain, access, queue_key;
    uint32_t peer_number, first_sequence, reads_accepted, not_ready_timer;
    uint16_t peer_lid, pkey;
    ring_id receives, completions;
    uint32_t network, subnet, path_mtu; /* of its port */
};

struct receive {
    uint64_t id;
    int sge_count;
    struct ibv_sge sges[MOST_RECEIVE_SGES];
};

struct receive_ring {
    _Atomic uint64_t posted, taken;
    uint32_t depth, sges, domain;
    struct receive entries[];
};

struct completion {
    struct ibv_wc report;
    uint64_t slots_returned; /* of a send queue, since its creation; 0 for a receive */
};

enum arming { DISARMED, ARMED_FOR_SOLICITED, ARMED_FOR_ALL };

/* The pipe behind a completion channel, as its owner numbers it. */
struct bell {
    int descriptor;
    uint32_t serial; /* 0 for no channel */
};

struct completion_ring {
    _Atomic uint64_t pushed, polled;
    _Atomic enum arming arming;
    uint32_t depth, serial;
    struct bell bell;
    struct completion entries[];
};

struct station {
    pthread_mutex_t lock;
    _Atomic bool ready, cut;
    pid_t process;
    void *own_address;
    enum ibv_mtu mtu;
    _Atomic uint32_t key_slots_used;
    struct endpoint endpoints[ENDPOINT_SLOTS];
    struct key_slot keys[KEY_SLOTS];
    _Alignas(PAGE_BYTES) char arena[ARENA_PAGES][PAGE_BYTES];
};

struct peer {
    struct station *station;
    struct bell bell;
    int bell_descriptor; /* ours for that pipe, or -1 */
    struct peer *next;
};

extern struct station *home;

/* These return 0 or an errno value. */
int station_open(void);
int peer_open_bell(struct peer *peer, struct bell bell);

void station_forget(void);
void station_lock(struct station *station);
void station_unlock(struct station *station);

/* A process's id is spread over its LID and the high bits of its queue pairs' numbers. */
uint16_t home_lid(void);
uint32_t endpoint_number(uint32_t slot, uint32_t generation);
struct endpoint *endpoint_find(struct station *station, uint32_t number);
struct peer *peer_find(uint16_t lid, uint32_t number); /* NULL if out of reach */
void peers_close_bells(void);

ring_id ring_allocate(size_t bytes); /* with its first page zeroed */
void ring_free(ring_id ring);
void *ring_at(struct station *station, ring_id ring);

struct span {
    int count;
    struct iovec parts[MOST_SGES];
};

enum direction { TO_STATION, FROM_STATION };

struct span span_of(const struct ibv_sge *sges, int count, uint64_t offset, uint64_t bytes);
struct span span_at(uint64_t address, uint64_t bytes);

/* False if the station's process is dead. */
bool station_copy(const struct station *station, enum direction direction, struct span here,
                  struct span there);

#endif
