/* Finds the settings in the environment, and words the complaints about them. */
#include "config/settings.h"

#include "config/settings_table.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "CH3RMA_"
#define SPACES " \t\r\n\v\f"

enum { QUOTED_BYTES = 48 };

struct ch3rma_settings ch3rma_settings = CH3RMA_DEFAULT_SETTINGS;

/* The start of some untrusted text, fit for one line of a message. */
struct excerpt {
    char text[QUOTED_BYTES + sizeof "..."];
};

static struct excerpt excerpt(const char *text, size_t length)
{
    struct excerpt made = {{0}};
    for (size_t i = 0; i < length && i < QUOTED_BYTES; i++) {
        made.text[i] = text[i];
        if ((unsigned char)text[i] < ' ' || (unsigned char)text[i] > '~')
            made.text[i] = '?';
    }
    if (length > QUOTED_BYTES)
        memcpy(made.text + QUOTED_BYTES, "...", sizeof "...");
    return made;
}

static bool has_prefix(const char *entry)
{
    char start[sizeof PREFIX] = {0};
    memcpy(start, entry, strnlen(entry, sizeof start - 1));
    return ch3rma_same_word(start, PREFIX);
}

/* Someone who shortens a name, as in CH3RMA_STALL, means the one that starts so. */
static size_t name_distance(const char *typed, const char *name)
{
    const size_t length = strlen(typed);
    if (length >= sizeof PREFIX + 2 && strncmp(typed, name, length) == 0)
        return 1;
    return ch3rma_edit_distance(typed, name);
}

static const struct ch3rma_setting *nearest_setting(const char *name)
{
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++)
        if (strcmp(name, ch3rma_setting_table[i].name) == 0)
            return &ch3rma_setting_table[i];
    const struct ch3rma_setting *best = ch3rma_setting_table;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++) {
        const size_t distance = name_distance(name, ch3rma_setting_table[i].name);
        if (distance < least) {
            best = &ch3rma_setting_table[i];
            least = distance;
        }
    }
    return best;
}

size_t ch3rma_setting_index(const char *name)
{
    return (size_t)(nearest_setting(name) - ch3rma_setting_table);
}

const char *ch3rma_setting_source(const char *name)
{
    const char *source = ch3rma_settings.sources[ch3rma_setting_index(name)];
    return source != NULL ? source : name;
}

/* Drops outer spaces, and the quotes that environment files pass on. Returns the length left. */
static size_t trim(const char **text)
{
    const char *start = *text;
    size_t length = strlen(start);
    for (;;) {
        if (length > 0 && strchr(SPACES, start[length - 1])) {
            length--;
        } else if (length > 0 && strchr(SPACES, start[0])) {
            start++;
            length--;
        } else if (length > 1 && strchr("\"'", start[0]) && start[length - 1] == start[0]) {
            start++;
            length -= 2;
        } else {
            *text = start;
            return length;
        }
    }
}

static bool read_value(const struct ch3rma_setting *setting, const char *typed,
                       struct ch3rma_settings *settings, char message[CH3RMA_MESSAGE_BYTES])
{
    const size_t length = trim(&typed);
    struct ch3rma_suggestion nearest = {{0}};
    char value[CH3RMA_PATH_BYTES];
    if (length < sizeof value) {
        memcpy(value, typed, length);
        value[length] = '\0';
        if (length == 0)
            return true;
        if (ch3rma_setting_read(setting, value, settings, &nearest)) {
            settings->sources[setting - ch3rma_setting_table] = setting->name;
            return true;
        }
    }
    const size_t suggested = strlen(nearest.text);
    (void)snprintf(message, CH3RMA_MESSAGE_BYTES, "%s=\"%s\" is not valid: it takes %s%s%s",
                   setting->name, excerpt(typed, length).text, setting->takes,
                   suggested ? "; the nearest valid value is " : "",
                   excerpt(nearest.text, suggested).text);
    return false;
}

void ch3rma_settings_parse(char *const *environment, struct ch3rma_settings *settings,
                           ch3rma_complaint_handler *complain, void *context)
{
    *settings = (struct ch3rma_settings)CH3RMA_DEFAULT_SETTINGS;
    for (char *const *next = environment; next && *next; next++) {
        const char *entry = *next;
        const char *equals = has_prefix(entry) ? strchr(entry, '=') : NULL;
        if (!equals)
            continue;
        const struct excerpt name = excerpt(entry, (size_t)(equals - entry));
        const struct ch3rma_setting *setting = nearest_setting(name.text);
        char message[CH3RMA_MESSAGE_BYTES];
        if (strcmp(name.text, setting->name) != 0) {
            (void)snprintf(message, sizeof message,
                           "%s is not a setting and has no effect; the nearest is %s", name.text,
                           setting->name);
            complain(context, CH3RMA_UNKNOWN_NAME, message);
        } else if (!read_value(setting, equals + 1, settings, message)) {
            complain(context, CH3RMA_BAD_VALUE, message);
        }
    }
    ch3rma_settings_follow_host(environment, settings);
}

static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER; /* covers the two below */
static bool loaded;
static char first_error[CH3RMA_MESSAGE_BYTES];

/* The status carries one error; the others are printed, so that one run shows them all. */
static void keep_or_say(void *speak, enum ch3rma_complaint kind, const char *message)
{
    if (kind == CH3RMA_BAD_VALUE && !first_error[0])
        (void)snprintf(first_error, sizeof first_error, "%s", message);
    else if (*(const bool *)speak)
        ch3rma_say("%s", message);
}

ch3rma_status ch3rma_settings_load(bool speak)
{
    (void)pthread_mutex_lock(&load_lock);
    if (!loaded)
        ch3rma_settings_parse(environ, &ch3rma_settings, keep_or_say, &speak);
    loaded = true;
    (void)pthread_mutex_unlock(&load_lock);
    return first_error[0] ? CH3RMA_FAIL(CH3RMA_ERR_ARG, "%s", first_error) : CH3RMA_OK;
}

uint8_t ch3rma_shared_setting_value(int index)
{
    const uint8_t values[CH3RMA_SHARED_SETTINGS] = {
        ch3rma_settings.enable, ch3rma_settings.require, (uint8_t)ch3rma_settings.transport,
        (uint8_t)ch3rma_settings.report, (uint8_t)ch3rma_settings.checks};
    return values[index];
}

const char *ch3rma_shared_setting_name(int index)
{
    return ch3rma_setting_table[index].name;
}
