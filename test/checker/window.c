#include "failure.h"
#include "run.h"

#include <stdio.h>
#include <string.h>

static const struct part *own_part(const struct window *window)
{
    return &window->plan->parts[window->self];
}

static void take_memory(struct window *window)
{
    window->memory = memory_take(own_part(window)->housing, own_part(window)->bytes);
    window->base = window->memory.base;
}

static void fill(const struct window *window, const char *content)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window->self, 0, window->win);
    if (own_part(window)->bytes)
        memcpy(window->base, content, own_part(window)->bytes);
    MPI_Win_unlock(window->self, window->win);
}

static void attach(const struct window *window)
{
    if (own_part(window)->bytes)
        MPI_Win_attach(window->win, window->base, own_part(window)->bytes);
}

static void detach(const struct window *window)
{
    if (own_part(window)->bytes)
        MPI_Win_detach(window->win, window->base);
}

/* Also the barrier behind which every part is ready. */
static void share_addresses(struct window *window)
{
    MPI_Aint mine = 0;
    if (window->plan->flavor == DYNAMIC)
        MPI_Get_address(window->base, &mine);
    MPI_Allgather(&mine, 1, MPI_AINT, window->addresses, 1, MPI_AINT, window->comm);
}

static void create(struct window *window, MPI_Info info)
{
    const struct part *part = own_part(window);
    switch (window->plan->flavor) {
    case ALLOCATE:
        MPI_Win_allocate(part->bytes, part->unit, info, window->comm, &window->base, &window->win);
        break;
    case SHARED:
        MPI_Win_allocate_shared(part->bytes, part->unit, info, window->comm, &window->base,
                                &window->win);
        break;
    case CREATE:
        take_memory(window);
        MPI_Win_create(window->base, part->bytes, part->unit, info, window->comm, &window->win);
        break;
    case DYNAMIC:
        take_memory(window);
        MPI_Win_create_dynamic(info, window->comm, &window->win);
        attach(window);
        break;
    }
}

static bool is_the_engines(MPI_Win win)
{
    MPI_Info info;
    int length;
    int present;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_valuelen(info, "ch3rma_transport", &length, &present);
    MPI_Info_free(&info);
    return present;
}

void window_open(struct window *window, const struct job *job)
{
    MPI_Info info;
    char number[16];
    MPI_Comm_rank(window->comm, &window->self);
    window->ranks = job->ranks;
    MPI_Info_create(&info);
    if (window->plan->unordered)
        MPI_Info_set(info, "accumulate_ordering", "none");
    if (window->plan->scattered)
        MPI_Info_set(info, "alloc_shared_noncontig", "true");
    (void)snprintf(number, sizeof number, "%d", window->plan->granularity);
    if (window->plan->granularity)
        MPI_Info_set(info, "mpi_accumulate_granularity", number);
    create(window, info);
    MPI_Info_free(&info);
    failure_watch_window(window->win);
    if (is_the_engines(window->win) == job->stock)
        fail("the window is %s", job->stock ? "the engine's" : "not the engine's");
    fill(window, own_part(window)->initial);
    share_addresses(window);
}

/* The same content in new memory, often at the old address. */
void window_reattach(struct window *window)
{
    struct memory content = memory_take(HEAP, own_part(window)->bytes);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window->self, 0, window->win);
    memcpy(content.base, window->base, content.bytes);
    MPI_Win_unlock(window->self, window->win);
    detach(window);
    memory_return(&window->memory);
    take_memory(window);
    attach(window);
    fill(window, content.base);
    memory_return(&content);
    share_addresses(window);
}

void window_check_and_close(struct window *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, window->self, 0, window->win);
    expect_same("a window at the end", window->base, own_part(window)->model,
                own_part(window)->bytes);
    MPI_Win_unlock(window->self, window->win);
    if (window->plan->flavor == DYNAMIC)
        detach(window);
    MPI_Win_free(&window->win);
    if (window->memory.base)
        memory_return(&window->memory);
}

MPI_Aint displacement_of(const struct window *window, int target, int offset)
{
    return MPI_Aint_add(window->addresses[target], offset / window->plan->parts[target].unit);
}
