/* MPI-4's large-count operations move all of a count that an int cannot hold.
 * ranks: 2 */
#include "mpi/case.h"

#if MPI_VERSION >= 4

static const MPI_Count count = ((MPI_Count)1 << 31) + 5;

static void set_ends(char *bytes, char value)
{
    bytes[0] = bytes[count - 1] = value;
}

static void check_ends(const char *bytes, char value, const char *call)
{
    CHECK(bytes[0] == value && bytes[count - 1] == value, "%s leaves %d and %d, not %d", call,
          bytes[0], bytes[count - 1], value);
}

static void exercise(MPI_Win win, char *buffer)
{
    MPI_Datatype type = MPI_SIGNED_CHAR;
    MPI_Request request;
    set_ends(buffer, 1);
    MPI_Put_c(buffer, count, type, 1, 0, count, type, win);
    MPI_Win_flush(1, win);
    MPI_Accumulate_c(buffer, count, type, 1, 0, count, type, MPI_SUM, win);
    MPI_Raccumulate_c(buffer, count, type, 1, 0, count, type, MPI_SUM, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Get_accumulate_c(NULL, 0, type, buffer, count, type, 1, 0, count, type, MPI_NO_OP, win);
    MPI_Win_flush(1, win);
    check_ends(buffer, 3, "MPI_Get_accumulate_c");

    set_ends(buffer, 4);
    MPI_Rput_c(buffer, count, type, 1, 0, count, type, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(1, win);
    set_ends(buffer, 0);
    MPI_Get_c(buffer, count, type, 1, 0, count, type, win);
    MPI_Win_flush(1, win);
    check_ends(buffer, 4, "MPI_Get_c");
    set_ends(buffer, 0);
    MPI_Rget_c(buffer, count, type, 1, 0, count, type, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_ends(buffer, 4, "MPI_Rget_c");
    set_ends(buffer, 0);
    MPI_Rget_accumulate_c(NULL, 0, type, buffer, count, type, 1, 0, count, type, MPI_NO_OP, win,
                          &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_ends(buffer, 4, "MPI_Rget_accumulate_c");

    int error_class;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Put_c(buffer, count, type, 1, 1, count, type, win), &error_class);
    CHECK(error_class == MPI_ERR_RMA_RANGE, "a byte too far gives class %d", error_class);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    struct window window = window_untouched(ALLOCATE, me ? (size_t)count : 0, MPI_INFO_NULL, WORLD);
    if (me == 0) {
        char *buffer = zeroed((size_t)count);
        acquire(EXCLUSIVE, 1, 0, window.win);
        exercise(window.win, buffer);
        release(EXCLUSIVE, 1, window.win);
        free(buffer);
    }
    window_close(&window);
    return end();
}

#else

int main(void)
{
    return 1; /* the suite skips this before MPI-4 */
}

#endif
