#include "config/promise.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { WORD_BYTES = 8, PART_BYTES = 160 };

const struct ch3rma_word ch3rma_promise_keys[] = {
    {"acc_single_intrinsic", CH3RMA_PROMISE_SINGLE},
    {"accumulate_max_bytes", CH3RMA_PROMISE_ONE_WORD},
    {"which_accumulate_ops", CH3RMA_PROMISE_PLAIN_OPS},
    {NULL, 0}};

/* 1 for those that it takes a NIC at most two atomics to do, without contention. */
static const struct ch3rma_word operations[] = {
    {"none", 1}, {"sum", 1},  {"no_op", 1}, {"cswap", 1},  {"replace", 1}, {"any_op", 0},
    {"max", 0},  {"min", 0},  {"prod", 0},  {"land", 0},   {"band", 0},    {"lor", 0},
    {"bor", 0},  {"lxor", 0}, {"bxor", 0},  {"maxloc", 0}, {"minloc", 0},  {NULL, 0}};

/* Copies the text up to the first of `ends`, without outer spaces, and moves `*rest` behind that
 * character. Returns the character: 0 at the end of the text. An overlong part comes out empty. */
static char take_part(const char **rest, const char *ends, char part[PART_BYTES])
{
    const char *start = *rest + strspn(*rest, " \t");
    size_t length = strcspn(start, ends);
    const char end = start[length];
    *rest = start + length + (end != '\0');
    while (length > 0 && strchr(" \t", start[length - 1]) != NULL)
        length--;
    (void)snprintf(part, PART_BYTES, "%.*s", length < PART_BYTES ? (int)length : 0, start);
    return end;
}

static bool read_operations(const char *list, uint64_t *plain)
{
    struct ch3rma_suggestion unused = {""};
    char name[PART_BYTES];
    *plain = true;
    for (bool more = true; more;) {
        uint64_t is_plain = false;
        more = take_part(&list, ",", name) != '\0';
        if (!ch3rma_read_word(name, operations, &is_plain, &unused))
            return false;
        *plain &= is_plain;
    }
    return true;
}

static bool read_max_bytes(const char *text, uint64_t *one_word)
{
    static const struct ch3rma_word no_limit[] = {{"unlimited", 0}, {"-1", 0}, {NULL, 0}};
    struct ch3rma_suggestion unused = {""};
    uint64_t bytes = 0;
    if (ch3rma_read_word(text, no_limit, one_word, &unused))
        return true;
    if (!ch3rma_read_quantity(text, ch3rma_size_units, 0, INT64_MAX, &bytes, &unused))
        return false;
    *one_word = bytes <= WORD_BYTES;
    return true;
}

bool ch3rma_promise_read(struct ch3rma_promise *promise, enum ch3rma_promise_key key,
                         const char *value)
{
    struct ch3rma_suggestion unused = {""};
    char text[PART_BYTES];
    uint64_t holds = false;
    bool valid = false;
    (void)take_part(&value, "", text);
    if (key == CH3RMA_PROMISE_SINGLE)
        valid = ch3rma_read_word(text, ch3rma_switch_words, &holds, &unused);
    else if (key == CH3RMA_PROMISE_ONE_WORD)
        valid = read_max_bytes(text, &holds);
    else
        valid = read_operations(text, &holds);
    if (valid)
        promise->says[key] = holds ? CH3RMA_PROMISED : CH3RMA_DENIED;
    return valid;
}

/* Takes one [NUMBER:]KEY=VALUE off the list. */
static bool read_entry(struct ch3rma_promise *promise, const char **list, uint64_t number,
                       struct ch3rma_suggestion *nearest)
{
    struct ch3rma_suggestion near_key = {""};
    struct ch3rma_promise of_another = {0};
    char name[PART_BYTES];
    char value[PART_BYTES];
    int only = 0;
    uint64_t key = 0;
    char end = take_part(list, ":=;", name);
    if (end == ':') {
        if (!ch3rma_read_integer(name, 1, INT_MAX, &only, &near_key))
            return false;
        end = take_part(list, "=;", name);
    }
    if (end != '=')
        return name[0] == '\0' && only == 0;
    (void)take_part(list, ";", value);
    if (ch3rma_read_word(name, ch3rma_promise_keys, &key, &near_key))
        return ch3rma_promise_read(only == 0 || (uint64_t)only == number ? promise : &of_another,
                                   (enum ch3rma_promise_key)key, value);
    (void)snprintf(nearest->text, sizeof nearest->text, "%.24s=%.48s", near_key.text, value);
    return false;
}

bool ch3rma_promise_add_defaults(struct ch3rma_promise *promise, const char *list, uint64_t number,
                                 struct ch3rma_suggestion *nearest)
{
    struct ch3rma_promise defaults = {0};
    while (*list != '\0')
        if (!read_entry(&defaults, &list, number, nearest))
            return false;
    for (int key = 0; key < CH3RMA_PROMISE_KEYS; key++)
        if (promise->says[key] == CH3RMA_UNSAID)
            promise->says[key] = defaults.says[key];
    return true;
}
