/* The accumulate lock: exclusion, fairness, and a holder or claimant that has gone. */
#include "run_cases.h"
#include "shm/acc_lock.h"
#include "util/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, TURNS = 20000 };

static struct ch3rma_acc_lock *lock;
static long counter; /* under the lock */

static void map_lock(void)
{
    lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(lock, MAP_FAILED);
}

static void *count(void *turns)
{
    for (int k = 0; k < *(int *)turns; k++) {
        if (ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT) != CH3RMA_OK)
            break;
        counter++;
        ch3rma_acc_lock_release(lock);
    }
    return NULL;
}

START_TEST(no_update_is_lost)
{
    pthread_t threads[THREADS];
    int turns = TURNS;
    for (int k = 0; k < THREADS; k++)
        ck_assert_int_eq(pthread_create(&threads[k], NULL, count, &turns), 0);
    for (int k = 0; k < THREADS; k++)
        ck_assert_int_eq(pthread_join(threads[k], NULL), 0);
    ck_assert_int_eq(counter, (long)THREADS * TURNS);
    ck_assert(lock->holder == 0 && lock->claim == 0);
}
END_TEST

START_TEST(a_holder_cannot_take_it_again_before_one_who_has_waited)
{
    pthread_t waiter;
    int turns = 1;
    ck_assert(ch3rma_acc_lock_try(lock));
    ck_assert_int_eq(pthread_create(&waiter, NULL, count, &turns), 0);
    while (lock->claim == 0)
        ch3rma_yield();
    ch3rma_acc_lock_release(lock);
    while (!ch3rma_acc_lock_try(lock))
        ch3rma_yield();
    ck_assert_int_eq(counter, 1);
    ch3rma_acc_lock_release(lock);
    ck_assert_int_eq(pthread_join(waiter, NULL), 0);
}
END_TEST

START_TEST(the_claim_of_a_waiter_that_has_gone_lapses)
{
    lock->claim = 1;
    ck_assert(!ch3rma_acc_lock_try(lock));
    ck_assert_int_eq(ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT), CH3RMA_OK);
    ck_assert_uint_eq(lock->claim, 0);
}
END_TEST

START_TEST(a_stall_names_the_holder)
{
    int said[2];
    ck_assert_int_eq(pipe(said), 0);
    lock->holder = getpid();
    const pid_t waiter = fork();
    ck_assert_int_ge(waiter, 0);
    if (waiter == 0) {
        ch3rma_wait_configure(NULL, CH3RMA_MILLISECOND);
        _exit(dup2(said[1], STDERR_FILENO) < 0 ||
              ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT) != CH3RMA_OK);
    }
    char line[CH3RMA_MESSAGE_BYTES] = "";
    char wanted[CH3RMA_MESSAGE_BYTES];
    ck_assert_int_gt(read(said[0], line, sizeof line - 1), 0);
    ch3rma_acc_lock_release(lock);
    int status = -1;
    ck_assert_int_eq(waitpid(waiter, &status, 0), waiter);
    ck_assert_int_eq(status, 0);
    (void)snprintf(wanted, sizeof wanted, "for process %d to finish an accumulate\n", getpid());
    ck_assert_ptr_nonnull(strstr(line, wanted));
}
END_TEST

START_TEST(a_dead_holder_is_an_error)
{
    const pid_t holder = fork();
    ck_assert_int_ge(holder, 0);
    if (holder == 0)
        _exit(0);
    ck_assert_int_eq(waitpid(holder, NULL, 0), holder);
    lock->holder = holder;
    ck_assert_int_eq(ch3rma_acc_lock_take(lock, CH3RMA_WAIT_IN_AGENT), CH3RMA_ERR_OTHER);
    ck_assert_ptr_nonnull(strstr(ch3rma_explanation(), "died in the middle of an accumulate"));
    ck_assert_uint_eq(lock->claim, 0);
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("acc_lock");
    tcase_add_checked_fixture(cases, map_lock, NULL);
    tcase_add_test(cases, no_update_is_lost);
    tcase_add_test(cases, a_holder_cannot_take_it_again_before_one_who_has_waited);
    tcase_add_test(cases, the_claim_of_a_waiter_that_has_gone_lapses);
    tcase_add_test(cases, a_stall_names_the_holder);
    tcase_add_test(cases, a_dead_holder_is_an_error);
    return run_cases("acc_lock", cases);
}
