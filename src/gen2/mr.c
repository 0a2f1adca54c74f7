#include "gen2/mr.h"

#include "gen2/rail.h"
#include "util/numa.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* A rail that refuses merely carries none of these bytes. */
static void reg_on_rails(void *start, size_t bytes, unsigned rights,
                         struct ch3rma_registration *made)
{
    for (uint32_t i = 0; i < ch3rma_rails.count && bytes >= CH3RMA_SHORTEST_STRIPED; i++) {
        struct ibv_mr *mr = ibv_reg_mr(ch3rma_rails.rail[i].device.pd, start, bytes, rights);
        if (mr == NULL)
            continue;
        made->rail_handles[i] = mr;
        made->rail_keys.present |= 1U << i;
        made->rail_keys.key[i] = mr->rkey;
    }
}

static int reg_mr(void *start, size_t bytes, enum ch3rma_access access,
                  struct ch3rma_registration *made)
{
    /* IBV_ACCESS_RELAXED_ORDERING would void a device's promise of order, so it is never set. */
    static const unsigned rights[] = {
        [CH3RMA_ACCESS_SOURCE] = 0,
        [CH3RMA_ACCESS_LOCAL] = IBV_ACCESS_LOCAL_WRITE,
        [CH3RMA_ACCESS_REMOTE] =
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
    };
    const bool takes_atomics =
        access == CH3RMA_ACCESS_REMOTE && ch3rma_device_has_atomics(&ch3rma_device);
    errno = 0;
    struct ibv_mr *mr =
        ibv_reg_mr(ch3rma_device.pd, start, bytes,
                   rights[access] | (takes_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0U));
    if (mr == NULL)
        return errno != 0 ? errno : ENOMEM;
    *made =
        (struct ch3rma_registration){.handle = mr, .local_key = mr->lkey, .remote_key = mr->rkey};
    reg_on_rails(start, bytes, rights[access], made);
    return 0;
}

/* After a failure it is called again, so the further rails go only once the first has. */
static int dereg_mr(const struct ch3rma_registration *registration)
{
    const int error = ibv_dereg_mr(registration->handle);
    for (uint32_t i = 0; i < ch3rma_rails.count && error == 0; i++)
        if (registration->rail_handles[i] != NULL)
            ch3rma_device_check_release("a registration on another rail",
                                        ibv_dereg_mr(registration->rail_handles[i]));
    return error;
}

ch3rma_status ch3rma_mr_open_cache(void)
{
    return ch3rma_dreg_open(&(struct ch3rma_registrar){
        .pin = reg_mr, .unpin = dereg_mr, .further_rails = ch3rma_rails.count});
}

ch3rma_status ch3rma_mr_alloc(struct ch3rma_mr *mr, size_t bytes, enum ch3rma_access access)
{
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "cannot map %zu bytes of network buffers (%s)", bytes,
                           strerror(errno));
    *mr = (struct ch3rma_mr){.start = start, .bytes = bytes};
    ch3rma_numa_place(start, bytes);
    (void)madvise(start, bytes, MADV_DONTFORK); /* only spares a fork from copying them */
    const ch3rma_status status = ch3rma_dreg_pin_exact(start, bytes, access, &mr->pin);
    if (status != CH3RMA_OK)
        return CH3RMA_FAIL(status, "no network buffers: %s", ch3rma_explanation());
    mr->lkey = ch3rma_pin_local_key(mr->pin);
    mr->rkey = ch3rma_pin_remote_key(mr->pin);
    return CH3RMA_OK;
}

void ch3rma_mr_free(struct ch3rma_mr *mr)
{
    if (mr->pin != NULL)
        ch3rma_dreg_release(mr->pin);
    if (mr->start != NULL)
        ch3rma_device_check_release("its buffers", munmap(mr->start, mr->bytes));
    *mr = (struct ch3rma_mr){0};
}
