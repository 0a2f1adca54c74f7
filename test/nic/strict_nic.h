/* What the strict NIC offers a test beyond libibverbs. Find these with dlsym(RTLD_DEFAULT, ...);
 * NULL means that the real library is loaded. */
#ifndef STRICT_NIC_H
#define STRICT_NIC_H

#include <stdint.h>

/* This process's count of that name: see counts.c. An unknown name aborts. */
uint64_t strict_nic_count(const char *name);

/* From now on nothing leaves or reaches this process. */
void strict_nic_cut_link(void);
void strict_nic_restore_link(void);

/* From now on the device takes this process's requests and does nothing, with no event or error. */
void strict_nic_hang(void);

/* From now on this process's requests on reliable connections fail. It still answers others'. */
void strict_nic_fail_requests(void);

#endif
