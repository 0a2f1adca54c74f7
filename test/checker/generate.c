/* Draws the windows, writes a script for each, and shuffles the scripts together. */
#include "draw.h"
#include "script.h"

static void draw_window(const struct job *job, struct window_plan *window)
{
    enum { SMALL = 16 << 10, MEDIUM = 200 << 10, LARGE = 900 << 10, HUGE = 4400 << 10 };
    int bytes = chance(75) ? SMALL : chance(70) ? MEDIUM : chance(90) ? LARGE : HUGE;
    enum housing common = below(MAPPED_OVER + 1);
    bool varied = chance(30);
    window->flavor = chance(25) ? CREATE : below(SHARED + 1);
    if (window->flavor == SHARED && !job->one_node)
        window->flavor = ALLOCATE;
    window->unordered = chance(10);
    window->scattered = chance(30);
    window->granularity = chance(15) ? 1 << below(20) : 0;
    for (int rank = 0; rank < job->ranks; rank++) {
        struct part *part = &window->parts[rank];
        part->bytes = chance(3) ? 0 : bytes + 8 * below(100);
        part->unit = window->flavor == DYNAMIC || chance(50) ? 1 : 1 << below(5);
        part->housing = varied ? (enum housing)below(MAPPED_OVER + 1) : common;
        part->initial = draw_data(byte_element);
        part->model = keep_copy(part->initial, part->bytes);
    }
}

static void write_script(struct script *script)
{
    static void (*const scenes[])(struct script *) = {
        add_fence_scene,          add_pscw_scene,   add_shared_lock_scene, add_shared_lock_scene,
        add_exclusive_lock_scene, add_ticket_scene, add_stream_scene,      add_threads_scene};
    for (int left = between(1, 4); left; left--) {
        scenes[below(LENGTH(scenes) - !script->job->threads)](script);
        add_barrier(script);
        if (script->window->flavor == DYNAMIC && left > 1 && chance(50))
            add_step(script, REATTACH, EVERY_RANK);
    }
}

static void shuffle_together(struct steps *merged, const struct script *scripts, int count)
{
    int taken[MAX_WINDOWS] = {0};
    for (unsigned left = bit(count) - 1; left;) {
        int index = draw_member(left);
        const struct steps *steps = &scripts[index].steps;
        int *next = &taken[index];
        for (int run = between(1, 12);
             *next < steps->count && (run > 0 || steps->list[*next].glued); run--)
            *append_step(merged) = steps->list[(*next)++];
        if (*next == steps->count)
            left &= ~bit(index);
    }
}

const struct program *generate(const struct job *job, uint64_t seed)
{
    draw_restart(seed);
    struct program *program = keep(sizeof *program);
    program->window_count = chance(65) ? 1 : between(2, MAX_WINDOWS);
    program->thread_per_window = job->threads && program->window_count > 1 && chance(70);
    struct script *scripts = keep(program->window_count * sizeof *scripts);
    for (int i = 0; i < program->window_count; i++) {
        scripts[i].job = job;
        scripts[i].index = i;
        scripts[i].window = &program->windows[i];
        draw_window(job, scripts[i].window);
        write_script(&scripts[i]);
    }
    shuffle_together(&program->steps, scripts, program->window_count);
    return program;
}
