/* Every live window as its own process exposes it, with the registrations and the memory that it
 * holds. The application's threads change the list under the host lock and the winlist lock; the
 * agent reads it under the winlist lock alone. */
#ifndef CH3RMA_WINLIST_WINLIST_H
#define CH3RMA_WINLIST_WINLIST_H

#include "shm/block.h"
#include "shm/control.h"
#include "util/rail_keys.h"
#include "util/rank_map.h"

#include <sys/queue.h>

struct ch3rma_gate_tree;
struct ch3rma_pin;
struct ch3rma_region;

/* The regions of a dynamic window (regions.c). */
struct ch3rma_regions {
    void *by_address; /* a search tree of those that are exposed, which do not overlap */
    void *unlisted;   /* by size: those of them that the control block has no room to list */
    struct ch3rma_region *listed[CH3RMA_LISTED_REGIONS];
    void *shadowed; /* by address: attaches that are empty, or overlap an exposed region */
};

/* The PSCW flags that a rank on another node writes here, and those that this rank writes there.
 * Each side's first flag goes through the other's agent, and says where its own pair is. */
struct ch3rma_peer_flags {
    _Atomic uint64_t *here; /* in the control block while that has room, and otherwise `spare` */
    _Atomic uint64_t spare[CH3RMA_PSCW_FLAGS];
    _Atomic uint64_t address_there; /* 0 until it is told, and if RDMA cannot reach that pair */
    _Atomic uint32_t key_there;     /* stored before the address */
};

/* Start with all zero. */
struct ch3rma_exposure {
    /* Set before ch3rma_winlist_add. */
    uint32_t ranks;
    uint64_t secret; /* which only the window's ranks know */
    uint64_t serial; /* tells it from the other windows that have had that secret */
    uint32_t flag_count;
    uint32_t next_pair; /* the first flag that nobody has; later under the winlist lock */
    bool dynamic;
    struct ch3rma_control *control;
    struct ch3rma_lockword *own_lock; /* the control block's */

    /* Set under the winlist lock, before any peer may use them. */
    uint64_t start, size; /* unless dynamic, like the next */
    struct ch3rma_rail_keys rail_keys;
    struct ch3rma_gate_node node;

    /* Under the winlist lock. */
    struct ch3rma_gate_tree *tree;
    struct ch3rma_rank_map peer_flags;

    struct ch3rma_regions regions;
    uint32_t number;
    bool listed;

    /* Under the host lock alone. */
    TAILQ_ENTRY(ch3rma_exposure) link;
    struct ch3rma_pin *memory_pin, *flags_pin;
    struct ch3rma_block *blocks;
    size_t block_count;
};

/* The agent holds it while it serves, so it also guards the lock queue and the target side of the
 * network. Nothing is registered or deregistered under it. */
void ch3rma_winlist_lock(void);
bool ch3rma_winlist_trylock(void);
void ch3rma_winlist_unlock(void);

/* Gives it a number, by which peers name it. */
ch3rma_status ch3rma_winlist_add(struct ch3rma_exposure *exposure);

/* Under the winlist lock. NULL if no window has that number. */
struct ch3rma_exposure *ch3rma_winlist_find(uint32_t number);

/* The next in order of creation, or the first after NULL; NULL at the end. */
struct ch3rma_exposure *ch3rma_winlist_next(const struct ch3rma_exposure *exposure);

/* Under the winlist lock. Finds or makes them; NULL if there is no memory. */
struct ch3rma_peer_flags *ch3rma_winlist_peer_flags(struct ch3rma_exposure *exposure, int rank);

/* Each lets peers reach exactly those bytes by RDMA. No bytes give the key 0. */
ch3rma_status ch3rma_winlist_pin_memory(struct ch3rma_exposure *exposure, uint32_t *remote_key);
ch3rma_status ch3rma_winlist_pin_flags(struct ch3rma_exposure *exposure, uint32_t *remote_key);

/* Hands over a block. If this fails, it has released the block. */
ch3rma_status ch3rma_winlist_hold(struct ch3rma_exposure *exposure, struct ch3rma_heap *heap,
                                  struct ch3rma_block block);

/* Takes it off the list, if it is on it, and releases its registrations and then its blocks.
 * Without a heap, the blocks stay mapped for the rest of the process's life. */
void ch3rma_winlist_remove(struct ch3rma_exposure *exposure, struct ch3rma_heap *heap);

#endif
