/* CH3's synchronisation calls, which the host's MPI functions make once they have accepted a call.
 */
#include "ch3/host/error.h"
#include "ch3/host/window.h"
#include "mpi/sync.h"

/* Defines MPID_name, which has a parameter `win`, as `body` on the engine's `window`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define DIVERT_TO(name, parameters, arguments, body)                                               \
    DIVERT(MPID_##name);                                                                           \
    int OURS(MPID_##name) parameters                                                               \
    {                                                                                              \
        struct ch3rma_window *window = ch3rma_engine_of(win);                                      \
        return window ? ch3rma_result(body, "MPI_" #name) : STOCK(MPID_##name) arguments;          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
DIVERT_TO(Win_fence, (int modes, host_win *win), (modes, win), ch3rma_mpi_fence(window, modes))
DIVERT_TO(Win_post, (host_group *group, int modes, host_win *win), (group, modes, win),
          ch3rma_mpi_post(window, group->handle, modes))
DIVERT_TO(Win_start, (host_group *group, int modes, host_win *win), (group, modes, win),
          ch3rma_mpi_start(window, group->handle, modes))
DIVERT_TO(Win_complete, (host_win *win), (win), ch3rma_complete(window))
DIVERT_TO(Win_wait, (host_win *win), (win), ch3rma_wait_exposure(window))
DIVERT_TO(Win_test, (host_win *win, int *flag), (win, flag), ch3rma_mpi_test(window, flag))
DIVERT_TO(Win_lock, (int type, int rank, int modes, host_win *win), (type, rank, modes, win),
          ch3rma_mpi_lock(window, type, rank, modes))
DIVERT_TO(Win_unlock, (int rank, host_win *win), (rank, win), ch3rma_mpi_unlock(window, rank))
DIVERT_TO(Win_lock_all, (int modes, host_win *win), (modes, win), ch3rma_mpi_lock_all(window, modes))
DIVERT_TO(Win_unlock_all, (host_win *win), (win), ch3rma_unlock_all(window))
DIVERT_TO(Win_flush, (int rank, host_win *win), (rank, win),
          ch3rma_mpi_flush(window, rank, CH3RMA_LEVEL_VISIBLE))
DIVERT_TO(Win_flush_local, (int rank, host_win *win), (rank, win),
          ch3rma_mpi_flush(window, rank, CH3RMA_LEVEL_LOCAL))
DIVERT_TO(Win_flush_all, (host_win *win), (win),
          ch3rma_flush_locked(window, CH3RMA_ALL_RANKS, CH3RMA_LEVEL_VISIBLE))
DIVERT_TO(Win_flush_local_all, (host_win *win), (win),
          ch3rma_flush_locked(window, CH3RMA_ALL_RANKS, CH3RMA_LEVEL_LOCAL))
DIVERT_TO(Win_sync, (host_win *win), (win), ch3rma_sync_locked(window))
DIVERT_TO(Win_attach, (host_win *win, void *base, MPI_Aint size), (win, base, size),
          size < 0 ? CH3RMA_FAIL(CH3RMA_ERR_ARG, "size %ld is negative", (long)size)
                   : ch3rma_attach(window, base, (uint64_t)size))
DIVERT_TO(Win_detach, (host_win *win, const void *base), (win, base), ch3rma_detach(window, base))
/* clang-format on */
