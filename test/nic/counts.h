/* What the NIC tells the outside: counts, notes and breaches. */
#ifndef STRICT_NIC_COUNTS_H
#define STRICT_NIC_COUNTS_H

#include <stdint.h>

enum count {
    COUNT_REQUESTS,
    COUNT_WRITES,
    COUNT_READS,
    COUNT_SENDS,
    COUNT_ATOMICS,
    COUNT_DATAGRAMS,
    COUNT_INLINE,
    COUNT_SIGNALLED,
    COUNT_FENCED,
    COUNT_BYTES,
    COUNT_BYTES_ON_STRICT0,
    COUNT_BYTES_ON_STRICT1,
    COUNT_BYTES_ON_STRICT2,
    COUNT_BYTES_ON_STRICT3,
    COUNT_DOORBELLS,
    COUNT_RECEIVES_COMPLETED,
    COUNT_COMPLETION_EVENTS,
    COUNT_REGISTRATIONS,
    COUNT_RC_QUEUE_PAIRS,
    COUNT_UD_QUEUE_PAIRS,
    COUNT_LIVE_QUEUE_PAIRS,
    COUNT_PEAK_QUEUE_PAIRS,
    COUNT_LIVE_REGISTRATIONS,
    COUNT_LIVE_REMOTE_KEYS,
    COUNT_LIVE_OBJECTS,
    COUNT_PINNED_BYTES,
    COUNT_OVERTAKEN_READS,
    COUNT_EARLY_COMPLETIONS,
    COUNT_OVERTAKEN_WRITES,
    COUNT_SCRAMBLED,
    COUNT_LOST_DATAGRAMS,
    COUNT_RECEIVER_NOT_READY,
    COUNT_BACKSTOP_WAKES,
    COUNT_COMPLETION_VECTOR, /* of the latest CQ that has a channel */
    COUNT_KINDS
};

void count_add(enum count which, int64_t amount);
uint64_t count_of(enum count which);
void counts_reset(void);

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* The NIC itself cannot go on. */
__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);

/* Its user has broken the contract. */
#define BREACH(...) give_up("breach: " __VA_ARGS__)
#define REQUIRE(condition, ...) ((condition) ? (void)0 : BREACH(__VA_ARGS__))

#endif
