#include "share/share.h"

const char *ch3rma_refusal_text(enum ch3rma_refusal refusal)
{
    static const char *const texts[CH3RMA_REFUSALS] = {
        [CH3RMA_REFUSAL_NONE] = "their traffic had not paid for the move, or they span nodes",
        [CH3RMA_REFUSAL_OFF] = "CH3RMA_SHARE_PAGES or CH3RMA_USERFAULTFD is no",
        [CH3RMA_REFUSAL_NO_USERFAULTFD] = "userfaultfd is denied, or older than that of Linux 5.19",
        [CH3RMA_REFUSAL_OLD_KERNEL] =
            "only Linux 6.8 and later can prove that no device holds them",
        [CH3RMA_REFUSAL_LIMITS] = "address space, data, file size or overcommit is limited",
        [CH3RMA_REFUSAL_HOST_CMA] = "the host uses CMA, and userfaultfd is for user mode only",
        [CH3RMA_REFUSAL_THREADS] = "the program has threads, and userfaultfd is for user mode only",
        [CH3RMA_REFUSAL_UNEXPOSED] = "the program has threads, and some of them are in no window",
        [CH3RMA_REFUSAL_NOT_ANONYMOUS] = "they are not private, anonymous and writable",
        [CH3RMA_REFUSAL_STACK] = "they are on a stack",
        [CH3RMA_REFUSAL_NUMA] = "they lie on several NUMA nodes",
        [CH3RMA_REFUSAL_PINNED] = "they are pinned or locked",
        [CH3RMA_REFUSAL_WATCHED] = "another userfaultfd watches them",
        [CH3RMA_REFUSAL_RESOURCES] = "descriptors, threads, mappings or extents have run short",
    };
    return texts[refusal];
}
