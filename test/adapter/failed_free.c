/* A window that refuses to be freed keeps its error handler, though nothing else refers to that.
 * A handle that is no window's is refused.
 * ranks: 2 */
#include "mpi/case.h"

static int calls, last_class;

static void note(MPI_Win *win, int *code, ...)
{
    (void)win;
    calls++;
    MPI_Error_class(*code, &last_class);
}

static void ignore(MPI_Win *win, int *code, ...)
{
    (void)win, (void)code;
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    struct window window = window_open(ALLOCATE, sizeof(long));
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(note, &handler);
    MPI_Win_set_errhandler(window.win, handler);
    MPI_Errhandler_free(&handler);

    MPI_Win_lock_all(0, window.win);
    MPI_Win_free(&window.win); /* MPICH 5 returns MPI_SUCCESS once a handler has run */
    CHECK(window.win != MPI_WIN_NULL, "freed inside an epoch");
    CHECK(calls == 1 && last_class == MPI_ERR_RMA_SYNC, "%d calls, class %d", calls, last_class);

    /* This would take the first handler's place, had that been freed. */
    MPI_Win_create_errhandler(ignore, &handler);
    long word = 0;
    put_word(&window, 1 - me, 1, &word);
    CHECK(calls == 2 && last_class == MPI_ERR_RMA_RANGE, "%d calls, class %d", calls, last_class);
    MPI_Errhandler_free(&handler);
    MPI_Win_unlock_all(window.win);
    window_close(&window);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
#ifdef MPICH_NAME
    const MPI_Win strangers[] = {MPI_WIN_NULL, 0, 1};
#else
    const MPI_Win strangers[] = {MPI_WIN_NULL, NULL}; /* any other pointer is followed */
#endif
    for (int i = 0; i < LENGTH(strangers); i++) {
        MPI_Error_class(MPI_Put(&word, 1, MPI_LONG, 0, 0, 1, MPI_LONG, strangers[i]), &last_class);
        CHECK(last_class == MPI_ERR_WIN, "handle %d gives class %d", i, last_class);
    }
    return end();
}
