/* Three processes that use gen2 as the engine does, each with a window and a sleeping agent. They
 * meet through shared memory, which no device orders. */
#ifndef CH3RMA_TEST_CREW_H
#define CH3RMA_TEST_CREW_H

#include "gen2/net.h"

#include <stdatomic.h>

enum { CREW_SIZE = 3, WINDOW_BYTES = 1 << 20, FLAGS = 8, SKIPPED = 77 };

struct window {
    _Atomic uint64_t flags[FLAGS];
    char data[WINDOW_BYTES];
};

extern int rank;
extern struct window *window;

#define EXPECT(holds) ((holds) ? (void)0 : crew_fail(__FILE__, __LINE__, #holds))
#define SUCCEED(call) EXPECT((call) == CH3RMA_OK)
__attribute__((noreturn)) void crew_fail(const char *file, int line, const char *what);

struct scenario {
    const char *name;
    void (*play)(void);
    uint64_t timeout_seconds; /* 0 keeps the setting */
    uint32_t max_message;     /* 0 keeps the port's */
    int queue_pairs;          /* unless the setting is given */
};

/* Each ends with an empty one. */
extern const struct scenario data_scenarios[], am_scenarios[], failure_scenarios[],
    reentry_scenarios[], limit_scenarios[];

/* EXIT_SUCCESS if all three ended well, SKIPPED, or EXIT_FAILURE. */
int crew_run(const struct scenario *scenario);

/* Waits for all that have not died. */
void crew_meet(void);

/* Ends this process with nothing closed; the others see that in crew_await_death. */
__attribute__((noreturn)) void crew_die(void);
void crew_await_death(int victim);

/* While it holds this, the process serves nothing. */
void crew_lock_agent(void);
void crew_unlock_agent(void);

/* If set, the next round of one of gen2's own waits clears it and calls it. */
extern void (*crew_next_round)(void);

struct ch3rma_net_address crew_address(int peer);
struct ch3rma_connection *crew_connect(int peer);
struct ch3rma_remote_address data_at(int peer, size_t offset);
struct ch3rma_remote_address flag_at(int peer, size_t index);

/* One round of a wait. It does not serve, so that all AMs test the agent's sleep. */
void crew_pause(void);
ch3rma_status crew_complete(struct ch3rma_connection *connection, enum ch3rma_completion level);
void crew_await_flag(size_t index, uint64_t value);

__attribute__((noreturn)) void crew_skip(const char *why);

/* A function of strict_nic.h. Without the strict NIC, the scenario is skipped. */
void *crew_nic_function(const char *name);

/* One of the strict NIC's counts; 0 on other devices. */
uint64_t crew_nic_count(const char *name);

bool message_has(const char *words);

void fill(char *bytes, size_t count, uint64_t salt);
bool is_filled(const char *bytes, size_t count, uint64_t salt);

/* ---- The active messages of the tests: am.c ---- */

enum errand { ECHO, SPOIL, QUEUE, RELEASE };

ch3rma_am_handler run_errand;

struct parcel {
    struct ch3rma_net_am *am;
    uint32_t serial, request_bytes, reply_bytes;
};

/* `serial` counts the connection's AMs from 0. The request takes at least 8 bytes. */
struct parcel send_errand(struct ch3rma_connection *connection, enum errand errand, uint32_t serial,
                          uint32_t request_bytes, uint32_t reply_bytes);

/* The same, but its `am` is NULL where that would wait for credits or a buffer. */
struct parcel try_errand(struct ch3rma_connection *connection, enum errand errand, uint32_t serial,
                         uint32_t request_bytes, uint32_t reply_bytes);

/* Asks for a notification at that address, which a RELEASE from any rank brings. */
void queue_at(struct ch3rma_connection *connection, uint32_t serial, uint64_t address);
void await_notification(struct ch3rma_connection *connection,
                        const struct ch3rma_net_notification *notification);

/* Waits for DONE, checks the reply and puts the buffer back. */
void collect_echo(struct ch3rma_connection *connection, struct parcel parcel);

/* A write, a read and an AM, each checked. */
void exercise(struct ch3rma_connection *connection, int peer, uint32_t serial);

#endif
