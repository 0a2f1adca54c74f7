/* The synchronisation calls that src/mpi passes on: those on the host's windows, and those whose
 * arguments are unusual. */
#include "mpi/sync.h"

#include "pmpi/window.h"

/* To the engine, -1 is all ranks. */
static ch3rma_status flush(struct ch3rma_window *window, int rank, enum ch3rma_level level)
{
    if (rank < 0 && rank != MPI_PROC_NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_RANK, "target %d is negative", rank);
    return ch3rma_mpi_flush(window, rank, level);
}

static ch3rma_status attach(struct ch3rma_window *window, void *base, MPI_Aint size)
{
    if (size < 0 || (base == NULL && size != 0))
        return CH3RMA_FAIL(CH3RMA_ERR_ARG, "%ld bytes at %p are no region", (long)size, base);
    return ch3rma_attach(window, base, (uint64_t)size);
}

/* For a call with a parameter `win`: `body` on the engine's `window`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define PASSED_ON(name, parameters, arguments, body)                                               \
    int CH3RMA_HOST_CALL(name) parameters                                                          \
    {                                                                                              \
        struct ch3rma_window *window = ch3rma_engine_of(win);                                      \
        if (window == NULL)                                                                        \
            return ch3rma_next.name arguments;                                                     \
        ch3rma_enter();                                                                            \
        return ch3rma_entry_result(ch3rma_leave(body), win, "MPI_" #name);                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
PASSED_ON(Win_fence, (int modes, MPI_Win win), (modes, win), ch3rma_mpi_fence(window, modes))
PASSED_ON(Win_post, (MPI_Group group, int modes, MPI_Win win), (group, modes, win),
          ch3rma_mpi_post(window, group, modes))
PASSED_ON(Win_start, (MPI_Group group, int modes, MPI_Win win), (group, modes, win),
          ch3rma_mpi_start(window, group, modes))
PASSED_ON(Win_complete, (MPI_Win win), (win), ch3rma_complete(window))
PASSED_ON(Win_wait, (MPI_Win win), (win), ch3rma_wait_exposure(window))
PASSED_ON(Win_test, (MPI_Win win, int *flag), (win, flag),
          flag == NULL ? CH3RMA_FAIL(CH3RMA_ERR_ARG, "the pointer to the flag is NULL")
                       : ch3rma_mpi_test(window, flag))
PASSED_ON(Win_lock, (int type, int rank, int modes, MPI_Win win), (type, rank, modes, win),
          ch3rma_mpi_lock(window, type, rank, modes))
PASSED_ON(Win_unlock, (int rank, MPI_Win win), (rank, win), ch3rma_mpi_unlock(window, rank))
PASSED_ON(Win_lock_all, (int modes, MPI_Win win), (modes, win), ch3rma_mpi_lock_all(window, modes))
PASSED_ON(Win_unlock_all, (MPI_Win win), (win), ch3rma_unlock_all(window))
PASSED_ON(Win_flush, (int rank, MPI_Win win), (rank, win), flush(window, rank, CH3RMA_LEVEL_VISIBLE))
PASSED_ON(Win_flush_local, (int rank, MPI_Win win), (rank, win), flush(window, rank, CH3RMA_LEVEL_LOCAL))
PASSED_ON(Win_flush_all, (MPI_Win win), (win),
          ch3rma_flush_locked(window, CH3RMA_ALL_RANKS, CH3RMA_LEVEL_VISIBLE))
PASSED_ON(Win_flush_local_all, (MPI_Win win), (win),
          ch3rma_flush_locked(window, CH3RMA_ALL_RANKS, CH3RMA_LEVEL_LOCAL))
PASSED_ON(Win_sync, (MPI_Win win), (win), ch3rma_sync_locked(window))
PASSED_ON(Win_attach, (MPI_Win win, void *base, MPI_Aint size), (win, base, size), attach(window, base, size))
PASSED_ON(Win_detach, (MPI_Win win, const void *base), (win, base), ch3rma_detach(window, base))
/* clang-format on */
