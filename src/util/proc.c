#include "util/proc.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool ch3rma_read_text(const char *path, char text[CH3RMA_PROC_TEXT_BYTES])
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const ssize_t length = read(descriptor, text, CH3RMA_PROC_TEXT_BYTES - 1);
    (void)close(descriptor);
    text[length > 0 ? length : 0] = '\0';
    return length >= 0;
}

uint64_t ch3rma_read_number(const char *path, const char *label)
{
    char text[CH3RMA_PROC_TEXT_BYTES];
    const char *found = ch3rma_read_text(path, text) ? strstr(text, label) : NULL;
    if (found == NULL)
        return UINT64_MAX;
    const char *digits = found + strlen(label);
    char *end = NULL;
    const uint64_t number = strtoull(digits, &end, 10);
    return end == digits ? UINT64_MAX : number;
}

/* A kernel without user namespaces has no such file. */
bool ch3rma_is_in_user_namespace(void)
{
    char text[CH3RMA_PROC_TEXT_BYTES];
    return ch3rma_read_text("/proc/self/uid_map", text) && strstr(text, " 4294967295\n") == NULL;
}

uint64_t ch3rma_pid_namespace(void)
{
    struct stat facts;
    return stat("/proc/self/ns/pid", &facts) == 0 ? facts.st_ino : 0;
}
