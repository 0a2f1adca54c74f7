/* The one description of every setting, for the parser, ch3rma-info and the manual. */
#ifndef CH3RMA_CONFIG_SETTINGS_TABLE_H
#define CH3RMA_CONFIG_SETTINGS_TABLE_H

#include "config/settings.h"
#include "config/settings_values.h"
#include "util/clock.h"

#define CH3RMA_DEFAULT_SETTINGS                                                                    \
    {                                                                                              \
        .enable = true, .share_pages = CH3RMA_SHARE_PAGES_AUTO, .cma = true, .userfaultfd = true,  \
        .gid_index = -1, .traffic_class = -1, .timeout = 30 * CH3RMA_SECOND,                       \
        .lock_all_wait = 10 * CH3RMA_SECOND                                                        \
    }

struct ch3rma_setting {
    const char *name;
    const char *takes; /* completes "It takes ..." */
    const char *purpose;
    const struct ch3rma_setting_type *type;
    size_t field;                    /* its offset in struct ch3rma_settings */
    const struct ch3rma_word *words; /* values that have a name, or NULL */
    const struct ch3rma_word *units; /* of a quantity */
    uint64_t least, most;            /* of a number */
};

enum { CH3RMA_SETTING_COUNT = 22 };

/* The first CH3RMA_SHARED_SETTINGS are those that all ranks must share. */
extern const struct ch3rma_setting ch3rma_setting_table[CH3RMA_SETTING_COUNT];

_Static_assert((int)CH3RMA_SETTING_COUNT <= (int)CH3RMA_MOST_SETTINGS, "each setting has a source");

/* Of a name that is in the table. */
size_t ch3rma_setting_index(const char *name);

/* Fills in those of the fabric's settings that have no source yet (settings_host.c). */
void ch3rma_settings_follow_host(char *const *environment, struct ch3rma_settings *settings);

/* As the readers of settings_values.h. */
bool ch3rma_setting_read(const struct ch3rma_setting *setting, const char *text,
                         struct ch3rma_settings *settings, struct ch3rma_suggestion *nearest);

/* Text that reads back as the same value. */
void ch3rma_setting_show(const struct ch3rma_setting *setting,
                         const struct ch3rma_settings *settings, char text[CH3RMA_PATH_BYTES]);

#endif
