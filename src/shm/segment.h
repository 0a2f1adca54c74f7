/* A process's shared memory: one sparse file without a name, which its neighbours map.
 *
 *     header | one ring for each rank of the node | chunks of the heap
 *
 * A neighbour opens the file anew for each mapping, and so keeps no descriptor. */
#ifndef CH3RMA_SHM_SEGMENT_H
#define CH3RMA_SHM_SEGMENT_H

#include "util/bytes.h"
#include "util/status.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Parts of the file start at multiples of this, which no page size exceeds. */
enum { CH3RMA_FILE_ALIGNMENT = 65536 };

enum { CH3RMA_MAX_NODE_RANKS = 16384, CH3RMA_CHUNK_PAGES = 64, CH3RMA_EXTENTS = 32 };

/* Pages of the owner's own memory that neighbours may map (src/share). */
struct ch3rma_extent_entry {
    _Atomic uint64_t generation; /* odd while they may; the rest is set before it becomes so */
    _Atomic uint64_t start, end;
    _Atomic int32_t descriptor;
    _Atomic int32_t viewers;
};

struct ch3rma_segment_header {
    uint64_t token;       /* unique: proves that a process id names the owner */
    uint64_t own_address; /* of this header, in the owner */
    bool refuses_cma;
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint32_t doorbell; /* the agent's thread sleeps on it */
    _Alignas(CH3RMA_CACHE_LINE) _Atomic bool asked_to_share;
    _Atomic bool has_views;
    _Atomic uint32_t view_bell; /* the thread that unmaps revoked views sleeps on it */
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint32_t published; /* a bit for each odd generation */
    struct ch3rma_extent_entry extents[CH3RMA_EXTENTS];
    /* The rings that have been used, which are all that the owner polls. An entry is a ring's index
     * plus 1, or 0 while its origin is still writing it. */
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint32_t active_count;
    _Atomic uint16_t active_rings[CH3RMA_MAX_NODE_RANKS];
};

/* What a neighbour needs to open it. */
struct ch3rma_segment_name {
    uint64_t inode;
    uint64_t token;
    uint64_t pid_namespace;
    int32_t process;    /* once a neighbour has opened it through the server, the server's id */
    int32_t descriptor; /* in that process */
    int32_t server;     /* 0 if it has none */
};

/* Under the host lock, but for the header. */
struct ch3rma_segment {
    struct ch3rma_segment_name name;
    bool own;
    struct ch3rma_segment_header *header; /* NULL while it is closed */
    void *chunks;                         /* a search tree of those that are mapped */
};

ch3rma_status ch3rma_segment_create(struct ch3rma_segment *segment, uint64_t bytes);

/* DECLINED means that only a file server would lead to it. */
ch3rma_status ch3rma_segment_open(struct ch3rma_segment *segment,
                                  const struct ch3rma_segment_name *name);

/* For its owner, if some neighbour could not open it: starts the file server, until the close. */
ch3rma_status ch3rma_segment_serve(struct ch3rma_segment *segment);

/* With `keep_chunks`, they stay mapped for the rest of the process's life. */
void ch3rma_segment_close(struct ch3rma_segment *segment, bool keep_chunks);

/* Maps a part of the file that no core dump needs; the caller unmaps it. */
ch3rma_status ch3rma_segment_map(const struct ch3rma_segment *segment, uint64_t position,
                                 uint64_t bytes, void **memory);

uint64_t ch3rma_chunk_bytes(void);

/* Where this process sees a position in the heap. Maps its chunk at first use, until the close. */
ch3rma_status ch3rma_segment_locate(struct ch3rma_segment *segment, uint64_t position,
                                    char **memory);

/* False once the owner has exited, reaped or not. */
bool ch3rma_segment_owner_lives(const struct ch3rma_segment *segment);

#endif
