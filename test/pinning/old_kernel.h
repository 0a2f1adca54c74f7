/* Makes this process's userfaultfd answer as an older kernel's does. One file of a program includes
 * it, and sets `kernel` before the cache opens. */
#ifndef CH3RMA_TEST_OLD_KERNEL_H
#define CH3RMA_TEST_OLD_KERNEL_H

#include <dlfcn.h>
#include <errno.h>
#include <linux/userfaultfd.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum kernel { LINUX_4_18, LINUX_6_1_AARCH64, LINUX_5_10, OLD_KERNELS, THIS_KERNEL = OLD_KERNELS };

static enum kernel kernel = THIS_KERNEL;

static inline bool lacks_write_protection(void)
{
    return kernel == LINUX_4_18 || kernel == LINUX_6_1_AARCH64;
}

static inline bool is_before_5_11(void)
{
    return kernel == LINUX_4_18 || kernel == LINUX_5_10;
}

static inline int refuse(int error)
{
    errno = error;
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

/* Its userfaultfd is always for user mode only, which needs no privilege and forgives less. */
long syscall(long number, ...)
{
    static long (*_Atomic real)(long, ...);
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int k = 0; k < 6; k++)
        words[k] = va_arg(arguments, long);
    va_end(arguments);
    if (real == NULL)
        real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    if (number == SYS_userfaultfd && is_before_5_11()) {
        if (words[0] & UFFD_USER_MODE_ONLY)
            return refuse(EINVAL);
        words[0] |= UFFD_USER_MODE_ONLY;
    }
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int ioctl(int descriptor, unsigned long request, ...)
{
    enum { PROCMAP_QUERY_NUMBER = 17 };
    va_list arguments;
    va_start(arguments, request);
    void *detail = va_arg(arguments, void *);
    va_end(arguments);
    if (request == UFFDIO_CONTINUE && is_before_5_11())
        return refuse(EINVAL);
    if (request == UFFDIO_REGISTER && lacks_write_protection() &&
        (((struct uffdio_register *)detail)->mode & UFFDIO_REGISTER_MODE_WP))
        return refuse(EINVAL);
    if (kernel != THIS_KERNEL && _IOC_TYPE(request) == 'f' &&
        _IOC_NR(request) == PROCMAP_QUERY_NUMBER)
        return refuse(ENOTTY);
    return (int)syscall(SYS_ioctl, (long)descriptor, request, detail, 0L, 0L, 0L);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
