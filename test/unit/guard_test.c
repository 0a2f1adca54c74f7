/* Waiting for an accumulate lock that another process holds. */
#include "run_cases.h"
#include "shm/control.h"
#include "util/clock.h"
#include "config/settings.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct ch3rma_control *control;

static void map_control(void)
{
    control =
        mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(control, MAP_FAILED);
}

START_TEST(a_stall_names_the_holder)
{
    int said[2];
    ck_assert_int_eq(pipe(said), 0);
    control->guard = getpid();
    const pid_t waiter = fork();
    ck_assert_int_ge(waiter, 0);
    if (waiter == 0) {
        ch3rma_settings.stall_after = CH3RMA_MILLISECOND;
        _exit(dup2(said[1], STDERR_FILENO) < 0 || ch3rma_guard_take(control) != CH3RMA_OK);
    }
    char line[CH3RMA_MESSAGE_BYTES] = "";
    char wanted[CH3RMA_MESSAGE_BYTES];
    ck_assert_int_gt(read(said[0], line, sizeof line - 1), 0);
    ch3rma_guard_release(control);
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
    control->guard = holder;
    ck_assert_int_eq(ch3rma_guard_take(control), CH3RMA_ERR_OTHER);
    ck_assert_ptr_nonnull(strstr(ch3rma_explanation(), "died in the middle of an accumulate"));
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("guard");
    tcase_add_checked_fixture(cases, map_control, NULL);
    tcase_add_test(cases, a_stall_names_the_holder);
    tcase_add_test(cases, a_dead_holder_is_an_error);
    return run_cases("guard", cases);
}
