/* What other threads can do while one is blocked inside the registrar. If dreg held its lock there,
 * these tests would deadlock. */
#include "pinning/replacements.h"
#include "registrar.h"
#include "run_cases.h"

#include <semaphore.h>

enum { LIMIT_PAGES = 16, RUN = 4 };

static char *arena;
static struct {
    pthread_t thread;
    atomic_bool armed;
    sem_t entered, resumed;
    struct ch3rma_pin *pin;
} blocked;

static void block_once(void)
{
    if (atomic_exchange(&blocked.armed, false))
        MUST(sem_post(&blocked.entered) == 0 && sem_wait(&blocked.resumed) == 0);
}

static void set_up(void)
{
    arena = map_anonymous(NULL, pages(4 * LIMIT_PAGES), 0);
    MUST(sem_init(&blocked.entered, 0, 0) == 0 && sem_init(&blocked.resumed, 0, 0) == 0);
    device.on_entry = block_once;
    open_dreg(LIMIT_PAGES);
}

/* Returns once `call`, on a thread of its own, is inside the registrar. */
static void block_in(void *(*call)(void *))
{
    blocked.armed = true;
    MUST(pthread_create(&blocked.thread, NULL, call, NULL) == 0 && sem_wait(&blocked.entered) == 0);
}

static void resume(void)
{
    MUST(sem_post(&blocked.resumed) == 0 && pthread_join(blocked.thread, NULL) == 0);
}

static void *acquire_first_run(void *unused)
{
    blocked.pin = ch3rma_dreg_acquire(arena, pages(RUN), CH3RMA_ACCESS_LOCAL);
    return unused;
}

static void *pin_first_run(void *unused)
{
    EXPECT(ch3rma_dreg_pin_window(arena, pages(RUN), &blocked.pin) == CH3RMA_OK);
    return unused;
}

static void *release_the_pin(void *unused)
{
    ch3rma_dreg_release(blocked.pin);
    return unused;
}

static uint32_t use_run(size_t index)
{
    return use(arena + pages(2 * index * RUN), pages(RUN), CH3RMA_ACCESS_LOCAL);
}

START_TEST(a_blocked_registrar_holds_up_no_other_call)
{
    void *(*const calls[])(void *) = {acquire_first_run, pin_first_run, release_the_pin};
    const uint32_t cached = use_run(1);
    if (calls[_i] == release_the_pin)
        (void)pin_first_run(NULL);
    block_in(calls[_i]);
    ck_assert_uint_eq(use_run(1), cached);
    ck_assert_uint_ne(use_run(2), 0);
    ck_assert_uint_eq(ch3rma_dreg_counts().pinned_bytes, device.live_bytes);
    resume();
    ck_assert_uint_eq(ch3rma_dreg_counts().pinned_bytes, device.live_bytes);
}
END_TEST

START_TEST(pages_replaced_during_their_registration_are_not_cached)
{
    const bool another_thread_takes_the_event = _i;
    block_in(acquire_first_run);
    MUST(madvise(arena, pages(1), MADV_DONTNEED) == 0);
    if (another_thread_takes_the_event)
        ck_assert_uint_eq(ch3rma_dreg_counts().invalidations, 1);
    resume();
    const uint32_t key = ch3rma_pin_local_key(blocked.pin);
    ck_assert_uint_ne(use_run(0), key);
    ch3rma_dreg_release(blocked.pin);
    ck_assert(!is_live(key));
}
END_TEST

START_TEST(an_entry_hits_only_once_it_is_registered)
{
    block_in(acquire_first_run);
    const uint32_t single_use = use_run(0);
    ck_assert(single_use != 0 && !is_live(single_use));
    resume();
    ck_assert_uint_eq(use_run(0), ch3rma_pin_local_key(blocked.pin));
}
END_TEST

START_TEST(a_registration_in_progress_counts_against_the_limit)
{
    struct ch3rma_pin *pin = NULL;
    block_in(pin_first_run);
    const size_t rest = pages(LIMIT_PAGES - RUN);
    ck_assert_int_eq(ch3rma_dreg_pin_exact(arena, rest + 1, CH3RMA_ACCESS_LOCAL, &pin),
                     CH3RMA_ERR_NO_MEM);
    ck_assert_int_eq(ch3rma_dreg_pin_exact(arena, rest, CH3RMA_ACCESS_LOCAL, &pin), CH3RMA_OK);
    resume();
    ck_assert_uint_eq(ch3rma_dreg_counts().peak_pinned_bytes, pages(LIMIT_PAGES));
}
END_TEST

static void *pin_the_whole_limit(void *unused)
{
    struct ch3rma_pin *pin = NULL;
    EXPECT(ch3rma_dreg_pin_exact(arena, pages(LIMIT_PAGES), CH3RMA_ACCESS_LOCAL, &pin) ==
           CH3RMA_OK);
    return unused;
}

/* The eviction shows that the second thread has got as far as making room. */
START_TEST(room_that_another_thread_is_freeing_is_awaited)
{
    pthread_t second;
    (void)use_run(1);
    (void)pin_first_run(NULL);
    block_in(release_the_pin);
    MUST(pthread_create(&second, NULL, pin_the_whole_limit, NULL) == 0);
    while (ch3rma_dreg_counts().evictions == 0)
        (void)sched_yield();
    resume();
    MUST(pthread_join(second, NULL) == 0);
    ck_assert_uint_eq(ch3rma_dreg_counts().peak_pinned_bytes, pages(LIMIT_PAGES));
}
END_TEST

int main(void)
{
    skip_without_watcher();
    TCase *cases = tcase_create("lock");
    tcase_add_checked_fixture(cases, set_up, close_dreg);
    tcase_add_loop_test(cases, a_blocked_registrar_holds_up_no_other_call, 0, 3);
    tcase_add_loop_test(cases, pages_replaced_during_their_registration_are_not_cached, 0, 2);
    tcase_add_test(cases, an_entry_hits_only_once_it_is_registered);
    tcase_add_test(cases, a_registration_in_progress_counts_against_the_limit);
    tcase_add_test(cases, room_that_another_thread_is_freeing_is_awaited);
    return run_cases("dreg", cases);
}
