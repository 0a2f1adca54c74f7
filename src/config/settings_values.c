#include "config/settings_values.h"

#include "util/bytes.h"
#include "util/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)
#define MINUTE (60 * CH3RMA_SECOND)
#define HOUR (60 * MINUTE)
#define DIGITS "0123456789"

enum { COMPARED_LETTERS = 40, FRACTION_DIGITS = 18 };

__extension__ typedef unsigned __int128 wide;

/* clang-format off */
const struct ch3rma_word ch3rma_switch_words[] = {CH3RMA_SWITCH_WORDS, {NULL, 0}};

const struct ch3rma_word ch3rma_size_units[] = {
    {"B", 1}, {"KiB", KIB}, {"MiB", MIB}, {"GiB", GIB}, {"TiB", TIB},
    {"", 1}, {"K", KIB}, {"M", MIB}, {"G", GIB}, {"T", TIB},
    {"bytes", 1}, {"KB", KIB}, {"MB", MIB}, {"GB", GIB}, {"TB", TIB},
    {"Ki", KIB}, {"Mi", MIB}, {"Gi", GIB}, {"Ti", TIB}, {NULL, 0}};

const struct ch3rma_word ch3rma_time_units[] = {
    {"s", CH3RMA_SECOND}, {"", CH3RMA_SECOND}, {"sec", CH3RMA_SECOND}, {"secs", CH3RMA_SECOND},
    {"second", CH3RMA_SECOND}, {"seconds", CH3RMA_SECOND},
    {"ms", CH3RMA_MILLISECOND}, {"us", CH3RMA_MICROSECOND}, {"ns", 1},
    {"min", MINUTE}, {"m", MINUTE}, {"minute", MINUTE}, {"minutes", MINUTE},
    {"h", HOUR}, {"hour", HOUR}, {"hours", HOUR}, {NULL, 0}};
/* clang-format on */

/* Not tolower, which follows the application's locale. */
static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

size_t ch3rma_edit_distance(const char *first, const char *second)
{
    const size_t rows = strnlen(first, COMPARED_LETTERS);
    const size_t columns = strnlen(second, COMPARED_LETTERS);
    size_t cost[COMPARED_LETTERS + 1][COMPARED_LETTERS + 1];
    for (size_t row = 0; row <= rows; row++)
        for (size_t column = 0; column <= columns; column++) {
            size_t best = row + column;
            if (row > 0 && column > 0) {
                const int a = lower(first[row - 1]);
                const int b = lower(second[column - 1]);
                best = ch3rma_min(cost[row - 1][column - 1] + (a != b),
                                  ch3rma_min(cost[row - 1][column], cost[row][column - 1]) + 1);
                if (row > 1 && column > 1 && a == lower(second[column - 2]) &&
                    b == lower(first[row - 2]))
                    best = ch3rma_min(best, cost[row - 2][column - 2] + 1);
            }
            cost[row][column] = best;
        }
    return cost[rows][columns];
}

bool ch3rma_same_word(const char *first, const char *second)
{
    while (*first && lower(*first) == lower(*second)) {
        first++;
        second++;
    }
    return !*first && !*second;
}

static const struct ch3rma_word *nearest_word(const char *text, const struct ch3rma_word *words)
{
    for (const struct ch3rma_word *word = words; word->text; word++)
        if (ch3rma_same_word(text, word->text))
            return word;
    const struct ch3rma_word *best = words;
    size_t least = SIZE_MAX;
    for (const struct ch3rma_word *word = words; word->text; word++) {
        const size_t distance = ch3rma_edit_distance(text, word->text);
        if (distance < least) {
            best = word;
            least = distance;
        }
    }
    return best;
}

bool ch3rma_read_word(const char *text, const struct ch3rma_word *words, uint64_t *value,
                      struct ch3rma_suggestion *nearest)
{
    const struct ch3rma_word *word = nearest_word(text, words);
    if (!ch3rma_same_word(text, word->text)) {
        (void)snprintf(nearest->text, sizeof nearest->text, "%s", word->text);
        return false;
    }
    *value = word->value;
    return true;
}

bool ch3rma_read_integer(const char *text, int least, int most, int *value,
                         struct ch3rma_suggestion *nearest)
{
    const bool hexadecimal = text[0] == '0' && lower(text[1]) == 'x';
    char *end = NULL;
    const long number = strtol(text, &end, hexadecimal ? 16 : 10); /* saturates */
    if (end == text)
        return false;
    if (!*end && number >= least && number <= most) {
        *value = (int)number;
        return true;
    }
    long valid = number < least ? least : number;
    valid = valid > most ? most : valid;
    (void)snprintf(nearest->text, sizeof nearest->text, hexadecimal ? "0x%lx" : "%ld", valid);
    return false;
}

/* Digits with an optional point, times the scale; saturates a little above 64 bits. */
static wide scaled(const char *number, size_t length, uint64_t scale)
{
    wide whole = 0;
    size_t at = 0;
    for (; at < length && number[at] != '.'; at++)
        if (whole <= UINT64_MAX)
            whole = 10 * whole + (unsigned)(number[at] - '0');
    wide numerator = 0;
    wide denominator = 1;
    for (const size_t point = at++; at < length && at - point <= FRACTION_DIGITS; at++) {
        numerator = 10 * numerator + (unsigned)(number[at] - '0');
        denominator *= 10;
    }
    return whole * scale + numerator * scale / denominator;
}

bool ch3rma_read_quantity(const char *text, const struct ch3rma_word *units, uint64_t least,
                          uint64_t most, uint64_t *value, struct ch3rma_suggestion *nearest)
{
    text += text[0] == '+';
    size_t length = strspn(text, DIGITS);
    const size_t decimals = text[length] == '.' ? strspn(text + length + 1, DIGITS) : 0;
    length += decimals + (decimals > 0);
    const char *unit_text = text + length + strspn(text + length, " \t");
    /* More digits mean grouping or a decimal comma, and any guess could be far out. */
    if (length == 0 || strpbrk(unit_text, DIGITS))
        return false;

    const struct ch3rma_word *unit = nearest_word(unit_text, units);
    if (decimals > 0 && unit->value == 1)
        return false;
    const wide amount = scaled(text, length, unit->value);
    if (amount < least || amount > most) {
        ch3rma_show_quantity(amount < least ? least : most, units, nearest->text,
                             sizeof nearest->text);
        return false;
    }
    if (!ch3rma_same_word(unit_text, unit->text)) {
        ch3rma_show_quantity((uint64_t)amount, units, nearest->text, sizeof nearest->text);
        return false;
    }
    *value = (uint64_t)amount;
    return true;
}

void ch3rma_show_quantity(uint64_t value, const struct ch3rma_word *units, char *text, size_t room)
{
    const struct ch3rma_word *best = units;
    for (const struct ch3rma_word *unit = units; unit->text && value > 0; unit++)
        if (value % unit->value == 0 && (unit->value > best->value || value % best->value != 0))
            best = unit;
    (void)snprintf(text, room, "%" PRIu64 "%s", value / best->value, best->text);
}
