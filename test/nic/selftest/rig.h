/* A small verbs program's worth of set-up, for the scenarios that test the strict NIC itself. */
#ifndef STRICT_NIC_RIG_H
#define STRICT_NIC_RIG_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    DEPTH = 8,
    MEMORY_BYTES = 1 << 16,
    PAGE = 4096,
    QUEUE_KEY = 0x1234,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                 IBV_ACCESS_REMOTE_ATOMIC,
};

#define EXPECT(condition) ((condition) ? (void)0 : disappointed(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void disappointed(const char *file, int line, const char *condition);

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Each ends with a null name. */
extern const struct scenario behaviours[], breaches[], faults[];

struct address {
    union ibv_gid gid;
    uint16_t lid;
    uint32_t number;
    uint64_t memory;
    uint32_t key;
};

/* One end of a connection, with registered memory of its own. */
struct end {
    struct ibv_cq *completions;
    struct ibv_qp *pair;
    struct ibv_mr *region;
    uint64_t *words;
    struct address self, peer;
};

extern struct ibv_context *context;
extern struct ibv_pd *domain;
extern struct ibv_comp_channel *channel;
extern struct end origin, target;

void open_device(void);
void *new_pages(size_t bytes);
struct ibv_qp_init_attr pair_wish(enum ibv_qp_type type, struct ibv_cq *completions);
struct end make_end(enum ibv_qp_type type, int completion_depth);
struct ibv_ah_attr route_to(const struct address *peer);
void connect_end(struct end *end, struct address peer);

/* Both ends in this process. */
void connect_here(void);

/* The target in a child, which runs `life` and exits. */
pid_t connect_to_child(void (*life)(void));

struct work {
    enum ibv_wr_opcode opcode;
    unsigned flags;
    const void *local; /* NULL for the start of the origin's memory */
    uint32_t local_key;
    uint32_t bytes;
    uint64_t offset;
    uint64_t compare_add, swap;
};

int try_post(struct work work);
void post(struct work work);
void post_receive(struct end *end, uint32_t bytes);
struct ibv_wc await_completion(const struct end *end);

/* Posts it signalled, and expects success. */
void complete(struct work work);

uint64_t count(const char *name);

#endif
