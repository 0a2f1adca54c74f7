/* A process's shared memory: one sparse file without a name, which its neighbours map.
 *
 *     porch | one ring for each neighbour | heap
 *
 * The heap is mapped in zones that double in size, each on first use and for good. So one offset
 * names a block to every process, and making or freeing a window maps and unmaps nothing. */
#ifndef CH3RMA_SHM_SEGMENT_H
#define CH3RMA_SHM_SEGMENT_H

#include "util/bytes.h"
#include "util/status.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { CH3RMA_FIRST_ZONE_BITS = 25, CH3RMA_HEAP_BITS = 46 };
enum { CH3RMA_ZONES = CH3RMA_HEAP_BITS - CH3RMA_FIRST_ZONE_BITS + 1 };

/* Parts of the file start at multiples of this, which no page size exceeds. */
enum { CH3RMA_FILE_ALIGNMENT = 65536 };

struct ch3rma_porch {
    uint64_t token;       /* unique: proves that a process id names the owner */
    uint64_t own_address; /* of the porch, in the owner */
    uint64_t heap_start;
    uint32_t ring_capacity;
    _Atomic uint32_t rings_claimed;
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint32_t doorbell; /* the agent's thread sleeps on it */
};

/* What a neighbour needs to open it. */
struct ch3rma_segment_name {
    uint64_t inode;
    uint64_t token;
    int32_t process;
    int32_t descriptor;
};

struct ch3rma_segment {
    struct ch3rma_segment_name name;
    int descriptor;
    bool own;
    struct ch3rma_porch *porch; /* NULL while it is closed */
    char *zones[CH3RMA_ZONES];
};

ch3rma_status ch3rma_segment_create(struct ch3rma_segment *segment, uint32_t ring_capacity,
                                    uint64_t ring_bytes);
ch3rma_status ch3rma_segment_open(struct ch3rma_segment *segment,
                                  const struct ch3rma_segment_name *name);
void ch3rma_segment_close(struct ch3rma_segment *segment);

/* Maps a part of the file; the caller unmaps it. */
ch3rma_status ch3rma_segment_map(const struct ch3rma_segment *segment, uint64_t position,
                                 uint64_t bytes, void **memory);

/* Where this process sees an offset of the heap. */
ch3rma_status ch3rma_segment_locate(struct ch3rma_segment *segment, uint64_t offset, char **memory);

/* The heap offset of a range that lies in one mapped zone; otherwise 0, which no block has. */
uint64_t ch3rma_segment_offset(const struct ch3rma_segment *segment, const void *start,
                               uint64_t bytes);

/* False once the owner has exited, reaped or not. */
bool ch3rma_segment_owner_lives(const struct ch3rma_segment *segment);

#endif
