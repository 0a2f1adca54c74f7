/* The engine's view of libc: see shim.h. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/futex.h>
#include <numaif.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <unistd.h>

#define SITE __builtin_return_address(0)
#define STRIKES(error) strikes(__func__ + strlen("faulty_"), SITE, error)

/* A call that leaves nothing to release. */
#define FALLIBLE(type, name, failure, error, parameters, arguments)                                \
    type faulty_##name parameters                                                                  \
    {                                                                                              \
        return STRIKES(error) ? (failure) : name arguments;                                        \
    }

typedef int comparison(const void *, const void *);

// clang-format off
FALLIBLE(int, fchmod, -1, EPERM, (int file, mode_t mode), (file, mode))
FALLIBLE(int, fstat, -1, ENOMEM, (int file, struct stat *facts), (file, facts))
FALLIBLE(int, stat, -1, EACCES, (const char *path, struct stat *facts), (path, facts))
FALLIBLE(int, ftruncate, -1, ENOSPC, (int file, off_t bytes), (file, bytes))
FALLIBLE(int, fallocate, -1, ENOSPC, (int file, int mode, off_t at, off_t bytes),
         (file, mode, at, bytes))
FALLIBLE(int, fcntl, -1, ENOLCK, (int file, int command, void *detail), (file, command, detail))
FALLIBLE(int, ioctl, -1, ENOMEM, (int file, unsigned long command, void *detail),
         (file, command, detail))
FALLIBLE(ssize_t, read, -1, EIO, (int file, void *to, size_t bytes), (file, to, bytes))
FALLIBLE(ssize_t, pread, -1, EIO, (int file, void *to, size_t bytes, off_t at),
         (file, to, bytes, at))
FALLIBLE(off_t, lseek, -1, EIO, (int file, off_t at, int whence), (file, at, whence))
FALLIBLE(ssize_t, write, -1, ENOSPC, (int file, const void *from, size_t bytes),
         (file, from, bytes))
FALLIBLE(char *, fgets, NULL, EIO, (char *to, int bytes, FILE *stream), (to, bytes, stream))
FALLIBLE(ssize_t, __getdelim, -1, ENOMEM, (char **line, size_t *room, int end, FILE *stream),
         (line, room, end, stream))
FALLIBLE(int, poll, -1, ENOMEM, (struct pollfd *files, nfds_t count, int wait),
         (files, count, wait))
FALLIBLE(int, ppoll, -1, ENOMEM,
         (struct pollfd *files, nfds_t count, const struct timespec *wait, const sigset_t *mask),
         (files, count, wait, mask))
FALLIBLE(int, eventfd_read, -1, EINTR, (int file, eventfd_t *value), (file, value))
FALLIBLE(int, madvise, -1, ENOMEM, (void *start, size_t bytes, int advice), (start, bytes, advice))
FALLIBLE(int, mprotect, -1, ENOMEM, (void *start, size_t bytes, int protection),
         (start, bytes, protection))
FALLIBLE(ssize_t, getrandom, -1, ENOSYS, (void *to, size_t bytes, unsigned flags),
         (to, bytes, flags))
FALLIBLE(long, mbind, -1, EPERM,
         (void *start, unsigned long bytes, int mode, const unsigned long *nodes,
          unsigned long most, unsigned flags),
         (start, bytes, mode, nodes, most, flags))
FALLIBLE(long, get_mempolicy, -1, EPERM,
         (int *mode, unsigned long *nodes, unsigned long most, void *start, unsigned flags),
         (mode, nodes, most, start, flags))
FALLIBLE(int, getrlimit, -1, EPERM, (int resource, struct rlimit *limit), (resource, limit))
FALLIBLE(int, sysinfo, -1, EPERM, (struct sysinfo *facts), (facts))
FALLIBLE(ssize_t, readlink, -1, EACCES, (const char *path, char *to, size_t bytes),
         (path, to, bytes))
FALLIBLE(int, kill, -1, EPERM, (pid_t process, int number), (process, number))
FALLIBLE(int, mincore, -1, EAGAIN, (void *start, size_t bytes, unsigned char *flags),
         (start, bytes, flags))
FALLIBLE(int, prctl, -1, EINVAL, (int option, long a, long b, long c, long d), (option, a, b, c, d))
FALLIBLE(int, setsockopt, -1, ENOMEM,
         (int socket, int level, int name, const void *value, socklen_t bytes),
         (socket, level, name, value, bytes))
FALLIBLE(int, bind, -1, EADDRINUSE, (int socket, const struct sockaddr *name, socklen_t bytes),
         (socket, name, bytes))
FALLIBLE(int, connect, -1, EACCES, (int socket, const struct sockaddr *name, socklen_t bytes),
         (socket, name, bytes))
FALLIBLE(ssize_t, sendmsg, -1, ENOBUFS, (int socket, const struct msghdr *message, int flags),
         (socket, message, flags))
FALLIBLE(ssize_t, recvmsg, -1, ENOMEM, (int socket, struct msghdr *message, int flags),
         (socket, message, flags))
FALLIBLE(int, getifaddrs, -1, ENOMEM, (struct ifaddrs **list), (list))
FALLIBLE(int, pthread_atfork, ENOMEM, ENOMEM,
         (void (*before)(void), void (*parent)(void), void (*child)(void)), (before, parent, child))
FALLIBLE(ssize_t, process_vm_readv, -1, EPERM,
         (pid_t process, const struct iovec *here, unsigned long here_count,
          const struct iovec *there, unsigned long there_count, unsigned long flags),
         (process, here, here_count, there, there_count, flags))
FALLIBLE(ssize_t, process_vm_writev, -1, EPERM,
         (pid_t process, const struct iovec *here, unsigned long here_count,
          const struct iovec *there, unsigned long there_count, unsigned long flags),
         (process, here, here_count, there, there_count, flags))
// clang-format on

/* It allocates only for a new key. */
void *faulty_tsearch(const void *key, void **root, comparison *compare)
{
    return tfind(key, root, compare) == NULL && STRIKES(ENOMEM) ? NULL
                                                                : tsearch(key, root, compare);
}

static void *held_block(void *block, size_t bytes, const void *site)
{
    if (block != NULL)
        hold(HEAP, (uintptr_t)block, bytes, site);
    return block;
}

void *faulty_malloc(size_t bytes)
{
    return STRIKES(ENOMEM) ? NULL : held_block(malloc(bytes), bytes, SITE);
}

void *faulty_calloc(size_t count, size_t bytes)
{
    return STRIKES(ENOMEM) ? NULL : held_block(calloc(count, bytes), count * bytes, SITE);
}

void *faulty_aligned_alloc(size_t alignment, size_t bytes)
{
    return STRIKES(ENOMEM) ? NULL : held_block(aligned_alloc(alignment, bytes), bytes, SITE);
}

int faulty_posix_memalign(void **block, size_t alignment, size_t bytes)
{
    int error = STRIKES(ENOMEM) ? ENOMEM : posix_memalign(block, alignment, bytes);
    if (error == 0)
        held_block(*block, bytes, SITE);
    return error;
}

char *faulty_strdup(const char *text)
{
    return STRIKES(ENOMEM) ? NULL : held_block(strdup(text), strlen(text) + 1, SITE);
}

static void *resize(void *block, size_t count, size_t bytes, const void *site)
{
    let_go(HEAP, (uintptr_t)block);
    return held_block(reallocarray(block, count, bytes), count * bytes, site);
}

void *faulty_realloc(void *block, size_t bytes)
{
    return STRIKES(ENOMEM) ? NULL : resize(block, 1, bytes, SITE);
}

void *faulty_reallocarray(void *block, size_t count, size_t bytes)
{
    return STRIKES(ENOMEM) ? NULL : resize(block, count, bytes, SITE);
}

void faulty_free(void *block)
{
    if (block != NULL)
        let_go(HEAP, (uintptr_t)block);
    free(block);
}

void *faulty_mmap(void *start, size_t bytes, int protection, int flags, int file, off_t at)
{
    void *pages = STRIKES(ENOMEM) ? MAP_FAILED : mmap(start, bytes, protection, flags, file, at);
    if (pages != MAP_FAILED) {
        let_go_pages((uintptr_t)pages, bytes);
        hold(MAPPING, (uintptr_t)pages, bytes, SITE);
    }
    return pages;
}

int faulty_munmap(void *start, size_t bytes)
{
    let_go_pages((uintptr_t)start, bytes);
    return munmap(start, bytes);
}

static int held_descriptor(int descriptor, const void *site)
{
    if (descriptor >= 0)
        hold(DESCRIPTOR, (uintptr_t)descriptor, 0, site);
    return descriptor;
}

int faulty_open(const char *path, int flags, mode_t mode)
{
    return STRIKES(EMFILE) ? -1 : held_descriptor(open(path, flags, mode), SITE);
}

int faulty_memfd_create(const char *name, unsigned flags)
{
    return STRIKES(EMFILE) ? -1 : held_descriptor(memfd_create(name, flags), SITE);
}

int faulty_eventfd(unsigned value, int flags)
{
    return STRIKES(EMFILE) ? -1 : held_descriptor(eventfd(value, flags), SITE);
}

int faulty_socket(int domain, int type, int protocol)
{
    return STRIKES(EMFILE) ? -1 : held_descriptor(socket(domain, type, protocol), SITE);
}

int faulty_close(int descriptor)
{
    let_go(DESCRIPTOR, (uintptr_t)descriptor);
    return close(descriptor);
}

long faulty_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    bool cannot_fail = number == SYS_futex && (b & FUTEX_CMD_MASK) == FUTEX_WAKE;
    if (!cannot_fail && STRIKES(number == SYS_futex ? EINTR : EPERM))
        return -1;
    long result = syscall(number, a, b, c, d, e, f);
    return number == SYS_userfaultfd ? held_descriptor((int)result, SITE) : result;
}

static FILE *held_stream(FILE *stream, const void *site)
{
    if (stream != NULL)
        hold(STREAM, (uintptr_t)stream, 0, site);
    return stream;
}

FILE *faulty_fopen(const char *path, const char *mode)
{
    return STRIKES(EMFILE) ? NULL : held_stream(fopen(path, mode), SITE);
}

FILE *faulty_open_memstream(char **text, size_t *bytes)
{
    return STRIKES(ENOMEM) ? NULL : held_stream(open_memstream(text, bytes), SITE);
}

int faulty_fclose(FILE *stream)
{
    let_go(STREAM, (uintptr_t)stream);
    int result = fclose(stream);
    return STRIKES(ENOSPC) ? EOF : result;
}

int faulty_pthread_create(pthread_t *thread, const pthread_attr_t *kind, void *(*run)(void *),
                          void *argument)
{
    int error = STRIKES(EAGAIN) ? EAGAIN : pthread_create(thread, kind, run, argument);
    if (error == 0)
        hold(THREAD, *thread, 0, SITE);
    return error;
}

int faulty_pthread_join(pthread_t thread, void **result)
{
    let_go(THREAD, thread);
    return pthread_join(thread, result);
}
