#include "dreg/mappings.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The argument of Linux 6.11's PROCMAP_QUERY, which older headers lack. */
struct map_query {
    uint64_t size, flags, address;
    uint64_t start, end, permissions, page_bytes, offset, inode;
    uint32_t major, minor, name_bytes, build_id_bytes;
    uint64_t name, build_id;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
enum { MAP_QUERY_SHARED = 8 };

/* MAP_HUGETLB memory lives in a file of this name, which no directory lists. */
static const char anonymous_huge_pages[] = "/anon_hugepage (deleted)";

static bool is_anonymous(bool shared, uint64_t inode, const char *name)
{
    return !shared && (inode == 0 || strcmp(name, anonymous_huge_pages) == 0);
}

static bool ask_kernel(FILE *maps, uintptr_t address, struct ch3rma_mapping *mapping)
{
    char name[PATH_MAX] = "";
    struct map_query query = {.size = sizeof query,
                              .address = address,
                              .name = (uintptr_t)name,
                              .name_bytes = sizeof name};
    if (ioctl(fileno(maps), MAP_QUERY, &query) != 0)
        return false;
    mapping->span = (struct ch3rma_span){query.start, query.end};
    mapping->anonymous = is_anonymous(query.permissions & MAP_QUERY_SHARED, query.inode, name);
    return true;
}

static char *skip_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* A line is "start-end permissions offset device inode name". */
static bool parse_line(char *line, struct ch3rma_mapping *mapping)
{
    char *rest = NULL;
    line[strcspn(line, "\n")] = '\0';
    mapping->span.start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return false;
    mapping->span.end = strtoull(rest + 1, NULL, 16);

    char *permissions = skip_field(line);
    char *inode = skip_field(skip_field(skip_field(permissions)));
    if (*inode == '\0')
        return false;
    mapping->anonymous =
        is_anonymous(permissions[3] != 'p', strtoull(inode, NULL, 10), skip_field(inode));
    return true;
}

/* Reads on from the last call, so the addresses must rise. */
static bool read_listing(FILE *maps, uintptr_t address, struct ch3rma_mapping *mapping)
{
    char *line = NULL;
    size_t room = 0;
    bool reached = false;
    while (!reached && getline(&line, &room, maps) > 0 && parse_line(line, mapping))
        reached = mapping->span.end > address;
    free(line);
    return reached && mapping->span.start <= address;
}

/* /proc has a link for each mapping of a file, named after its exact bounds. */
static bool still_maps_a_file(struct ch3rma_span span)
{
    char path[64];
    char name[sizeof anonymous_huge_pages + 1] = "";
    (void)snprintf(path, sizeof path, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, span.start,
                   span.end);
    return readlink(path, name, sizeof name - 1) > 0 && strcmp(name, anonymous_huge_pages) != 0;
}

static bool recall_file(const struct ch3rma_recent_files *recent, uintptr_t address,
                        struct ch3rma_mapping *mapping)
{
    for (size_t i = 0; i < CH3RMA_RECENT_FILES; i++) {
        const struct ch3rma_span span = recent->each[i];
        if (span.start <= address && address < span.end && still_maps_a_file(span)) {
            *mapping = (struct ch3rma_mapping){.span = span, .anonymous = false};
            return true;
        }
    }
    return false;
}

static bool find_mapping(struct ch3rma_recent_files *recent, FILE *maps, uintptr_t address,
                         struct ch3rma_mapping *mapping)
{
    if (ask_kernel(maps, address, mapping))
        return true;
    if (errno == ENOENT)
        return false;
    if (recall_file(recent, address, mapping))
        return true;
    if (!read_listing(maps, address, mapping))
        return false;
    if (!mapping->anonymous)
        recent->each[recent->count++ % CH3RMA_RECENT_FILES] = mapping->span;
    return true;
}

bool ch3rma_mappings_under(struct ch3rma_recent_files *recent, struct ch3rma_span span,
                           struct ch3rma_mappings *mappings)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    uintptr_t address = span.start;
    mappings->count = 0;
    while (address < span.end && mappings->count < CH3RMA_MOST_MAPPINGS &&
           find_mapping(recent, maps, address, &mappings->each[mappings->count]))
        address = mappings->each[mappings->count++].span.end;
    (void)fclose(maps); /* only read */
    return address >= span.end;
}
