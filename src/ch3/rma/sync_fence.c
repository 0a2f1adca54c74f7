/* MPI_Win_fence: a flush, then a barrier. */
#include "ch3/rma/sync.h"

/* No assertion spares the barrier. After MPI_MODE_NOPRECEDE it still keeps peers away from memory
 * that this rank was storing to, and after MPI_MODE_NOSUCCEED it still awaits their operations. */
ch3rma_status ch3rma_fence(struct ch3rma_window *window, unsigned assertions)
{
    ch3rma_status status = ch3rma_require_no_epoch(window);
    if (status == CH3RMA_OK)
        status = ch3rma_flush_targets(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FENCE);
    if (status == CH3RMA_OK)
        status = ch3rma_barrier(window, CH3RMA_SYNC_FENCE);
    if (status == CH3RMA_OK)
        ch3rma_set_access(window, assertions & CH3RMA_MODE_NOSUCCEED ? CH3RMA_EPOCH_NONE
                                                                     : CH3RMA_EPOCH_FENCE);
    ch3rma_share_if_asked();
    return ch3rma_conclude(window, status);
}
