#include "ch3rma-info-mvapich2.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VARIABLES = 256 };

static struct {
    char name[64];
    const char *file;
} added[MOST_VARIABLES];
static size_t added_count;

/* Lines are NAME = VALUE, or start with #. A file that is missing is no fault. */
static void read_file(const char *path, const char *ignore_switch)
{
    const char *ignore = getenv(ignore_switch);
    FILE *file = ignore != NULL && strtol(ignore, NULL, 10) != 0 ? NULL : fopen(path, "re");
    if (file == NULL)
        return;
    char line[1024];
    char value[sizeof line];
    while (added_count < MOST_VARIABLES && fgets(line, sizeof line, file) != NULL) {
        char *name = added[added_count].name;
        if (sscanf(line, " %63[^#= \t] = %1023[^\n]", name, value) != 2 || getenv(name) != NULL)
            continue;
        for (size_t end = strlen(value); end > 0 && strchr(" \t\r", value[end - 1]) != NULL;)
            value[--end] = '\0';
        if (setenv(name, value, false) == 0)
            added[added_count++].file = path;
    }
    (void)fclose(file);
}

void mvapich2_read_files(void)
{
    static char users[PATH_MAX];
    const char *chosen = getenv("MV2_USER_CONFIG");
    const char *home = getenv("HOME");
    if (chosen != NULL)
        (void)snprintf(users, sizeof users, "%s", chosen);
    else if (home != NULL)
        (void)snprintf(users, sizeof users, "%s/.mvapich2.conf", home);
    read_file(users, "MV2_IGNORE_USER_CONFIG");
    read_file("/etc/mvapich2.conf", "MV2_IGNORE_SYSTEM_CONFIG");
}

const char *mvapich2_file_of(const char *source)
{
    const size_t length = strcspn(source, " ");
    for (size_t i = 0; i < added_count; i++)
        if (strncmp(added[i].name, source, length) == 0 && added[i].name[length] == '\0')
            return added[i].file;
    return NULL;
}
