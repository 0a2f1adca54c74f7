/* Reads values as people type them, in any locale and any letter case. The text has no space at
 * either end. After a failure the result is untouched, and `nearest` holds the closest valid
 * value or is untouched too. */
#ifndef CH3RMA_CONFIG_SETTINGS_VALUES_H
#define CH3RMA_CONFIG_SETTINGS_VALUES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ch3rma_suggestion {
    char text[80];
};

/* A list of these ends with a NULL text. Where several share a value, the usual one is first. */
struct ch3rma_word {
    const char *text;
    uint64_t value;
};

extern const struct ch3rma_word ch3rma_switch_words[], ch3rma_size_units[], ch3rma_time_units[];

/* Letters added, dropped, changed or swapped. Looks only at the start of a long text. */
size_t ch3rma_edit_distance(const char *first, const char *second);

bool ch3rma_same_word(const char *first, const char *second);

bool ch3rma_read_word(const char *text, const struct ch3rma_word *words, uint64_t *value,
                      struct ch3rma_suggestion *nearest);

/* Decimal, or hexadecimal after 0x. */
bool ch3rma_read_integer(const char *text, int least, int most, int *value,
                         struct ch3rma_suggestion *nearest);

/* A decimal number and a unit, whose value is its scale. The unit "" stands for none. */
bool ch3rma_read_quantity(const char *text, const struct ch3rma_word *units, uint64_t least,
                          uint64_t most, uint64_t *value, struct ch3rma_suggestion *nearest);

/* In the largest unit that is exact. */
void ch3rma_show_quantity(uint64_t value, const struct ch3rma_word *units, char *text, size_t room);

/* clang-format off */
#define CH3RMA_SWITCH_WORDS \
    {"yes", 1}, {"no", 0}, {"on", 1}, {"off", 0}, {"true", 1}, {"false", 0}, {"1", 1}, {"0", 0}, \
    {"y", 1}, {"n", 0}, {"enable", 1}, {"disable", 0}, {"enabled", 1}, {"disabled", 0}
/* clang-format on */

#endif
