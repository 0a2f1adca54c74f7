#include "mpi/hints.h"

#include "config/settings_values.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DECIMAL = 10, NUMBER_BYTES = 32 };

static const char alignment_key[] = "mpi_minimum_memory_alignment";
static const char granularity_key[] = "mpi_accumulate_granularity";

/* A hint that is absent or makes no sense is ignored, as MPI allows. */
static uint64_t read_number(struct ch3rma_host_info *info, const char *key, uint64_t otherwise)
{
    char text[MPI_MAX_INFO_VAL + 1];
    if (info == NULL || !ch3rma_host_info_get(info, key, text))
        return otherwise;
    char *end = NULL;
    errno = 0;
    long long number = strtoll(text, &end, DECIMAL);
    return errno || end == text || end[strspn(end, " ")] || number < 0 ? otherwise
                                                                       : (uint64_t)number;
}

static int write_number(struct ch3rma_host_info *info, const char *key, uint64_t number)
{
    char text[NUMBER_BYTES];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    return ch3rma_host_info_set(info, key, text);
}

uint64_t ch3rma_hint_alignment(struct ch3rma_host_info *info)
{
    uint64_t alignment = read_number(info, alignment_key, 0);
    return alignment & (alignment - 1) ? 0 : alignment;
}

bool ch3rma_hint_declines(struct ch3rma_host_info *info)
{
    char text[MPI_MAX_INFO_VAL + 1];
    struct ch3rma_suggestion unused;
    uint64_t enabled = true;
    return info != NULL && ch3rma_host_info_get(info, "ch3rma_enable", text) &&
           ch3rma_read_word(text, ch3rma_switch_words, &enabled, &unused) && !enabled;
}

void ch3rma_hint_granularity(struct ch3rma_host_info *info, struct ch3rma_hints *hints)
{
    hints->accumulate_granularity =
        read_number(info, granularity_key, hints->accumulate_granularity);
}

struct ch3rma_promise ch3rma_hint_promise(struct ch3rma_host_info *info)
{
    char text[MPI_MAX_INFO_VAL + 1];
    struct ch3rma_promise promise = {0};
    for (int key = 0; key < CH3RMA_PROMISE_KEYS && info != NULL; key++)
        if (ch3rma_host_info_get(info, ch3rma_promise_keys[key].text, text))
            (void)ch3rma_promise_read(&promise, key, text);
    return promise;
}

int ch3rma_hints_write(struct ch3rma_host_info *info, const struct ch3rma_hints *hints,
                       const struct ch3rma_window *window)
{
    int error = write_number(info, granularity_key, hints->accumulate_granularity);
    if (!error && hints->alignment)
        error = write_number(info, alignment_key, hints->alignment);
    if (!error && ch3rma_window_has_nic_atomics(window))
        error = ch3rma_host_info_set(info, ch3rma_promise_keys[CH3RMA_PROMISE_SINGLE].text, "true");
    return error ? error
                 : ch3rma_host_info_set(info, "ch3rma_transport", ch3rma_window_transport(window));
}
