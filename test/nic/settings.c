#include "settings.h"

#include "counts.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct settings settings;

static const struct profile profiles[] = {
    /* name, Ethernet, MTU, three depths, SGEs, read SGEs, inline, message, reads, mischief, loss */
    {"roomy", false, IBV_MTU_4096, 16384, 16384, 262143, MOST_SGES, MOST_SGES, 512, 1U << 30, 16,
     20, 5},
    {"calm", false, IBV_MTU_4096, 16384, 16384, 262143, MOST_SGES, MOST_SGES, 512, 1U << 30, 16, 0,
     0},
    {"tight", true, IBV_MTU_1024, 64, 64, 16383, 4, 2, 32, 1U << 20, 4, 30, 10},
    {"tiny", true, IBV_MTU_512, 8, 8, 2047, 1, 1, 0, 1U << 15, 1, 40, 25},
};

static struct {
    char verb[32];
    uint64_t call;
    _Atomic uint64_t calls;
} fault;

static uint64_t parse_number(const char *name, const char *text)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 0);
    if (errno != 0 || end == text || *end != '\0')
        give_up("%s: '%s' is not a number", name, text);
    return value;
}

static const char *text_of(const char *name)
{
    const char *text = getenv(name);
    return text != NULL && *text != '\0' ? text : NULL;
}

static uint64_t number_of(const char *name, uint64_t otherwise)
{
    const char *text = text_of(name);
    return text != NULL ? parse_number(name, text) : otherwise;
}

static struct profile chosen_profile(void)
{
    const char *name = text_of("STRICT_NIC_PROFILE");
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (name == NULL || strcmp(name, profiles[i].name) == 0)
            return profiles[i];
    give_up("STRICT_NIC_PROFILE: '%s' is not calm, roomy, tight or tiny", name);
}

static enum device_kind chosen_device(void)
{
    static const char *const names[] = {"working", "absent", "no-rc", "port-down", "soft-roce"};
    const char *name = text_of("STRICT_NIC_DEVICE");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (name == NULL || strcmp(name, names[i]) == 0)
            return (enum device_kind)i;
    give_up("STRICT_NIC_DEVICE: '%s' is not working, absent, no-rc, port-down or soft-roce", name);
}

static uint64_t kernel_memlock_bytes(void)
{
    struct rlimit limit;
    if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return UINT64_MAX;
    return limit.rlim_cur;
}

static void load_faults(void)
{
    settings.device = chosen_device();
    settings.cut_at_request = number_of("STRICT_NIC_CUT_AT", 0);
    settings.memlock_bytes = number_of("STRICT_NIC_MEMLOCK", settings.memlock_bytes);

    const char *text = text_of("STRICT_NIC_FAIL");
    if (text == NULL)
        return;
    size_t length = strcspn(text, ":");
    if (text[length] != ':' || length >= sizeof fault.verb)
        give_up("STRICT_NIC_FAIL: '%s' is not VERB:N", text);
    memcpy(fault.verb, text, length);
    fault.call = parse_number("STRICT_NIC_FAIL", text + length + 1);
}

void settings_load(void)
{
    memset(&fault, 0, sizeof fault);
    settings = (struct settings){
        .profile = chosen_profile(),
        .seed = number_of("STRICT_NIC_SEED", 1),
        .rank = number_of("PMI_RANK", 0),
        .longest_delay = 1000 * number_of("STRICT_NIC_DELAY_US", 200),
        .memlock_bytes = kernel_memlock_bytes(),
        .bad_remote_key_completes = number_of("STRICT_NIC_BAD_RKEY_COMPLETES", 0) != 0,
        .counts_file = text_of("STRICT_NIC_COUNTS"),
    };
    struct profile *profile = &settings.profile;
    profile->mischief_percent = number_of("STRICT_NIC_MISCHIEF", profile->mischief_percent);
    profile->loss_percent = number_of("STRICT_NIC_LOSS", profile->loss_percent);
    if (number_of("STRICT_NIC_RANK", settings.rank) == settings.rank)
        load_faults();
}

bool call_fails(const char *verb)
{
    if (fault.call == 0 || strcmp(verb, fault.verb) != 0)
        return false;
    if (atomic_fetch_add(&fault.calls, 1) + 1 != fault.call)
        return false;
    say("injected: %s fails on call %lu", verb, fault.call);
    return true;
}

bool a_call_has_failed(void)
{
    return fault.call != 0 && atomic_load(&fault.calls) >= fault.call;
}

/* SplitMix64. */
static uint64_t roll(struct dice *dice)
{
    uint64_t value = dice->state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

struct dice dice_for(uint64_t stream)
{
    struct dice dice = {settings.seed};
    dice.state = roll(&dice) ^ settings.rank;
    dice.state = roll(&dice) ^ stream;
    return dice;
}

uint64_t roll_below(struct dice *dice, uint64_t bound)
{
    return bound == 0 ? 0 : roll(dice) % bound;
}

bool roll_percent(struct dice *dice, uint32_t percent)
{
    return roll_below(dice, 100) < percent;
}
