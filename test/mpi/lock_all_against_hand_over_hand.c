/* A rank goes round two targets and always holds one exclusively, so both are never free at once.
 * It stops only when lock_all has been inside, where that must never see half of an update.
 * ranks: 4
 * setting: CH3RMA_LOCK_ALL_WAIT=30ms
 */
#include "case.h"

enum { MAILBOX = 0, WALKER = 1, FIRST = 1, SECOND = 2, AUDITOR = 3, ROUNDS = 3 };
enum { HOLD_MICROSECONDS = 1000 };

static long read_mailbox(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_SHARED, MAILBOX, 0, window->win);
    const long audits = add_to_word(window, MAILBOX, 0, 0);
    MPI_Win_unlock(MAILBOX, window->win);
    return audits;
}

static void walk(const struct window *window)
{
    int held = FIRST;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, held, 0, window->win);
    add_to_word(window, held, 0, 1);
    tell(AUDITOR);
    while (read_mailbox(window) < ROUNDS) {
        const int next = FIRST + SECOND - held;
        usleep(HOLD_MICROSECONDS);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window->win);
        add_to_word(window, next, 0, 1);
        add_to_word(window, held, 0, -1);
        MPI_Win_unlock(held, window->win);
        held = next;
    }
    add_to_word(window, held, 0, -1);
    MPI_Win_unlock(held, window->win);
}

static void check_refused(int error, const char *call)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(error, &class);
    CHECK(class == MPI_ERR_RMA_SYNC, "%s inside lock_all gave class %d", call, class);
}

static void check_other_locks_are_refused(MPI_Win win)
{
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    check_refused(MPI_Win_lock(MPI_LOCK_SHARED, FIRST, 0, win), "MPI_Win_lock");
    check_refused(MPI_Win_unlock(me, win), "MPI_Win_unlock");
    check_refused(MPI_Win_lock_all(0, win), "MPI_Win_lock_all");
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
}

static int audited_target;

static void *look_twice(void *argument)
{
    const struct window *window = ((struct worker *)argument)->window;
    for (int look = 0; look < 2; look++) {
        long mark = -1;
        get_word(window, audited_target, 0, &mark);
        MPI_Win_flush_all(window->win);
        CHECK(mark == 0, "lock_all read %ld from a target of the walker", mark);
        usleep(2 * HOLD_MICROSECONDS);
    }
    return NULL;
}

static void audit(struct window *window)
{
    hear(WALKER);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock_all(0, window->win);
        check_other_locks_are_refused(window->win);
        audited_target = FIRST + round % 2;
        run_threads(2, look_twice, window);
        add_to_word(window, MAILBOX, 0, 1);
        MPI_Win_unlock_all(window->win);
    }
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(long));
    begin_patience("lock_all starves");
    if (me == WALKER)
        walk(&window);
    if (me == AUDITOR)
        audit(&window);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window.win);
    for (int rank = 0; rank < ranks; rank++) {
        const long word = add_to_word(&window, rank, 0, 0);
        CHECK(word == (rank == MAILBOX ? ROUNDS : 0), "rank %d has %ld", rank, word);
    }
    MPI_Win_unlock_all(window.win);
    end_patience();
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_MULTIPLE);
    for_each_flavor(test);
    return end();
}
