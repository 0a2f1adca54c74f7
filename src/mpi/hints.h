/* The info keys that the engine reads or answers, on any host. */
#ifndef CH3RMA_MPI_HINTS_H
#define CH3RMA_MPI_HINTS_H

#include "mpi/host.h"

struct ch3rma_host_info;

/* mpi_minimum_memory_alignment: a power of two, or 0. Here and below, `info` may be NULL. */
uint64_t ch3rma_hint_alignment(struct ch3rma_host_info *info);

/* Whether ch3rma_enable leaves a new window to the host. */
bool ch3rma_hint_declines(struct ch3rma_host_info *info);

/* mpi_accumulate_granularity, if it is given. */
void ch3rma_hint_granularity(struct ch3rma_host_info *info, struct ch3rma_hints *hints);

/* What a new window's hints promise about its accumulates. */
struct ch3rma_promise ch3rma_hint_promise(struct ch3rma_host_info *info);

/* For MPI_Win_get_info: adds those in force, and ch3rma_transport. Returns an MPI error code. */
int ch3rma_hints_write(struct ch3rma_host_info *info, const struct ch3rma_hints *hints,
                       const struct ch3rma_window *window);

/* ---- The adapter's ---- */

bool ch3rma_host_info_get(struct ch3rma_host_info *info, const char *key,
                          char value[MPI_MAX_INFO_VAL + 1]);
int ch3rma_host_info_set(struct ch3rma_host_info *info, const char *key, const char *value);

#endif
