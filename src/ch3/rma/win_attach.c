/* MPI_Win_attach and MPI_Win_detach. In stock CH3 both do nothing, and so never fail. */
#include "ch3/rma/window.h"

#include "ch3/rma/win_share.h"
#include "share/share.h"
#include "winlist/regions.h"

#include <inttypes.h>

static ch3rma_status unless_tolerated(const struct ch3rma_window *window, ch3rma_status status)
{
    return status != CH3RMA_OK && ch3rma_tolerate(window, CH3RMA_VIOLATION_ATTACH) ? CH3RMA_OK
                                                                                   : status;
}

static ch3rma_status wrong_flavor(const struct ch3rma_window *window)
{
    return unless_tolerated(
        window, CH3RMA_FAIL(CH3RMA_ERR_FLAVOR, "the window is not from MPI_Win_create_dynamic"));
}

ch3rma_status ch3rma_attach(struct ch3rma_window *window, void *base, uint64_t size)
{
    const uintptr_t start = (uintptr_t)base;
    /* No host's binding looks at the flavor for an empty region. */
    if (window->flavor != CH3RMA_FLAVOR_DYNAMIC)
        return size == 0 ? CH3RMA_OK : wrong_flavor(window);
    if (size > UINTPTR_MAX - start)
        return CH3RMA_FAIL(CH3RMA_ERR_ATTACH, "%" PRIu64 " bytes at %p pass the end of memory",
                           size, base);
    ch3rma_share_settle((struct ch3rma_span){start, start + size});
    const ch3rma_status status =
        unless_tolerated(window, ch3rma_regions_check_attach(&window->exposure, start, size));
    return status != CH3RMA_OK ? status : ch3rma_regions_attach(&window->exposure, start, size);
}

ch3rma_status ch3rma_detach(struct ch3rma_window *window, const void *base)
{
    if (window->flavor != CH3RMA_FLAVOR_DYNAMIC)
        return wrong_flavor(window);
    const uintptr_t start = (uintptr_t)base;
    uint64_t size = 0;
    const ch3rma_status status = ch3rma_regions_detach(&window->exposure, start, &size);
    if (window->has_asked_to_share && size != 0)
        ch3rma_window_unshare_detached(window, (struct ch3rma_span){start, start + size});
    return unless_tolerated(window, status);
}
