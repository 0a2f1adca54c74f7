/* Between nodes: libibverbs, as the rest of the engine sees it.
 *
 * A connection runs one way, and while it is open it has an RC QP at each end. Its origin posts
 * data, flags and active messages (AMs); its target posts only replies and notifications. So
 * replies never queue behind requests, simultaneous connects need no tie-break, and the two sides
 * share no state but the connection manager's, which has its own lock:
 * - the origin side belongs to the application's threads, one at a time, and locks itself against
 *   ch3rma_net_maintain;
 * - the target side belongs to whoever holds the agent's lock.
 *
 * Each side has a limit of QPs. To stay within it, connections close and reopen by themselves, with
 * nothing lost and their order kept. */
#ifndef CH3RMA_GEN2_NET_H
#define CH3RMA_GEN2_NET_H

#include "util/am.h"
#include "util/rail_keys.h"
#include "util/status.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    CH3RMA_NET_AM_BYTES = 16384, /* for the commands, and as much again for the reply */
    CH3RMA_NET_FABRICS = 8,
    CH3RMA_NET_PORT_TEXT_BYTES = 104,
    CH3RMA_NET_NOTIFICATIONS = 256,
    CH3RMA_NET_DATAGRAM_BYTES = 64,
};

/* ---- The device ---- */

/* Where a process's connection manager listens: its port and its UD QP. */
struct ch3rma_net_address {
    uint8_t gid[16];
    uint32_t queue_pair;
    uint16_t lid;
    uint16_t token; /* tells it from an earlier process that had the same QP number */
};

/* A fabric is named by a hash of its subnet, with a partition in the low 15 bits. With this flag
 * too, ranks take the same port on every node, and not the nearest. */
#define CH3RMA_NET_ONE_RAIL UINT64_C(0x8000)

static inline bool ch3rma_net_same_fabric(uint64_t one, uint64_t other)
{
    return (one | CH3RMA_NET_ONE_RAIL) == (other | CH3RMA_NET_ONE_RAIL);
}

/* The fabrics on which this process has a usable port, best first, with 0 for "no more". Once the
 * device is open, only its own. Fails, saying why, if there is none. */
ch3rma_status ch3rma_net_survey(uint64_t fabrics[CH3RMA_NET_FABRICS]);

/* For messages: the open port, or else the best. */
void ch3rma_net_describe_port(char text[CH3RMA_NET_PORT_TEXT_BYTES]);

/* Before opening: the size of the job, and how many of its ranks share this node's devices. */
void ch3rma_net_describe_job(int ranks, int node_ranks);

/* Before opening: processes with consecutive turns are spread over equally good ports. */
void ch3rma_net_set_turn(int turn);

/* Opens the best port on that fabric, any further rails, and dreg. Later calls only return the
 * address. A failure leaves nothing open. The handler never returns CH3RMA_AM_PENDING. An AM's
 * return path names its connection, and has no address. */
ch3rma_status ch3rma_net_open(uint64_t fabric, ch3rma_am_handler *handler,
                              struct ch3rma_net_address *self);

/* Proves a path to the peer, whose agent must be serving: a short datagram and one of the full MTU
 * go there and back. Makes no connection. Waits, for a few seconds at most. */
ch3rma_status ch3rma_net_try_path(const struct ch3rma_net_address *peer);

/* Lets posted work finish, for a bounded time, then releases everything, dreg included. */
void ch3rma_net_close(void);

/* ---- The origin side ----
 * Work is batched until ch3rma_net_ring_doorbell or ch3rma_net_mark, or until the batch is full. It
 * runs in the order of the calls, as far as a reliable connection promises. After a failure, every
 * call on that connection returns the same status and message.
 *
 * Connecting waits, and so does a write, read, flag or AM that finds the connection closed, and one
 * of those or a mark that finds no room, in rounds of util/wait.h. Nothing else does. During a
 * round any call of this side may be made, by progress or by another thread, with one exception: no
 * write, read, flag, mark or AM on a connection that has a call waiting. Probing or disconnecting
 * that connection is allowed. */

struct ch3rma_connection;

struct ch3rma_remote_address {
    uint64_t address;
    uint32_t key;
};

/* Returns when the peer's agent has responded, or after CH3RMA_TIMEOUT. The response comes through
 * this process's ch3rma_net_serve. A connection lives until the close, even if it fails. */
ch3rma_status ch3rma_net_connect(const struct ch3rma_net_address *peer,
                                 struct ch3rma_connection **connection);

/* Begins to reopen it if it has closed. True once an AM would wait neither for that nor for the
 * further rails. */
bool ch3rma_net_reopen(struct ch3rma_connection *connection);

/* Any size: inline, through the bounce pool, or from the buffer itself. */
ch3rma_status ch3rma_net_write(struct ch3rma_connection *connection,
                               struct ch3rma_remote_address to, const void *from, size_t bytes);
ch3rma_status ch3rma_net_read(struct ch3rma_connection *connection, void *to,
                              struct ch3rma_remote_address from, size_t bytes);

/* Whether it has further rails, so that their keys are worth fetching. */
bool ch3rma_net_has_rails(const struct ch3rma_connection *connection);

/* The same two, but further rails take shares of a large transfer. Those may overtake earlier
 * writes and reads, and be overtaken by later ones. Tickets cover them; a flag or AM waits for
 * them. */
ch3rma_status ch3rma_net_write_striped(struct ch3rma_connection *connection,
                                       struct ch3rma_remote_address to,
                                       const struct ch3rma_rail_keys *keys, const void *from,
                                       size_t bytes);
ch3rma_status ch3rma_net_read_striped(struct ch3rma_connection *connection, void *to,
                                      struct ch3rma_remote_address from,
                                      const struct ch3rma_rail_keys *keys, size_t bytes);

/* On one aligned 8-byte word. It excludes other atomics of the target's device, and no CPU's. */
struct ch3rma_net_atomic {
    struct ch3rma_remote_address word;
    bool swaps;     /* it stores `operand` if the word is `expected`; otherwise it adds `operand` */
    bool unordered; /* with any other atomic */
    uint64_t operand, expected;
    void *result; /* or NULL; gets the earlier value, as with a read */
};

bool ch3rma_net_has_atomics(void);

/* Unless unordered, they take effect in the order of the calls. They count as both reads and writes
 * below. */
ch3rma_status ch3rma_net_atomic(struct ch3rma_connection *connection,
                                const struct ch3rma_net_atomic *atomic);

/* Whether a flag would land after the writes so far. If not, an AM still would. */
bool ch3rma_net_flag_follows_writes(const struct ch3rma_connection *connection);

/* Writes one aligned word behind all earlier reads, and rings the doorbell. Flags may overtake each
 * other, so a word must not be written again before its last value is known to have landed. */
ch3rma_status ch3rma_net_write_flag(struct ch3rma_connection *connection,
                                    struct ch3rma_remote_address to, uint64_t value);

ch3rma_status ch3rma_net_ring_doorbell(struct ch3rma_connection *connection);

enum ch3rma_completion {
    CH3RMA_COMPLETE_LOCAL,  /* sources may be reused, and reads have arrived */
    CH3RMA_COMPLETE_REMOTE, /* and writes, flags too, are visible at the target */
};

/* Rings the doorbell, and gives a ticket for the work so far. Posts nothing that the ticket does
 * not need. */
ch3rma_status ch3rma_net_mark(struct ch3rma_connection *connection, enum ch3rma_completion level,
                              uint64_t *ticket);
bool ch3rma_net_reached(const struct ch3rma_connection *connection, uint64_t ticket);

/* Reaps the completions of all connections, and opens and closes them; true if anything happened.
 */
bool ch3rma_net_poll(void);

/* Whether the connection has failed so far. */
ch3rma_status ch3rma_net_health(const struct ch3rma_connection *connection);

/* Posts something harmless, so that a dead peer shows in ch3rma_net_health within the timeout. */
ch3rma_status ch3rma_net_probe(struct ch3rma_connection *connection);

/* A registered buffer for one AM and its reply, from a pool that all connections share. */
struct ch3rma_net_am {
    char *commands;
    char *reply;
};

/* NULL unless the connection has credits for the longest AM, and the pool a buffer to spare for it.
 * Sending then needs nothing of the target's CPU, unless the connection has to reopen. */
struct ch3rma_net_am *ch3rma_net_am_get(struct ch3rma_connection *connection);

/* Sends it behind all earlier writes and reads, and rings the doorbell. */
ch3rma_status ch3rma_net_am_send(struct ch3rma_connection *connection, struct ch3rma_net_am *am,
                                 uint32_t command_bytes, uint32_t reply_bytes);

/* It may need ch3rma_net_poll to change. Once this is not PENDING, the reply of DONE or FAULT is
 * whole, and after FAULT so are the marked commands. Any other status comes alone. */
enum ch3rma_am_status ch3rma_net_am_status(const struct ch3rma_net_am *am);

/* Only if it is unsent, has its status, or was sent on a connection that has failed. */
void ch3rma_net_am_put(struct ch3rma_net_am *am);

/* A word of the origin's that a target may write once, long after its reply: how a queued lock
 * request learns its outcome without keeping an AM buffer. There are CH3RMA_NET_NOTIFICATIONS. */
struct ch3rma_net_notification;

struct ch3rma_net_notification *ch3rma_net_notification_get(void); /* NULL if all are out */

/* What the target passes to ch3rma_net_notify, as the address of its return path. */
uint64_t ch3rma_net_notification_address(const struct ch3rma_net_notification *notification);

/* CH3RMA_AM_PENDING until the target has written it. */
enum ch3rma_am_status
ch3rma_net_notification_status(const struct ch3rma_net_notification *notification);

/* Once no target can write it any more. */
void ch3rma_net_notification_put(struct ch3rma_net_notification *notification);

/* Fails the connection for good. On return neither the device nor the peer touches its AM buffers
 * or notifications, so they may be put back. */
void ch3rma_net_disconnect(struct ch3rma_connection *connection);

/* ---- The target side: call with the agent's lock held. Nothing here waits. ---- */

/* Handles the AMs that have arrived, accepts connections and reads the device's events; true
 * if it did anything. */
bool ch3rma_net_serve(void);

/* Writes a notification of the origin's. `path` has the connection of one of its AMs, and the
 * address that it sent. Any other address fails that connection alone. A handler may call this. */
void ch3rma_net_notify(struct ch3rma_return_path path, enum ch3rma_am_status status);

/* Fails if the peer's connection to this process has. The datagram that says so may be lost, and
 * then the origin's QP only stops acknowledging. So this also posts a harmless WRITE, whose failure
 * a later call sees.
 */
ch3rma_status ch3rma_net_probe_incoming(const struct ch3rma_net_address *peer);

/* CH3RMA_NET_DATAGRAM_BYTES that may be lost, and need no connection. `to` may be this process. */
void ch3rma_net_send_datagram(const struct ch3rma_net_address *to, const void *payload);

/* ch3rma_net_serve calls the handler, which may send. */
void ch3rma_net_on_datagram(void (*handler)(const void *payload));

/* Makes the next arrival end ch3rma_net_sleep. Serve once more afterwards. */
ch3rma_status ch3rma_net_arm(void);

/* ---- The agent's thread: call without the lock. ---- */

/* Does what peers need of this process and the agent's lock must not cover: closing and reopening
 * its connections, and registering rings for theirs. Returns how soon to serve again, or 0. */
uint64_t ch3rma_net_maintain(void);

/* Maintains, and sleeps until that is due again, an arrival after arming, a device event, an
 * interrupt, or the timeout unless it is 0. */
void ch3rma_net_sleep(uint64_t timeout_nanoseconds);
void ch3rma_net_interrupt(void);

/* ---- Counts ---- */

struct ch3rma_net_counts {
    uint64_t connections_made, connections_accepted;
    uint64_t work_requests, doorbells;
    uint64_t inline_bytes, bounced_bytes, zero_copy_bytes;
};

struct ch3rma_net_counts ch3rma_net_counts(void);

#endif
