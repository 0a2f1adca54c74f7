#include "shm/segment.h"

#include "dreg/dreg.h"
#include "shm/file.h"
#include "shm/file_server.h"
#include "util/clock.h"
#include "util/memcheck.h"
#include "util/proc.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(struct ch3rma_segment_header) <= CH3RMA_FILE_ALIGNMENT, "rings follow it");

struct chunk {
    uint64_t position;
    void *memory;
};

static struct ch3rma_file file_of(const struct ch3rma_segment *segment)
{
    return (struct ch3rma_file){segment->own ? 0 : segment->name.process, segment->name.descriptor};
}

ch3rma_status ch3rma_segment_map(const struct ch3rma_segment *segment, uint64_t position,
                                 uint64_t bytes, void **memory)
{
    const ch3rma_status status = ch3rma_file_map(file_of(segment), position, bytes, 0, memory);
    /* A core dump would give memory to every hole. Without the advice it is only larger. */
    if (status == CH3RMA_OK)
        (void)madvise(*memory, bytes, MADV_DONTDUMP);
    return status;
}

static ch3rma_status map_header(struct ch3rma_segment *segment)
{
    void *header = NULL;
    const ch3rma_status status = ch3rma_segment_map(segment, 0, sizeof *segment->header, &header);
    segment->header = header;
    return status;
}

ch3rma_status ch3rma_segment_create(struct ch3rma_segment *segment, uint64_t bytes)
{
    *segment = (struct ch3rma_segment){
        .name = {.process = getpid(), .pid_namespace = ch3rma_pid_namespace()}, .own = true};
    struct ch3rma_segment_name *name = &segment->name;
    ch3rma_status status = ch3rma_file_create(bytes, &name->descriptor);
    if (status != CH3RMA_OK)
        return status;
    const int error = ch3rma_file_inode(file_of(segment), &name->inode);
    status = error != 0 ? CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot identify shared memory: %s",
                                      strerror(error))
                        : map_header(segment);
    if (status != CH3RMA_OK) {
        (void)close(name->descriptor);
        return status;
    }
    name->token = ch3rma_now() ^ (name->inode << 32);
    segment->header->token = name->token;
    segment->header->own_address = (uintptr_t)segment->header;
    segment->header->refuses_cma = ch3rma_memcheck_is_active();
    return CH3RMA_OK;
}

/* In another PID namespace, the owner's process id may well name some other process. */
static ch3rma_status find_in_proc(const struct ch3rma_segment *segment)
{
    uint64_t inode = 0;
    if (segment->name.pid_namespace != ch3rma_pid_namespace())
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "ranks of one node are in different PID namespaces");
    const int error = ch3rma_file_inode(file_of(segment), &inode);
    if (error == 0 && inode == segment->name.inode)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot find a neighbour's shared memory: %s",
                       strerror(error != 0 ? error : ENOENT));
}

ch3rma_status ch3rma_segment_open(struct ch3rma_segment *segment,
                                  const struct ch3rma_segment_name *name)
{
    *segment = (struct ch3rma_segment){.name = *name};
    if (find_in_proc(segment) == CH3RMA_OK)
        return map_header(segment);
    if (name->server == 0)
        return CH3RMA_DECLINED;
    if (!ch3rma_file_server_lives(name->server))
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "ranks of one node are in containers with different "
                                             "network namespaces; give them the host's");
    segment->name.process = name->server;
    return map_header(segment);
}

ch3rma_status ch3rma_segment_serve(struct ch3rma_segment *segment)
{
    return ch3rma_file_server_start(&segment->name.server);
}

/* Unmapping whole mappings and closing a memory file cannot fail. */
static void unmap_chunk(void *node)
{
    struct chunk *chunk = node;
    ch3rma_dreg_remove_shared(chunk->memory, ch3rma_chunk_bytes());
    (void)munmap(chunk->memory, ch3rma_chunk_bytes());
    free(chunk);
}

static void abandon_chunk(void *node)
{
    struct chunk *chunk = node;
    ch3rma_dreg_remove_shared(chunk->memory, ch3rma_chunk_bytes());
    free(chunk);
}

void ch3rma_segment_close(struct ch3rma_segment *segment, bool keep_chunks)
{
    if (segment->header == NULL)
        return;
    tdestroy(segment->chunks, keep_chunks ? abandon_chunk : unmap_chunk);
    (void)munmap(segment->header, sizeof *segment->header);
    if (segment->own) {
        ch3rma_file_server_stop();
        (void)close(segment->name.descriptor);
    }
    *segment = (struct ch3rma_segment){0};
}

uint64_t ch3rma_chunk_bytes(void)
{
    return (uint64_t)CH3RMA_CHUNK_PAGES * (uint64_t)getpagesize();
}

static int compare_chunks(const void *left, const void *right)
{
    const struct chunk *a = left;
    const struct chunk *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static ch3rma_status map_chunk(struct ch3rma_segment *segment, struct chunk *wanted)
{
    const ch3rma_status status = ch3rma_file_map(file_of(segment), wanted->position,
                                                 ch3rma_chunk_bytes(), 0, &wanted->memory);
    if (status != CH3RMA_OK)
        return status;
    struct chunk *kept = malloc(sizeof *kept);
    if (kept != NULL)
        *kept = *wanted;
    if (kept == NULL || tsearch(kept, &segment->chunks, compare_chunks) == NULL) {
        free(kept);
        (void)munmap(wanted->memory, ch3rma_chunk_bytes());
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the list of shared mappings");
    }
    /* Only the owner punches holes, and through this mapping, where its cache sees that. */
    if (segment->own)
        ch3rma_dreg_add_shared(wanted->memory, ch3rma_chunk_bytes());
    return CH3RMA_OK;
}

ch3rma_status ch3rma_segment_locate(struct ch3rma_segment *segment, uint64_t position,
                                    char **memory)
{
    struct chunk wanted = {.position = position & ~(ch3rma_chunk_bytes() - 1)};
    struct chunk *const *found = tfind(&wanted, &segment->chunks, compare_chunks);
    const ch3rma_status status = found == NULL ? map_chunk(segment, &wanted) : CH3RMA_OK;
    if (status == CH3RMA_OK)
        *memory = (char *)(found == NULL ? &wanted : *found)->memory + (position - wanted.position);
    return status;
}

/* An exit closes the owner's descriptor. If the question fails, a job is not ended on a guess. */
bool ch3rma_segment_owner_lives(const struct ch3rma_segment *segment)
{
    uint64_t inode = 0;
    if (segment->name.process < 0)
        return ch3rma_file_server_lives(segment->name.process);
    const int error = ch3rma_file_inode(file_of(segment), &inode);
    return error == 0 ? inode == segment->name.inode : error != ENOENT && error != ESRCH;
}
