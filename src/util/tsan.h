/* MPI orders a rank's own accesses to its window with its agent's through the origin, which is
 * another process that ThreadSanitizer cannot see. These declare that order: what either side did
 * before its call comes before what the other does after its next. Other builds leave them out. */
#ifndef CH3RMA_UTIL_TSAN_H
#define CH3RMA_UTIL_TSAN_H

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#include <stdio.h>

#define CH3RMA_UNDER_TSAN 1 /* which takes an optimistic read for a race */

/* Any two addresses that the whole process agrees on will do. */
#define CH3RMA_ORDER_IN_RANK() (__tsan_release(&stdin), __tsan_acquire(&stdout))
#define CH3RMA_ORDER_IN_AGENT() (__tsan_release(&stdout), __tsan_acquire(&stdin))
#else
#define CH3RMA_UNDER_TSAN 0
#define CH3RMA_ORDER_IN_RANK() ((void)0)  /* where a one-sided call begins or has waited */
#define CH3RMA_ORDER_IN_AGENT() ((void)0) /* before and after each active message */
#endif

#endif
