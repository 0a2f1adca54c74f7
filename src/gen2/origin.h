/* The origin side, as the rest of gen2 sees it. */
#ifndef CH3RMA_GEN2_ORIGIN_H
#define CH3RMA_GEN2_ORIGIN_H

#include "gen2/queue.h"
#include "util/stall.h"

/* Work requests are named by their count on the queue; 0 is "none". */
struct ch3rma_connection {
    struct ch3rma_queue queue; /* first, so that the sender frees the connection */
    struct ch3rma_net_address peer;
    struct ch3rma_remote_address read_back;
    uint64_t last_write;
    uint64_t last_read;     /* read-backs too: each READ makes the WRITEs before it visible */
    uint64_t last_user_use; /* of a caller's buffer */
    struct ch3rma_stall stall;
    uint64_t stalled_at; /* how many requests had been added when that wait for room began */
};

extern struct ch3rma_sender ch3rma_origin_sender;

ch3rma_status ch3rma_origin_open(size_t units, void (*idle)(void));
void ch3rma_origin_close(void);

/* Waits for a slot, and posts. The work must have no loan. */
ch3rma_status ch3rma_origin_post(struct ch3rma_connection *connection,
                                 const struct ch3rma_work *work);

/* ---- The answer area, the only memory of gen2's that peers can reach: answer_area.c ---- */

ch3rma_status ch3rma_answer_area_open(size_t count);
void ch3rma_answer_area_close(void);

struct ch3rma_remote_address ch3rma_answer_area_slots(void);

/* A word for peers to read back, and a READ that fetches theirs into a word that nobody uses. */
struct ch3rma_remote_address ch3rma_answer_area_word(void);
struct ch3rma_work ch3rma_answer_area_read_back(struct ch3rma_remote_address word);

#endif
