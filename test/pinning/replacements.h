/* Every way for a program to end up with other pages at a buffer's address. */
#ifndef CH3RMA_TEST_REPLACEMENTS_H
#define CH3RMA_TEST_REPLACEMENTS_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

/* MARGIN is a multiple of every page size. */
enum { BUFFER_BYTES = 512 * 1024, MARGIN = 64 * 1024, READ_WRITE = PROT_READ | PROT_WRITE };

#define MUST(holds) ((holds) ? (void)0 : cannot_go_on(#holds, __FILE__, __LINE__))

static inline _Noreturn void cannot_go_on(const char *what, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: not true: %s (%s)\n", file, line, what, strerror(errno));
    abort();
}

struct buffer {
    char *start;
    int file;
};

struct replacement {
    const char *name;
    bool watchable;
    void (*make)(struct buffer *buffer);
    void (*replace)(struct buffer *buffer); /* the new pages have any content */
    void (*unmake)(struct buffer *buffer);
};

static inline char *map_anonymous(void *address, size_t bytes, int flags)
{
    char *start = mmap(address, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    MUST(start != MAP_FAILED);
    return start;
}

/* Far from where the kernel puts new mappings, or another thread's could take its place while it is
 * unmapped. */
static inline void make_anonymous(struct buffer *buffer)
{
    buffer->start = map_anonymous((void *)((uintptr_t)1 << 46), BUFFER_BYTES, 0);
}

static inline void unmap(struct buffer *buffer)
{
    MUST(munmap(buffer->start, BUFFER_BYTES) == 0);
}

static inline void unmap_and_map(struct buffer *buffer)
{
    unmap(buffer);
    (void)map_anonymous(buffer->start, BUFFER_BYTES, MAP_FIXED_NOREPLACE);
}

static inline void unmap_and_map_the_middle(struct buffer *buffer)
{
    MUST(munmap(buffer->start + MARGIN, MARGIN) == 0);
    (void)map_anonymous(buffer->start + MARGIN, MARGIN, MAP_FIXED_NOREPLACE);
}

static inline void *unmap_and_map_as_a_thread(void *buffer)
{
    unmap_and_map(buffer);
    return NULL;
}

static inline void unmap_in_another_thread(struct buffer *buffer)
{
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, unmap_and_map_as_a_thread, buffer) == 0);
    MUST(pthread_join(thread, NULL) == 0);
}

static inline void map_over(struct buffer *buffer)
{
    (void)map_anonymous(buffer->start, BUFFER_BYTES, MAP_FIXED);
}

static inline void move_mapping(char *from, char *to, int flags)
{
    MUST(mremap(from, BUFFER_BYTES, BUFFER_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

static inline void move_away(struct buffer *buffer)
{
    char *elsewhere = map_anonymous(NULL, BUFFER_BYTES, 0);
    move_mapping(buffer->start, elsewhere, 0);
    (void)map_anonymous(buffer->start, BUFFER_BYTES, MAP_FIXED_NOREPLACE);
    MUST(munmap(elsewhere, BUFFER_BYTES) == 0);
}

static inline void move_the_pages_alone(struct buffer *buffer)
{
    char *elsewhere = map_anonymous(NULL, BUFFER_BYTES, 0);
    move_mapping(buffer->start, elsewhere, MREMAP_DONTUNMAP);
    MUST(munmap(elsewhere, BUFFER_BYTES) == 0);
}

static inline void move_onto(struct buffer *buffer)
{
    move_mapping(map_anonymous(NULL, BUFFER_BYTES, 0), buffer->start, 0);
}

static inline void shrink_and_grow(struct buffer *buffer)
{
    MUST(mremap(buffer->start, BUFFER_BYTES, MARGIN, 0) == buffer->start);
    MUST(mremap(buffer->start, MARGIN, BUFFER_BYTES, 0) == buffer->start);
}

static inline void discard(struct buffer *buffer)
{
    MUST(madvise(buffer->start, BUFFER_BYTES, MADV_DONTNEED) == 0);
}

static inline void free_lazily(struct buffer *buffer)
{
    MUST(madvise(buffer->start, BUFFER_BYTES, MADV_FREE) == 0);
    MUST(madvise(buffer->start, BUFFER_BYTES, MADV_PAGEOUT) == 0);
}

/* The kernel sends no event for this. */
static inline void attach_a_segment_over(struct buffer *buffer)
{
    const int segment = shmget(IPC_PRIVATE, BUFFER_BYTES, 0600);
    MUST(segment >= 0);
    const void *start = shmat(segment, buffer->start, SHM_REMAP);
    MUST(shmctl(segment, IPC_RMID, NULL) == 0 && start == buffer->start);
}

static inline void attach_detach_and_map(struct buffer *buffer)
{
    attach_a_segment_over(buffer);
    MUST(shmdt(buffer->start) == 0);
    (void)map_anonymous(buffer->start, BUFFER_BYTES, MAP_FIXED_NOREPLACE);
}

static inline void make_at_the_break(struct buffer *buffer)
{
    char *old_break = sbrk(0);
    const intptr_t padding = MARGIN - (intptr_t)old_break % MARGIN;
    MUST(sbrk(padding + BUFFER_BYTES) == old_break);
    buffer->start = old_break + padding;
}

static inline void lower_and_raise_the_break(struct buffer *buffer)
{
    MUST(sbrk(0) == buffer->start + BUFFER_BYTES);
    MUST((intptr_t)sbrk(-BUFFER_BYTES) != -1 && sbrk(BUFFER_BYTES) == buffer->start);
}

static inline void keep(struct buffer *buffer)
{
    (void)buffer;
}

static inline void make_from_file(struct buffer *buffer, int sharing)
{
    buffer->file = memfd_create("buffer", MFD_CLOEXEC);
    MUST(buffer->file >= 0 && ftruncate(buffer->file, BUFFER_BYTES) == 0);
    buffer->start = mmap(NULL, BUFFER_BYTES, READ_WRITE, sharing, buffer->file, 0);
    MUST(buffer->start != MAP_FAILED);
}

static inline void make_shared(struct buffer *buffer)
{
    make_from_file(buffer, MAP_SHARED);
}

static inline void make_private_from_file(struct buffer *buffer)
{
    make_from_file(buffer, MAP_PRIVATE);
}

static inline void unmap_and_close(struct buffer *buffer)
{
    unmap(buffer);
    MUST(close(buffer->file) == 0);
}

static inline void punch_hole(struct buffer *buffer)
{
    MUST(fallocate(buffer->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, BUFFER_BYTES) == 0);
}

static inline void truncate_and_extend(struct buffer *buffer)
{
    MUST(ftruncate(buffer->file, 0) == 0 && ftruncate(buffer->file, BUFFER_BYTES) == 0);
}

static inline void remove_pages(struct buffer *buffer)
{
    MUST(madvise(buffer->start, BUFFER_BYTES, MADV_REMOVE) == 0);
}

static inline void await_child(pid_t child)
{
    int status = -1;
    MUST(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static inline void remove_pages_in_a_child(struct buffer *buffer)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(madvise(buffer->start, BUFFER_BYTES, MADV_REMOVE) != 0);
    await_child(child);
}

static const struct replacement replacements[] = {
    {"munmap", true, make_anonymous, unmap_and_map, unmap},
    {"munmap of a part", true, make_anonymous, unmap_and_map_the_middle, unmap},
    {"munmap in another thread", true, make_anonymous, unmap_in_another_thread, unmap},
    {"MAP_FIXED", true, make_anonymous, map_over, unmap},
    {"mremap away", true, make_anonymous, move_away, unmap},
    {"MREMAP_DONTUNMAP", true, make_anonymous, move_the_pages_alone, unmap},
    {"mremap onto", true, make_anonymous, move_onto, unmap},
    {"mremap to shrink and grow", true, make_anonymous, shrink_and_grow, unmap},
    {"MADV_DONTNEED", true, make_anonymous, discard, unmap},
    {"MADV_FREE", true, make_anonymous, free_lazily, unmap},
    {"SHM_REMAP", true, make_anonymous, attach_a_segment_over, unmap},
    {"SHM_REMAP and shmdt", true, make_anonymous, attach_detach_and_map, unmap},
    {"brk", true, make_at_the_break, lower_and_raise_the_break, keep},
    {"MADV_REMOVE", false, make_shared, remove_pages, unmap_and_close},
    {"MADV_REMOVE in another process", false, make_shared, remove_pages_in_a_child,
     unmap_and_close},
    {"a punched hole", false, make_shared, punch_hole, unmap_and_close},
    {"truncation under a shared mapping", false, make_shared, truncate_and_extend, unmap_and_close},
    {"truncation under a private mapping", false, make_private_from_file, truncate_and_extend,
     unmap_and_close},
};

enum { REPLACEMENTS = sizeof replacements / sizeof replacements[0] };

#endif
