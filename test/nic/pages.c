/* A real device keeps the pages that were mapped at registration. This one reaches memory by
 * address, so it must learn when pages are replaced, and without userfaultfd, which the cache under
 * test needs for itself. It diverts libc's own entry points, which malloc and free call too. */
#include "nic.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void **program_break; /* libc's record of it */

struct mapping {
    uint64_t end;
    bool shared;
};

static bool parse_mapping(const char *line, uint64_t address, struct mapping *found)
{
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t end = strtoull(rest + 1, &rest, 16);
    if (address < start || address >= end)
        return false;
    *found = (struct mapping){end, rest[4] == 's'};
    return true;
}

/* Without stdio, since the caller may be malloc. */
static struct mapping mapping_at(uint64_t address)
{
    struct mapping found = {address, false};
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0)
        return found;
    char block[1024];
    char line[64] = "";
    size_t used = 0;
    bool done = false;
    for (ssize_t bytes; !done && (bytes = read(maps, block, sizeof block)) > 0;)
        for (ssize_t i = 0; !done && i < bytes; i++) {
            if (block[i] == '\n') {
                done = parse_mapping(line, address, &found);
                used = 0;
            } else if (used < sizeof line - 1) {
                line[used++] = block[i];
            }
        }
    close(maps);
    return found;
}

/* Before the call where possible: afterwards another thread may have registered the range anew. */
static void note(uint64_t start, uint64_t bytes)
{
    if (bytes > 0 && start % PAGE_BYTES == 0)
        keys_note_replaced(start, start + bytes);
}

static long on_munmap(uint64_t start, uint64_t bytes)
{
    note(start, bytes);
    return syscall(SYS_munmap, start, bytes);
}

static long on_mmap(uint64_t start, uint64_t bytes, int protection, int flags, int file, off_t at)
{
    if (flags & MAP_FIXED)
        note(start, bytes);
    return syscall(SYS_mmap, start, bytes, (long)protection, (long)flags, (long)file, at);
}

static long on_mremap(uint64_t start, uint64_t bytes, uint64_t new_bytes, int flags, uint64_t to)
{
    uint64_t page = (uint64_t)getpagesize();
    uint64_t kept = (new_bytes + page - 1) / page * page;
    if (flags & MREMAP_FIXED)
        note(to, new_bytes);
    if (kept < bytes)
        note(start + kept, bytes - kept);
    /* Only a move replaces the rest, so learn first whether it can stay. */
    if (flags == MREMAP_MAYMOVE && bytes > 0 && keys_overlap(start, start + bytes) &&
        syscall(SYS_mremap, start, bytes, new_bytes, 0L) != -1)
        return (long)start;
    if (flags != 0)
        note(start, bytes);
    return syscall(SYS_mremap, start, bytes, new_bytes, (long)flags,
                   flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? to : 0);
}

static long on_madvise(uint64_t start, uint64_t bytes, int advice)
{
    bool drops = advice == MADV_DONTNEED || advice == MADV_FREE;
    if (advice == MADV_REMOVE ||
        (drops && keys_overlap(start, start + bytes) && !mapping_at(start).shared))
        note(start, bytes);
    return syscall(SYS_madvise, start, bytes, (long)advice);
}

static long on_shmdt(uint64_t start)
{
    note(start, mapping_at(start).end - start);
    return syscall(SYS_shmdt, start);
}

static int on_brk(uint64_t wanted)
{
    uint64_t page = (uint64_t)getpagesize();
    uint64_t kept = (wanted + page - 1) / page * page;
    if (wanted != 0 && kept < (uintptr_t)*program_break)
        note(kept, (uintptr_t)*program_break - kept);
    *program_break = (void *)syscall(SYS_brk, wanted);
    if ((uintptr_t)*program_break >= wanted)
        return 0;
    errno = ENOMEM;
    return -1;
}

static void divert(void *libc, const char *name, uintptr_t replacement)
{
#if defined(__x86_64__)
    const uint8_t jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp *0(%rip) */
#elif defined(__aarch64__)
    const uint32_t jump[] = {0x58000050, 0xd61f0200}; /* ldr x16, .+8; br x16 */
#else
#error "the strict NIC knows the jump instruction of x86-64 and AArch64 only"
#endif
    char *entry = dlsym(libc, name);
    if (entry == NULL)
        give_up("libc has no %s", name);
    char *end = entry + sizeof jump + sizeof replacement;
    char *page = entry - (uintptr_t)entry % (uintptr_t)getpagesize();
    if (mprotect(page, (size_t)(end - page), PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        give_up("cannot divert %s: %s", name, strerror(errno));
    memcpy(entry, jump, sizeof jump);
    memcpy(entry + sizeof jump, &replacement, sizeof replacement);
    __builtin___clear_cache(entry, end);
    (void)mprotect(page, (size_t)(end - page), PROT_READ | PROT_EXEC);
}

void pages_watch(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    program_break = dlsym(RTLD_DEFAULT, "__curbrk");
    if (libc == NULL || program_break == NULL)
        give_up("the strict NIC needs the GNU C library");
    divert(libc, "munmap", (uintptr_t)on_munmap);
    divert(libc, "mmap", (uintptr_t)on_mmap);
    divert(libc, "mremap", (uintptr_t)on_mremap);
    divert(libc, "madvise", (uintptr_t)on_madvise);
    divert(libc, "shmdt", (uintptr_t)on_shmdt);
    divert(libc, "brk", (uintptr_t)on_brk);
}
