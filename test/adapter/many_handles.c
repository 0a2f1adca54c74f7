/* What the adapter keeps for a communicator goes with it, and no attribute callback sees it. More
 * windows than its table of open ones holds each keep their own memory.
 * ranks: 2 */
#include "mpi/case.h"

/* The hosts have 2048 context ids. */
enum { COMMUNICATORS = 2500, WINDOWS = 600 };

static int copies;

static int count_copy(MPI_Comm comm, int key, void *extra, void *in, void *out, int *copied)
{
    (void)comm, (void)key, (void)extra, (void)in, (void)out;
    copies++;
    *copied = 0;
    return MPI_SUCCESS;
}

static void churn_communicators(void)
{
    int key;
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_attr(comm, key, NULL);
        struct window window = window_untouched(CREATE, sizeof(long), MPI_INFO_NULL, comm);
        if (i % 2)
            MPI_Comm_free(&comm);
        window_close(&window);
        if (comm != MPI_COMM_NULL)
            MPI_Comm_free(&comm);
    }
    CHECK(copies == 0, "the attribute was copied %d times", copies);
    MPI_Comm_free_keyval(&key);
}

static void hold_many_windows(void)
{
    static struct window windows[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        windows[i] = window_open(ALLOCATE, sizeof(long));
    for (int i = 0; i < WINDOWS; i += 3)
        window_close(&windows[i]);
    for (long i = 0; i < WINDOWS; i++) {
        if (i % 3 == 0)
            continue;
        acquire(EXCLUSIVE, 1 - me, 0, windows[i].win);
        put_word(&windows[i], 1 - me, 0, &i);
        release(EXCLUSIVE, 1 - me, windows[i].win);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < WINDOWS; i++) {
        if (i % 3 == 0)
            continue;
        CHECK(own_word(&windows[i], 0) == i, "window %d holds another's word", i);
        window_close(&windows[i]);
    }
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    churn_communicators();
    hold_many_windows();
    return end();
}
