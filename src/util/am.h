/* An active message (AM) as its target sees it, whether a ring or a QP carried it. */
#ifndef CH3RMA_UTIL_AM_H
#define CH3RMA_UTIL_AM_H

#include <stdint.h>

/* Every reply carries one. */
enum ch3rma_am_status {
    CH3RMA_AM_PENDING, /* no reply yet */
    CH3RMA_AM_DONE,
    CH3RMA_AM_FAULT,   /* some commands are marked as failed, and the origin gets them back */
    CH3RMA_AM_REFUSED, /* a lock or a copy was declined, and nothing was applied */
    CH3RMA_AM_QUEUED,  /* likewise, but the target has queued for the lock and will notify */
    CH3RMA_AM_MALFORMED,
};

/* Where the target writes a notification: a word in the origin's memory. */
struct ch3rma_return_path {
    void *connection; /* NULL if the message came by a ring */
    uint64_t address;
};

struct ch3rma_am {
    char *commands; /* aligned to 8 bytes, like the reply */
    uint32_t command_bytes;
    char *reply;
    uint32_t reply_bytes;   /* room that the origin reserved */
    uint32_t *memo;         /* a word for each origin that lasts from AM to AM; 0 at first */
    int32_t origin_process; /* 0 unless it is on this node */
    struct ch3rma_return_path return_path;
};

typedef enum ch3rma_am_status ch3rma_am_handler(const struct ch3rma_am *am);

#endif
