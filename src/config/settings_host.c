/* What a site has already told MVAPICH2 about its fabric, for the settings that are not set. */
#include "config/settings_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NULL if it is unset or empty. */
static const char *value_of(char *const *environment, const char *name)
{
    const size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] != '\0' ? *environment + length + 1 : NULL;
    return NULL;
}

/* A value that makes no sense to us, such as the host's -1 for "any", is left to the host. */
static void follow(struct ch3rma_settings *settings, const char *name, const char *text,
                   const char *source)
{
    const size_t index = ch3rma_setting_index(name);
    struct ch3rma_suggestion unused;
    if (settings->sources[index] == NULL &&
        ch3rma_setting_read(&ch3rma_setting_table[index], text, settings, &unused))
        settings->sources[index] = source;
}

/* The host reads the digits that follow `prefix`, in that base, and ignores what is after them. */
static void follow_number(char *const *environment, struct ch3rma_settings *settings,
                          const char *name, const char *source, const char *prefix, int base)
{
    const char *value = value_of(environment, source);
    char text[32];
    if (value == NULL || strncmp(value, prefix, strlen(prefix)) != 0)
        return;
    char *end = NULL;
    const long number = strtol(value + strlen(prefix), &end, base);
    (void)snprintf(text, sizeof text, "%ld", number);
    if (end != value + strlen(prefix))
        follow(settings, name, text, source);
}

/* The host has colons between adapters, and one port for all. */
static void follow_device(char *const *environment, struct ch3rma_settings *settings)
{
    const char *adapters = value_of(environment, "MV2_IBA_HCA");
    const char *port_text = value_of(environment, "MV2_DEFAULT_PORT");
    const long port = port_text != NULL ? strtol(port_text, NULL, 10) : 0;
    const char *source = port > 0 ? "MV2_IBA_HCA with MV2_DEFAULT_PORT" : "MV2_IBA_HCA";
    if (adapters == NULL && port <= 0)
        return;
    if (adapters == NULL) {
        adapters = "auto";
        source = "MV2_DEFAULT_PORT";
    }
    char text[CH3RMA_PATH_BYTES] = "";
    char suffix[32] = "";
    size_t used = 0;
    if (port > 0)
        (void)snprintf(suffix, sizeof suffix, ":%ld", port);
    while (*(adapters += strspn(adapters, ":")) != '\0' && used < sizeof text) {
        const size_t length = strcspn(adapters, ":");
        used += (size_t)snprintf(text + used, sizeof text - used, "%s%.*s%s", used > 0 ? "," : "",
                                 (int)length, adapters, suffix);
        adapters += length;
    }
    follow(settings, "CH3RMA_DEVICE", text, source);
}

static long count_in(char *const *environment, const char *name)
{
    const char *value = value_of(environment, name);
    const long count = value != NULL ? strtol(value, NULL, 10) : 0;
    return count < CH3RMA_MOST_RAILS ? count : CH3RMA_MOST_RAILS;
}

static long count_names(const char *list)
{
    long count = 0;
    for (; list != NULL && *(list += strspn(list, ":")) != '\0'; list += strcspn(list, ":"))
        count++;
    return count;
}

/* The host stripes across the adapters that it is given by name or by number, and across that many
 * ports of each, unless its policy binds each rank to one. */
static void follow_rails(char *const *environment, struct ch3rma_settings *settings)
{
    const char *policy = value_of(environment, "MV2_RAIL_SHARING_POLICY");
    const long named = count_names(value_of(environment, "MV2_IBA_HCA"));
    const long ports = count_in(environment, "MV2_NUM_PORTS");
    long rails = named > 0 ? named : count_in(environment, "MV2_NUM_HCAS");
    const char *source = named > 0 ? "MV2_IBA_HCA" : "MV2_NUM_HCAS";
    if (rails <= 0 && policy != NULL) {
        rails = CH3RMA_MOST_RAILS;
        source = "MV2_RAIL_SHARING_POLICY";
    }
    if (ports > 1) {
        source = rails > 1 ? source : "MV2_NUM_PORTS";
        rails = rails > 1 ? rails * ports : ports;
    }
    if (rails <= 0 || (policy != NULL && strcmp(policy, "FIXED_MAPPING") == 0))
        return;
    const char text[] = {(char)('0' + (rails < CH3RMA_MOST_RAILS ? rails : CH3RMA_MOST_RAILS)), 0};
    follow(settings, "CH3RMA_RAILS", text, source);
}

void ch3rma_settings_follow_host(char *const *environment, struct ch3rma_settings *settings)
{
    follow_device(environment, settings);
    follow_rails(environment, settings);
    follow_number(environment, settings, "CH3RMA_GID_INDEX", "MV2_DEFAULT_GID_INDEX", "", 10);
    follow_number(environment, settings, "CH3RMA_PARTITION_KEY", "MV2_DEFAULT_PKEY", "", 0);
    follow_number(environment, settings, "CH3RMA_SERVICE_LEVEL", "MV2_DEFAULT_SERVICE_LEVEL", "",
                  10);
    follow_number(environment, settings, "CH3RMA_MTU", "MV2_DEFAULT_MTU", "IBV_MTU_", 10);
}
