#include "settings.h"

#include "counts.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct settings settings;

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

/* The index of its value among `words`, which end with NULL; 0 if it is not set. */
static int choice_of(const char *name, const char *const *words)
{
    const char *text = text_of(name);
    for (int i = 0; words[i] != NULL; i++)
        if (text == NULL || strcmp(text, words[i]) == 0)
            return i;
    give_up("%s: '%s' is not one of its values; docs/faults.md lists them", name, text);
}

static struct port parse_port(char *text)
{
    enum { NETWORK, SUBNET, LANES, PATH_MTU, DOWN, LATENCY, DIES_AFTER, CLASS, PKEY };
    static char *const keys[] = {"network",    "subnet",     "lanes", "path_mtu", "down",
                                 "latency_us", "dies_after", "class", "pkey",     NULL};
    struct port port = {.lanes = 4, .path_mtu = UINT32_MAX, .lossless_class = -1};
    int pkeys = 0;
    while (*text != '\0') {
        char *word = NULL;
        const int key = getsubopt(&text, keys, &word);
        if (key < 0 || word == NULL || (key == PKEY && pkeys == MOST_PARTITIONS))
            give_up("STRICT_NIC_PORTS has a wrong key; docs/faults.md lists them");
        const uint32_t value = (uint32_t)parse_number("STRICT_NIC_PORTS", word);
        uint32_t *const fields[] = {&port.network, &port.subnet,  &port.lanes,     &port.path_mtu,
                                    &port.is_down, &port.latency, &port.dies_after};
        if (key == PKEY)
            port.pkeys[pkeys++] = (uint16_t)value;
        else if (key == CLASS)
            port.lossless_class = (int)value;
        else
            *fields[key] = value;
    }
    if (pkeys == 0)
        memcpy(port.pkeys, settings.profile.pkeys, sizeof port.pkeys);
    return port;
}

static void load_ports(const char *list)
{
    char text[256];
    char *rest = text;
    (void)snprintf(text, sizeof text, "%s", list != NULL ? list : "");
    for (settings.port_count = 0; rest != NULL; settings.port_count++) {
        if (settings.port_count == MOST_DEVICES)
            give_up("STRICT_NIC_PORTS: there is room for %d", MOST_DEVICES);
        settings.ports[settings.port_count] = parse_port(strsep(&rest, "/"));
    }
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
    static const char *const devices[] = {"working",   "absent",    "no-rc",
                                          "port-down", "soft-roce", NULL};
    static const char *const defects[] = {"none", "corrupts-writes", "corrupts-reads",
                                          "loses-words", NULL};
    settings.device = (enum device_kind)choice_of("STRICT_NIC_DEVICE", devices);
    settings.defect = (enum defect)choice_of("STRICT_NIC_DEFECT", defects);
    settings.cut_at_request = number_of("STRICT_NIC_CUT_AT", 0);
    static const char *const atomics[] = {"none", "hca", "big-endian", NULL};
    if (text_of("STRICT_NIC_ATOMICS") != NULL)
        settings.profile.atomics = (enum atomics)choice_of("STRICT_NIC_ATOMICS", atomics);
    settings.profile.queue_pairs =
        number_of("STRICT_NIC_QUEUE_PAIRS", settings.profile.queue_pairs);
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
        .profile = profile_named(text_of("STRICT_NIC_PROFILE")),
        .seed = number_of("STRICT_NIC_SEED", 1),
        .rank = number_of("PMI_RANK", number_of("OMPI_COMM_WORLD_RANK", 0)),
        .longest_delay = 1000 * number_of("STRICT_NIC_DELAY_US", 200),
        .memlock_bytes = kernel_memlock_bytes(),
        .bad_remote_key_completes = number_of("STRICT_NIC_BAD_RKEY_COMPLETES", 0) != 0,
        .counts_file = text_of("STRICT_NIC_COUNTS"),
        .sysfs = text_of("STRICT_NIC_SYSFS"),
    };
    struct profile *profile = &settings.profile;
    profile->mischief_percent = number_of("STRICT_NIC_MISCHIEF", profile->mischief_percent);
    profile->loss_percent = number_of("STRICT_NIC_LOSS", profile->loss_percent);
    static const char *const orders[] = {"unstated", "promised", "relaxed", NULL};
    if (text_of("STRICT_NIC_ORDER") != NULL)
        profile->write_order = (enum write_order)choice_of("STRICT_NIC_ORDER", orders);
    const bool chosen = number_of("STRICT_NIC_RANK", settings.rank) == settings.rank;
    load_ports(chosen ? text_of("STRICT_NIC_PORTS") : NULL);
    if (chosen)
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
