/* Makes system calls fail, as a container's seccomp profile does. */
#ifndef CH3RMA_TEST_DENY_H
#define CH3RMA_TEST_DENY_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Calls `one` and `other`, which may be the same, fail with EPERM. */
static inline bool deny_calls(unsigned one, unsigned other)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, one, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

/* The main program of a wrapper. Returns only on failure. */
static inline int run_denied(unsigned one, unsigned other, int argc, char **argv)
{
    errno = EINVAL;
    if (argc > 1 && deny_calls(one, other))
        (void)execvp(argv[1], argv + 1);
    perror(argv[0]);
    return 1;
}

#endif
