/* A batch of requests as its target sees it, whichever transport carried it. */
#ifndef CH3RMA_UTIL_FRAME_H
#define CH3RMA_UTIL_FRAME_H

#include <stdint.h>

enum ch3rma_verdict {
    CH3RMA_VERDICT_NONE, /* not answered yet */
    CH3RMA_VERDICT_DONE,
    CH3RMA_VERDICT_FAULT,   /* some requests are marked as failed: the origin gets them back */
    CH3RMA_VERDICT_REFUSED, /* a lock or a copy was declined, and nothing was applied */
    CH3RMA_VERDICT_MALFORMED,
};

/* Where a verdict goes that is given later. Only the transport reads it. */
struct ch3rma_return_path {
    void *connection; /* NULL if the transport takes no late verdicts */
    uint64_t address;
};

struct ch3rma_frame {
    char *requests; /* aligned to 8 bytes, like the reply */
    uint32_t request_bytes;
    char *reply;
    uint32_t reply_bytes;   /* room that the origin reserved */
    uint32_t *memo;         /* a word for each origin that lasts from frame to frame; 0 at first */
    int32_t origin_process; /* 0 unless it is on this node */
    struct ch3rma_return_path return_path;
};

typedef enum ch3rma_verdict ch3rma_frame_handler(const struct ch3rma_frame *frame);

#endif
