/* The input is an environment, with a NUL after each entry; a first byte from 1 to the number of
 * settings stands for that setting's "NAME=". Whatever it holds, each complaint is one printable
 * line, and every value is shown as text that reads back the same.
 *
 * sources: src/config src/util */
#include "config/settings_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ENTRIES = 4, NAME_BYTES = 32 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_complaint(void *context, enum ch3rma_complaint kind, const char *message)
{
    (void)context, (void)kind;
    if (strlen(message) >= CH3RMA_MESSAGE_BYTES - 1)
        abort(); /* cut short */
    for (; *message; message++)
        if (*message < ' ' || *message > '~')
            abort();
}

static void check_round_trip(const struct ch3rma_settings *settings)
{
    static struct ch3rma_settings again;
    static char shown[2][CH3RMA_PATH_BYTES];
    struct ch3rma_suggestion nearest;
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++) {
        ch3rma_setting_show(&ch3rma_setting_table[i], settings, shown[0]);
        if (!ch3rma_setting_read(&ch3rma_setting_table[i], shown[0], &again, &nearest))
            abort();
        ch3rma_setting_show(&ch3rma_setting_table[i], &again, shown[1]);
        if (strcmp(shown[0], shown[1]) != 0)
            abort();
    }
    if (again.pin_limit != settings->pin_limit || again.timeout != settings->timeout ||
        again.stall_after != settings->stall_after)
        abort();
}

/* In memory of its exact size, so that the sanitizer sees a read past the end. */
static char *make_entry(const char *text, size_t length)
{
    char name[NAME_BYTES] = "";
    if (length > 0 && (size_t)(text[0] - 1) < CH3RMA_SETTING_COUNT) {
        (void)snprintf(name, sizeof name, "%s=", ch3rma_setting_table[text[0] - 1].name);
        text++;
        length--;
    }
    const size_t start = strlen(name);
    char *entry = calloc(1, start + length + 1);
    if (!entry)
        abort();
    memcpy(entry, name, start + 1);
    memcpy(entry + start, text, length);
    return entry;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *environment[MOST_ENTRIES + 1] = {0};
    for (size_t count = 0, at = 0; at < size && count < MOST_ENTRIES; count++) {
        const size_t length = strnlen((const char *)data + at, size - at);
        environment[count] = make_entry((const char *)data + at, length);
        at += length + 1;
    }
    static struct ch3rma_settings settings;
    ch3rma_settings_parse(environment, &settings, check_complaint, NULL);
    check_round_trip(&settings);
    for (size_t i = 0; i < MOST_ENTRIES; i++)
        free(environment[i]);
    return 0;
}
