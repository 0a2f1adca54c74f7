/* The input is an AM for the agent, after two bytes that give the room for its reply. Whatever
 * it holds, the agent stays inside the AM, the reply and the exposed memory, which lies at a
 * fixed address between poisoned gaps so that the fuzzer can learn it.
 *
 * sources: src/agent src/shm src/layout src/util src/winlist src/dreg src/gen2
 * sources: src/share src/config src/report
 * runs: 100000 */
#include "agent/apply.h"
#include "config/settings.h"
#include "winlist/regions.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { BASE = 0x1000000, BYTES = 4096, PART = 512, RANKS = 3, WINDOWS = 2, UNTOUCHED = 0x5a };

/* The first is a whole window. The others are attached to a dynamic one, two of them adjacent. */
static const uint64_t PART_OFFSETS[] = {256, 1024, 1536, 3072};
enum { PARTS = sizeof PART_OFFSETS / sizeof *PART_OFFSETS };

static struct ch3rma_exposure exposures[WINDOWS];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void expose(struct ch3rma_exposure *exposure, bool dynamic)
{
    const size_t bytes = ch3rma_control_bytes(RANKS, 1);
    void *control = NULL;
    require(posix_memalign(&control, CH3RMA_CACHE_LINE, bytes) == 0);
    *exposure = (struct ch3rma_exposure){.ranks = RANKS,
                                         .dynamic = dynamic,
                                         .start = BASE + PART_OFFSETS[0],
                                         .size = PART,
                                         .control = memset(control, 0, bytes),
                                         .flag_count = ch3rma_flag_count(RANKS, 1),
                                         .next_pair = ch3rma_pscw_pair(RANKS, 1)};
    exposure->own_lock = &exposure->control->lock;
    require(ch3rma_winlist_add(exposure) == CH3RMA_OK);
    for (int k = 1; dynamic && k < PARTS; k++)
        require(ch3rma_regions_attach(exposure, BASE + PART_OFFSETS[k], PART) == CH3RMA_OK);
}

static void set_up(void)
{
    char *memory = ch3rma_pointer(BASE);
    require(mmap(memory, BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == memory);
    ASAN_POISON_MEMORY_REGION(memory, BYTES);
    for (int k = 0; k < PARTS; k++)
        ASAN_UNPOISON_MEMORY_REGION(memory + PART_OFFSETS[k], PART);
    ch3rma_settings.checks = CH3RMA_CHECKS_STRICT;
    expose(&exposures[0], false);
    expose(&exposures[1], true);
}

/* An AM for one window must leave the other's memory alone. */
static void require_untouched(int first_part, int end_part)
{
    for (int k = first_part; k < end_part; k++)
        for (int byte = 0; byte < PART; byte++)
            require(ch3rma_pointer(BASE + PART_OFFSETS[k])[byte] == UNTOUCHED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint16_t reply_bytes = 0;
    uint32_t memo = 0;
    if (exposures[0].control == NULL)
        set_up();
    if (size <= sizeof reply_bytes)
        return 0;
    memcpy(&reply_bytes, data, sizeof reply_bytes);
    data += sizeof reply_bytes;
    size -= sizeof reply_bytes;
    const struct ch3rma_am am = {.commands = malloc(size),
                                 .command_bytes = (uint32_t)size,
                                 .reply = malloc(reply_bytes + 1U),
                                 .reply_bytes = reply_bytes,
                                 .memo = &memo};
    require(am.commands != NULL && am.reply != NULL);
    ASAN_POISON_MEMORY_REGION(am.reply + reply_bytes, 1);
    memcpy(am.commands, data, size);
    for (int k = 0; k < PARTS; k++)
        memset(ch3rma_pointer(BASE + PART_OFFSETS[k]), UNTOUCHED, PART);

    require(ch3rma_apply(&am, false) != CH3RMA_AM_PENDING);

    if (data[0] == exposures[0].number)
        require_untouched(1, PARTS);
    else
        require_untouched(0, 1);
    for (int k = 0; k < WINDOWS; k++) {
        require(exposures[k].control->acc_lock.holder == 0 && exposures[k].own_lock->claim == 0);
        exposures[k].own_lock->state = 0;
    }
    free(am.commands);
    free(am.reply);
    return 0;
}
