/* The target side, as the rest of gen2 sees it. */
#ifndef CH3RMA_GEN2_TARGET_H
#define CH3RMA_GEN2_TARGET_H

#include "gen2/queue.h"
#include "gen2/wire.h"

/* An origin that has connected to this process. */
struct ch3rma_caller {
    struct ch3rma_queue queue; /* first, so that the sender frees the caller */
    struct ch3rma_net_address address;
    uint64_t call;
    struct ch3rma_remote_address slots;
    uint32_t memo;
    uint32_t partial_bytes;
    char *partial; /* a frame whose other messages are still to come */
    struct ch3rma_owed *oldest_owed, *newest_owed;
    struct ch3rma_caller *next_creditor;
};

extern struct ch3rma_sender ch3rma_target_sender;

/* ---- Frames: target.c ---- */

ch3rma_status ch3rma_target_open(size_t units, ch3rma_am_handler *apply);
void ch3rma_target_close(void);

/* ---- Connections: callers.c ---- */

/* Accepts, repeats an earlier welcome, or refuses. */
void ch3rma_callers_greet(const struct ch3rma_greeting *hello);

/* By the number of this process's queue pair; NULL if there is none. */
struct ch3rma_caller *ch3rma_callers_find(uint32_t queue_pair);

/* The origin sees its connection fail. */
void ch3rma_callers_drop(struct ch3rma_caller *caller, const char *reason);

/* Closes the sender too. */
void ch3rma_callers_close(void);

/* ---- Answers: answer.c ----
 * What finds no room is copied to the heap and sent later, in order. An origin has few frames, so
 * what it can be owed is bounded, and it never holds up a receive buffer or another origin. */

void ch3rma_answer_bytes(struct ch3rma_caller *caller, uint64_t address, const char *data,
                         size_t bytes);

/* Behind the bytes; rings the doorbell. */
void ch3rma_answer_verdict(struct ch3rma_caller *caller, uint64_t address,
                           enum ch3rma_am_status verdict);

/* Reaps, and sends what is owed. If some is left, the agent's thread wakes when there is room.
 * True if it sent anything. */
bool ch3rma_answer_settle(void);

#endif
