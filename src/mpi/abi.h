/* From a handle to its entry in a table. MPICH's handles are integers with a known structure. Those
 * of Open MPI and of the standard ABI are pointers, which are hashed. */
#ifndef CH3RMA_MPI_ABI_H
#define CH3RMA_MPI_ABI_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

enum { CH3RMA_BUILTINS = 256, CH3RMA_WINDOW_SLOTS = 1024 };

#ifdef MPICH_NAME

#define CH3RMA_HANDLES_ARE_INTEGERS 1
#define CH3RMA_HANDLE_BITS(handle) ((uintptr_t)(unsigned)(handle))
enum { CH3RMA_MPI_OPS = MPI_NO_OP - MPI_MAX + 1 };

/* Hosts tell builtin types apart by the handle's lowest byte. */
#define CH3RMA_TYPE_INDEX(type, multiplier) ((unsigned)(type) % CH3RMA_BUILTINS)
#define CH3RMA_OP_INDEX(op, multiplier) ((unsigned)(op)-MPI_MAX)

/* The top two bits tell the host's two series of handles apart. */
static inline size_t ch3rma_window_index(MPI_Win handle)
{
    return ((unsigned)handle << 2 | (unsigned)handle >> 30) % CH3RMA_WINDOW_SLOTS;
}

#else

#define CH3RMA_HANDLES_ARE_INTEGERS 0
#define CH3RMA_HANDLE_BITS(handle) ((uintptr_t)(handle))
enum { CH3RMA_MPI_OPS = CH3RMA_BUILTINS };

/* ch3rma_builtins_load finds a multiplier with which no two predefined handles collide. */
#define CH3RMA_TYPE_INDEX(type, multiplier) (CH3RMA_HANDLE_BITS(type) * (multiplier) >> 56)
#define CH3RMA_OP_INDEX CH3RMA_TYPE_INDEX

#endif

/* 2^64 divided by the golden ratio. */
#define CH3RMA_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

#if !CH3RMA_HANDLES_ARE_INTEGERS
static inline size_t ch3rma_window_index(MPI_Win handle)
{
    return CH3RMA_HANDLE_BITS(handle) * CH3RMA_HASH_MULTIPLIER >> 54;
}
#endif

#endif
