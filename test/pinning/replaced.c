/* Each way of replacing the pages under an origin buffer gives the new data. */
#include "pinning/pinning.h"

#include <malloc.h>

static void make_with_malloc(struct buffer *buffer)
{
    buffer->start = malloc(BUFFER_BYTES);
    MUST(buffer->start);
}

static void make_as_a_mapping_of_malloc(struct buffer *buffer)
{
    (void)mallopt(M_MMAP_THRESHOLD, BUFFER_BYTES / 2); /* a host's own malloc may ignore these */
    make_with_malloc(buffer);
}

static void make_in_the_heap(struct buffer *buffer)
{
    (void)mallopt(M_MMAP_THRESHOLD, 4 * BUFFER_BYTES);
    make_with_malloc(buffer);
}

static void free_buffer(struct buffer *buffer)
{
    free(buffer->start);
}

static void free_and_malloc(struct buffer *buffer)
{
    free(buffer->start);
    (void)malloc_trim(0);
    make_with_malloc(buffer);
}

static void make_with_alloc_mem(struct buffer *buffer)
{
    MPI_Alloc_mem(BUFFER_BYTES, MPI_INFO_NULL, &buffer->start);
}

static void free_mem(struct buffer *buffer)
{
    MPI_Free_mem(buffer->start);
}

static void free_mem_and_alloc_mem(struct buffer *buffer)
{
    free_mem(buffer);
    make_with_alloc_mem(buffer);
}

static const struct replacement by_allocators[] = {
    {"free of a mapping", true, make_as_a_mapping_of_malloc, free_and_malloc, free_buffer},
    {"free in the heap", true, make_in_the_heap, free_and_malloc, free_buffer},
    {"MPI_Free_mem", true, make_with_alloc_mem, free_mem_and_alloc_mem, free_mem},
};

static void check_way(const struct window *window, const struct replacement *way,
                      void (*transfer)(const struct window *, char *, size_t))
{
    struct buffer buffer;
    stage = way->name;
    way->make(&buffer);
    transfer(window, buffer.start, BUFFER_BYTES);

    (void)spy_follow(buffer.start + MARGIN);
    transfer(window, buffer.start, BUFFER_BYTES);
    struct sighting cached;
    const bool stays = spy_registrations_over(buffer.start + MARGIN, 1, false, &cached) > 0;
    if (watched && way->watchable)
        CHECK(spy_follow(NULL) == 0 && stays, "the buffer was not cached");
    else
        CHECK(!stays, "a buffer that cannot be watched stays registered");

    way->replace(&buffer);
    transfer(window, buffer.start, BUFFER_BYTES);
    way->unmake(&buffer);
}

static void check_ways(const struct window *window, const struct replacement *ways, int count)
{
    for (int i = 0; i < count; i++) {
        check_way(window, &ways[i], check_put);
        check_way(window, &ways[i], check_get);
    }
}

/* The next window's memory is likely to have the last one's address. */
static void check_allocated_windows_as_origins(const struct window *window)
{
    for (int i = 0; i < 3; i++) {
        struct window origin = window_untouched(ALLOCATE, BUFFER_BYTES, MPI_INFO_NULL, WORLD);
        stage = "MPI_Win_free";
        check_put(window, origin.memory, BUFFER_BYTES);
        check_get(window, origin.memory, BUFFER_BYTES);
        window_close(&origin);
    }
}

int main(int argc, char **argv)
{
    begin_pinning(argc, argv);
    struct window window = window_open(CREATE, BUFFER_BYTES);
    if (me == 0) {
        check_ways(&window, replacements, REPLACEMENTS);
        check_ways(&window, by_allocators, LENGTH(by_allocators));
    }
    check_allocated_windows_as_origins(&window);
    window_close(&window);
    return end_pinning();
}
