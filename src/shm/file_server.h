/* Ranks in different user or PID namespaces cannot open each other's files through /proc. Each then
 * runs a thread that hands its descriptors out over a Unix socket, which has no name in the file
 * system. The kernel attaches the sender's user to every message, and both ends check it. */
#ifndef CH3RMA_SHM_FILE_SERVER_H
#define CH3RMA_SHM_FILE_SERVER_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

/* Under the host lock. A server's id is negative, which tells it from a process id. */
ch3rma_status ch3rma_file_server_start(int32_t *id);
void ch3rma_file_server_stop(void);

/* Returns a copy of that descriptor of the server's process, or -1 and sets errno: to ETIMEDOUT if
 * a second has brought no answer, and to ECONNREFUSED if there is no such server. */
int ch3rma_file_server_fetch(int32_t id, int32_t descriptor);

/* False once its process has exited. */
bool ch3rma_file_server_lives(int32_t id);

#endif
