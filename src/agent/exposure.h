/* A window as its own agent sees it: which memory peers may touch. Changes need the agent's lock;
 * the application's threads, which alone make them, may read without it. */
#ifndef CH3RMA_AGENT_EXPOSURE_H
#define CH3RMA_AGENT_EXPOSURE_H

#include "agent/request.h"
#include "shm/control.h"
#include "winlist/winlist.h"

struct ch3rma_region {
    uint64_t start;
    uint64_t size;
    uint32_t key;
    bool pinned;
};

struct ch3rma_exposure {
    uint32_t number;
    uint32_t ranks;
    bool dynamic;
    struct ch3rma_region memory; /* unless dynamic */
    void *regions;               /* a search tree, if dynamic */
    struct ch3rma_control *control;
    struct ch3rma_lockword *own_lock;
    struct ch3rma_lockword **node_locks; /* of the window's ranks on this node, in rank order */
    uint32_t node_ranks;
    struct ch3rma_winlist_entry *holdings;
};

/* Gives it a number. */
ch3rma_status ch3rma_exposure_add(struct ch3rma_exposure *exposure);
void ch3rma_exposure_remove(struct ch3rma_exposure *exposure);
struct ch3rma_exposure *ch3rma_exposure_find(uint32_t number);

ch3rma_status ch3rma_exposure_attach(struct ch3rma_exposure *exposure, uint64_t start,
                                     uint64_t size);
ch3rma_status ch3rma_exposure_detach(struct ch3rma_exposure *exposure, uint64_t start);

/* Whether every byte of the blocks is exposed. */
bool ch3rma_exposure_covers(const struct ch3rma_exposure *exposure, uint64_t address,
                            uint64_t length, struct ch3rma_stride blocks);

/* Pins the attached region at `address`, unless it is pinned already. */
struct ch3rma_region_key ch3rma_exposure_key(struct ch3rma_exposure *exposure, uint64_t address);

#endif
