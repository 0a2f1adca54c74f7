/* Small facts from /proc and /sys. */
#ifndef CH3RMA_UTIL_PROC_H
#define CH3RMA_UTIL_PROC_H

#include <stdbool.h>
#include <stdint.h>

enum { CH3RMA_PROC_TEXT_BYTES = 4096 };

bool ch3rma_read_text(const char *path, char text[CH3RMA_PROC_TEXT_BYTES]);

/* The number after `label` in a file, or UINT64_MAX. */
uint64_t ch3rma_read_number(const char *path, const char *label);

/* Whether this process is in a user namespace that does not map every id, as in a container. */
bool ch3rma_is_in_user_namespace(void);

/* The same for two processes of a node if their process ids mean the same. 0 if it is unknown. */
uint64_t ch3rma_pid_namespace(void);

#endif
