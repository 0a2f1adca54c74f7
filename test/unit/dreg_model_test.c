/* Random maps, unmaps, acquires and releases from several threads, against a naive model: each page
 * has a generation that rises when it is replaced, and a registration keeps those that it saw. */
#include "pinning/old_kernel.h"
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"
#include "seeded.h"

enum { PAGES = 64, LONGEST_RUN = 6, LIMIT_PAGES = 56, HELD = 2, THREADS = 4 };
enum { STEPS = 1500, SEEDS = 12 };

/* A thread claims pages before it uses or changes them, as a correct program would. A merge still
 * reaches into pages that others are changing. */
struct page {
    atomic_bool claimed, mapped;
    atomic_uint generation;
};

struct run {
    size_t first, count;
};

struct actor {
    pthread_t thread;
    struct seeded random;
    bool alone;
    struct ch3rma_pin *held[HELD];
};

static char *arena;
static struct page model[PAGES];
static unsigned seen[THREADS * STEPS * 2][PAGES];

static struct run run_of(uint32_t key)
{
    const struct record *record = &device.records[key];
    return (struct run){(size_t)(record->start - arena) / pages(1), record->bytes / pages(1)};
}

static int capture_generations(uint32_t key)
{
    const struct run run = run_of(key);
    EXPECT(device.live_bytes + pages(run.count) <= pages(LIMIT_PAGES));
    for (size_t page = run.first; page < run.first + run.count; page++) {
        seen[key][page] = model[page].generation;
        if (!model[page].mapped)
            return EFAULT;
    }
    return 0;
}

static bool serves(uint32_t key, struct run run, enum ch3rma_access access)
{
    const struct run whole = run_of(key);
    bool fresh = is_live(key) && device.records[key].access >= access && whole.first <= run.first &&
                 run.first + run.count <= whole.first + whole.count;
    for (size_t page = run.first; fresh && page < run.first + run.count; page++)
        fresh = seen[key][page] == model[page].generation;
    return fresh;
}

/* An idle registration that is wholly fresh has no reason to be passed over. */
static bool must_hit(const struct actor *actor, struct run run, enum ch3rma_access access)
{
    for (uint32_t key = 1; key <= device.made; key++) {
        bool idle = is_live(key);
        for (int i = 0; i < HELD; i++)
            idle &= !actor->held[i] || ch3rma_pin_local_key(actor->held[i]) != key;
        if (idle && serves(key, run, access) && serves(key, run_of(key), access))
            return true;
    }
    return false;
}

static void release(struct ch3rma_pin **pin)
{
    EXPECT(!*pin || is_live(ch3rma_pin_local_key(*pin)));
    ch3rma_dreg_release(*pin);
    *pin = NULL;
}

static void acquire(struct actor *actor, struct run run)
{
    struct ch3rma_pin **pin = &actor->held[seeded_between(&actor->random, 0, HELD - 1)];
    const enum ch3rma_access access =
        seeded_between(&actor->random, 0, 1) ? CH3RMA_ACCESS_LOCAL : CH3RMA_ACCESS_SOURCE;
    release(pin);
    const bool hit_expected = actor->alone && must_hit(actor, run, access);
    const uint32_t made = device.made;
    *pin = ch3rma_dreg_acquire(arena + pages(run.first), pages(run.count), access);
    EXPECT(!*pin || serves(ch3rma_pin_local_key(*pin), run, access));
    EXPECT(!hit_expected || (*pin && device.made == made));
}

static void note_replaced(struct run run, bool mapped)
{
    for (size_t page = run.first; page < run.first + run.count; page++) {
        model[page].generation++;
        model[page].mapped = mapped;
    }
}

static void replace(struct actor *actor, struct run run)
{
    char *start = arena + pages(run.first);
    const size_t bytes = pages(run.count);
    const int64_t way = seeded_between(&actor->random, 0, 3);
    if (way == 0)
        MUST(munmap(start, bytes) == 0);
    else if (way == 1)
        (void)map_anonymous(start, bytes, MAP_FIXED);
    else if (way == 2)
        MUST(madvise(start, bytes, MADV_DONTNEED) == 0);
    else
        MUST(mremap(map_anonymous(NULL, pages(PAGES), 0), pages(PAGES), bytes,
                    MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    note_replaced(run, way != 0);
}

/* Something else in the process may have taken a hole; then that page stays out of the test. */
static bool map_holes(struct run run)
{
    for (size_t page = run.first; page < run.first + run.count; page++) {
        if (model[page].mapped)
            continue;
        char *wanted = arena + pages(page);
        if (mmap(wanted, pages(1), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                 -1, 0) != wanted)
            return false;
        note_replaced((struct run){page, 1}, true);
    }
    return true;
}

static struct run claim(struct seeded *random)
{
    struct run run = {(size_t)seeded_between(random, 0, PAGES - LONGEST_RUN), 0};
    const size_t wanted = (size_t)seeded_between(random, 1, LONGEST_RUN);
    while (run.count < wanted && !atomic_exchange(&model[run.first + run.count].claimed, true))
        run.count++;
    return run;
}

static void *act(void *argument)
{
    struct actor *actor = argument;
    for (int step = 0; step < STEPS; step++) {
        const struct run run = claim(&actor->random);
        if (run.count > 0 && map_holes(run)) {
            if (seeded_between(&actor->random, 0, 7) == 0)
                replace(actor, run);
            else
                acquire(actor, run);
        }
        for (size_t page = run.first; page < run.first + run.count; page++)
            model[page].claimed = false;
    }
    for (int i = 0; i < HELD; i++)
        release(&actor->held[i]);
    return NULL;
}

static void play(int seed, int threads)
{
    struct actor actors[THREADS];
    open_dreg(LIMIT_PAGES);
    device.veto = capture_generations;
    arena = map_anonymous(NULL, pages(PAGES), 0);
    note_replaced((struct run){0, PAGES}, true);
    for (int i = 0; i < threads; i++) {
        actors[i] = (struct actor){.random = {(uint64_t)(seed * THREADS + i)},
                                   .alone = threads == 1 && ch3rma_uffd_write_protects()};
        MUST(pthread_create(&actors[i].thread, NULL, act, &actors[i]) == 0);
    }
    for (int i = 0; i < threads; i++)
        MUST(pthread_join(actors[i].thread, NULL) == 0);

    const struct ch3rma_dreg_counts counts = ch3rma_dreg_counts();
    ck_assert_uint_eq(counts.registrations, device.live);
    ck_assert_uint_eq(counts.pinned_bytes, device.live_bytes);
    ck_assert(counts.hits > 0 && counts.invalidations > 0);
    close_dreg();
}

START_TEST(one_thread_hits_whenever_the_model_does)
{
    play(_i, 1);
}
END_TEST

START_TEST(several_threads_never_get_stale_pages)
{
    play(_i, THREADS);
}
END_TEST

START_TEST(nor_do_they_on_old_kernels)
{
    kernel = _i % OLD_KERNELS;
    play(_i, THREADS);
}
END_TEST

int main(void)
{
    skip_without_userfaultfd();
    TCase *cases = tcase_create("model");
    tcase_add_loop_test(cases, one_thread_hits_whenever_the_model_does, 0, SEEDS);
    tcase_add_loop_test(cases, several_threads_never_get_stale_pages, 0, SEEDS);
    tcase_add_loop_test(cases, nor_do_they_on_old_kernels, 0, OLD_KERNELS);
    return run_cases("dreg", cases);
}
