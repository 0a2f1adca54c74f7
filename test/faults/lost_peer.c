/* usage: lost_peer killed|cut|muted SITUATION
 *
 * Rank 1 is killed, loses its link, or does its part with requests that never arrive, while rank 0
 * depends on it. Rank 0 must get an error, which it prints with the time that it took. Rank 2 only
 * lends its memory. ranks: 3 */
#include "faults.h"

#include <signal.h>

enum { WAITER, VICTIM, BYSTANDER, LARGE = 1 << 20 };

static struct window window;
static MPI_Group waiter, victim;
static long word;

static int lock_and_get(int target)
{
    int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
    if (code == MPI_SUCCESS)
        code = MPI_Get(&word, 1, MPI_LONG, target, 0, 1, MPI_LONG, window.win);
    return code != MPI_SUCCESS ? code : MPI_Win_unlock(target, window.win);
}

static void hold_lock_of(int target)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
    add_to_word(&window, target, 0, 1);
}

static void hold_waiters_lock(void)
{
    hold_lock_of(WAITER);
}

static void hold_own_lock(void)
{
    hold_lock_of(VICTIM);
}

static void hold_bystanders_lock(void)
{
    hold_lock_of(BYSTANDER);
}

static void share_bystanders_lock(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, BYSTANDER, 0, window.win);
    add_to_word(&window, BYSTANDER, 0, 1);
}

static void hold_all_locks(void)
{
    MPI_Win_lock_all(0, window.win);
    add_to_word(&window, BYSTANDER, 0, 1);
}

static void do_nothing(void)
{
}

static int lock_self(void)
{
    return lock_and_get(WAITER);
}

static int lock_victim(void)
{
    return lock_and_get(VICTIM);
}

static int lock_bystander(void)
{
    return lock_and_get(BYSTANDER);
}

static int lock_all(void)
{
    int code = MPI_Win_lock_all(0, window.win);
    if (code == MPI_SUCCESS)
        code = MPI_Get(&word, 1, MPI_LONG, BYSTANDER, 0, 1, MPI_LONG, window.win);
    return code != MPI_SUCCESS ? code : MPI_Win_unlock_all(window.win);
}

static int fence(void)
{
    int code = MPI_Win_fence(0, window.win);
    return code != MPI_SUCCESS ? code : MPI_Win_fence(0, window.win);
}

static int await_completion(void)
{
    int code = MPI_Win_post(victim, 0, window.win);
    return code != MPI_SUCCESS ? code : MPI_Win_wait(window.win);
}

static int poll_for_completion(void)
{
    int code = MPI_Win_post(victim, 0, window.win);
    for (int done = 0; code == MPI_SUCCESS && !done;)
        code = MPI_Win_test(window.win, &done);
    return code;
}

static int await_post(void)
{
    int code = MPI_Win_start(victim, 0, window.win);
    if (code == MPI_SUCCESS)
        code = MPI_Get(&word, 1, MPI_LONG, VICTIM, 0, 1, MPI_LONG, window.win);
    return code != MPI_SUCCESS ? code : MPI_Win_complete(window.win);
}

static int await_requests(void)
{
    static char buffer[LARGE];
    int code = MPI_Win_lock(MPI_LOCK_SHARED, VICTIM, MPI_MODE_NOCHECK, window.win);
    while (code == MPI_SUCCESS) {
        MPI_Request request;
        code = MPI_Rget(buffer, LARGE, MPI_CHAR, VICTIM, 0, LARGE, MPI_CHAR, window.win, &request);
        if (code == MPI_SUCCESS)
            code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return code;
}

static int complete(void)
{
    MPI_Win_start(waiter, 0, window.win);
    return MPI_Win_complete(window.win);
}

static int post(void)
{
    return MPI_Win_post(waiter, 0, window.win);
}

static int fence_once(void)
{
    return MPI_Win_fence(0, window.win);
}

static const struct situation {
    const char *name;
    void (*victim)(void);
    int (*waiter)(void);
    int (*muted_victim)(void); /* what the waiter waits for */
} situations[] = {
    {"holds_waiters_lock", hold_waiters_lock, lock_self, NULL},
    {"holds_own_lock", hold_own_lock, lock_victim, NULL},
    {"holds_third_lock", hold_bystanders_lock, lock_bystander, NULL},
    {"shares_third_lock", share_bystanders_lock, lock_bystander, NULL},
    {"holds_all_locks", hold_all_locks, lock_bystander, NULL},
    {"blocks_lock_all", hold_bystanders_lock, lock_all, NULL},
    {"misses_fence", do_nothing, fence, fence_once},
    {"never_completes", do_nothing, await_completion, complete},
    {"never_completes_polled", do_nothing, poll_for_completion, complete},
    {"never_posts", do_nothing, await_post, post},
    {"serves_requests", do_nothing, await_requests, NULL},
};

static const struct situation *situation_named(const char *name)
{
    for (int i = 0; i < LENGTH(situations); i++)
        if (strcmp(name, situations[i].name) == 0)
            return &situations[i];
    give_up("no such situation");
}

static void suffer(const char *fate, const struct situation *situation)
{
    const bool muted = strcmp(fate, "muted") == 0;
    void (*fail)(void);
    if (strcmp(fate, "killed") == 0)
        (void)raise(SIGKILL);
    *(void **)&fail = exported(muted ? "strict_nic_fail_requests" : "strict_nic_cut_link");
    fail();
    if (muted && situation->muted_victim != NULL)
        (void)situation->muted_victim(); /* it may return before the failure shows */
}

int main(int argc, char **argv)
{
    begin(3, MPI_THREAD_SINGLE);
    if (argc != 3)
        give_up("usage: lost_peer killed|cut|muted SITUATION");
    const struct situation *situation = situation_named(argv[2]);
    dprintf(STDERR_FILENO, "process %d\n", getpid());
    alarm(3 * PATIENCE_SECONDS); /* so that a failing test leaves nothing either */
    waiter = group_of(1, &(int){WAITER});
    victim = group_of(1, &(int){VICTIM});
    window = window_open(CREATE, LARGE);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (me == VICTIM)
        situation->victim();
    MPI_Barrier(WORLD);
    if (me == VICTIM) {
        usleep(20000); /* for the others to leave the barrier */
        suffer(argv[1], situation);
    } else if (me == WAITER) {
        double start = MPI_Wtime();
        int code = situation->waiter();
        if (code == MPI_SUCCESS)
            give_up("wrong: the wait ended well");
        print_error("the wait", code);
        dprintf(STDERR_FILENO, "waited %.1f s\n", MPI_Wtime() - start);
        abort_once_heard();
    } else if (situation->waiter == fence) {
        (void)fence(); /* its own error must not end the job before the waiter's */
    }
    for (;;)
        pause();
}
