/* The strict NIC: a stand-in for libibverbs that does whatever a real device may, and aborts when
 * its user does what a real device forbids. docs/faults.md describes it.
 *
 * One lock covers all that is private to the process. It is taken before a station's. */
#ifndef STRICT_NIC_NIC_H
#define STRICT_NIC_NIC_H

#include "counts.h"
#include "settings.h"
#include "station.h"

#include <errno.h>

enum { PORT = 1, ROUTE_HEADER_BYTES = 40, PIECES = 3 };

/* Each object starts with the structure that its user holds. */

struct domain {
    struct ibv_pd verbs;
    unsigned users;
};

struct completion_queue {
    struct ibv_cq verbs;
    ring_id ring;
    unsigned users, unacknowledged;
    struct completion_queue *next;
};

struct shared_queue {
    struct ibv_srq verbs;
    ring_id ring;
    unsigned users;
};

struct address_handle {
    struct ibv_ah verbs;
    uint16_t lid;
    unsigned requests;
};

struct piece {
    uint32_t offset, bytes;
};

struct request {
    uint64_t id;
    enum ibv_wr_opcode opcode;
    unsigned flags;
    uint32_t immediate, bytes;
    uint64_t remote_address;
    uint32_t remote_key;
    uint64_t compare_add, swap;   /* of an atomic */
    struct address_handle *route; /* these three are for datagrams */
    uint32_t remote_number, queue_key;
    struct ibv_sge *sges;
    int sge_count;
    uint64_t due;
    uint64_t earliest;           /* even in a hurry */
    struct piece pieces[PIECES]; /* still to move, last first */
    int piece_count;
    bool done, doomed;
};

/* A WRITE that has been acknowledged and is not yet visible. */
struct late_write {
    struct late_write *next;
    uint64_t due, address;
    uint32_t key, bytes;
    char data[];
};

struct queue_pair {
    struct ibv_qp verbs;
    struct ibv_qp_attr attributes;
    struct ibv_qp_cap capacity;
    struct endpoint *endpoint;
    struct peer *peer;
    struct dice dice;
    bool signal_all, busy;
    bool sends_halted; /* IBV_QPS_SQE, which peers cannot tell from IBV_QPS_RTS */
    unsigned unacknowledged;

    /* returned <= retired <= issued <= posted. Between retired and issued only READs are undone. */
    uint64_t returned, retired, issued, posted;
    struct request *requests;
    struct ibv_sge *sges;
    char *inline_data;
    uint32_t reads_in_flight, not_ready_retries;
    uint64_t silent_since, retry_at;
    struct late_write *late_first, *late_last;
    struct queue_pair *next_busy;
};

/* ---- device.c ---- */

void nic_lock(void);
void nic_unlock(void);
void *refuse(int error); /* sets errno, and gives NULL */
void *object_new(size_t bytes);
void object_free(void *object);

/* Destroying what is in use is a breach, unless an injected fault has kept its user alive. */
bool still_in_use(unsigned users, const char *what);

const struct port *port_of(const struct ibv_context *context);
enum count byte_count_of(const struct ibv_context *context);

/* ---- port.c ---- */

uint16_t port_pkey(const struct port *port, uint32_t index);
uint16_t route_to_lid(const struct port *port, const struct ibv_ah_attr *route);
bool route_is_open(const struct station *station);

/* Whether the fabric takes the request's packets from this process to that endpoint. */
bool route_carries(const struct queue_pair *pair, const struct request *request,
                   const struct station *station, const struct endpoint *far);

/* ---- events.c ---- */

void events_open(struct ibv_context *context);
void events_close(struct ibv_context *context);
void event_raise(enum ibv_event_type type, struct queue_pair *pair);
void events_withdraw(const struct queue_pair *pair);
void link_cut(void);

/* ---- memory.c ---- */

/* NULL if the key allows this, or else why not. */
const char *key_objection(struct station *station, uint32_t key, uint32_t domain, unsigned access,
                          uint64_t address, uint64_t bytes);
void require_local_keys(struct station *station, const struct ibv_sge *sges, int count,
                        uint32_t domain, unsigned access);
void keys_hold(const struct request *request, int change);
uint32_t remote_key_to_local(uint32_t key);
void keys_note_replaced(uint64_t start, uint64_t end); /* takes no lock and allocates nothing */
bool keys_overlap(uint64_t start, uint64_t end);
void keys_forget(void);

/* ---- pages.c ---- */

void pages_watch(void);

/* ---- completion.c ---- */

int completions_poll(struct ibv_cq *verbs, int most, struct ibv_wc *reports);
int completions_arm(struct ibv_cq *verbs, int solicited_only);

/* With the station locked. True if its bell must be rung. */
bool completion_push(struct completion_ring *ring, struct completion entry, bool solicited);
void completion_push_home(struct ibv_cq *verbs, struct completion entry);
struct completion completion_failed(uint64_t id, uint32_t number, enum ibv_wc_status status);
void bell_ring(int descriptor, uint32_t queue_serial);

/* ---- receive.c ---- */

enum outcome { DELIVERED, SILENCE, NOT_READY, REFUSED };

ring_id receives_new(uint32_t depth, uint32_t sges, const struct ibv_pd *domain);
int receives_post(struct ibv_qp *verbs, struct ibv_recv_wr *list, struct ibv_recv_wr **bad);
int receives_post_shared(struct ibv_srq *verbs, struct ibv_recv_wr *list, struct ibv_recv_wr **bad);
void receives_flush(struct queue_pair *pair);

/* ---- responder.c: what happens at the other end ---- */

enum outcome responder_admit(struct queue_pair *pair, const struct request *request);
enum outcome responder_move(struct queue_pair *pair, const struct request *request,
                            struct piece piece);
void responder_land(struct queue_pair *pair, const struct late_write *write);
enum outcome responder_receive(struct queue_pair *pair, const struct request *request,
                               uint32_t *not_ready_timer);

/* ---- queue_pair.c ---- */

struct queue_pair *queue_pair_find(uint32_t number);

/* ---- post.c ---- */

int requests_post(struct ibv_qp *verbs, struct ibv_send_wr *list, struct ibv_send_wr **bad);
struct request *request_at(const struct queue_pair *pair, uint64_t index);
bool is_read(const struct request *request); /* an atomic too */
bool is_atomic(const struct request *request);
bool is_send(const struct request *request);
bool has_immediate(const struct request *request);
void request_finish(struct request *request);

/* ---- wire.c ---- */

void wire_schedule(struct queue_pair *pair, struct request *request);

/* In a hurry, nothing is delayed on purpose. */
enum pace { ON_TIME, IN_A_HURRY };

void wire_run(enum pace pace);
bool wire_is_busy(void); /* needs no lock */
void wire_fail_requests(struct queue_pair *pair, enum ibv_wc_status status);
void wire_fail(struct queue_pair *pair, enum ibv_wc_status status);
void wire_abandon(struct queue_pair *pair);
void wire_forget(void);

/* ---- backstop.c ---- */

int backstop_start(void);
void backstop_stop(void); /* without the lock */
void backstop_set(void);
void backstop_forget(void);

#endif
