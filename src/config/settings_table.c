#include "config/settings_table.h"

#include "config/promise.h"

#include <stdio.h>
#include <string.h>

#define FIELD(name) offsetof(struct ch3rma_settings, name)
#define UNLIMITED_BYTES (UINT64_C(1) << 62)
#define DAY (86400 * CH3RMA_SECOND)
#define JSON_SUFFIX ".json"

enum { LAST_PORT = 255, NEAR_MISS_EDITS = 2 };

struct reading {
    const struct ch3rma_setting *setting;
    const char *text;
    struct ch3rma_settings *settings;
    void *field;
    struct ch3rma_suggestion *nearest;
};

struct showing {
    const struct ch3rma_setting *setting;
    const struct ch3rma_settings *settings;
    const void *field;
    char *text; /* CH3RMA_PATH_BYTES */
};

struct ch3rma_setting_type {
    bool (*read)(struct reading reading);
    void (*show)(struct showing showing);
};

static bool read_named(struct reading reading, uint64_t *value)
{
    return reading.setting->words &&
           ch3rma_read_word(reading.text, reading.setting->words, value, reading.nearest);
}

static bool show_named(struct showing showing, uint64_t value)
{
    for (const struct ch3rma_word *word = showing.setting->words; word && word->text; word++)
        if (word->value == value)
            return snprintf(showing.text, CH3RMA_PATH_BYTES, "%s", word->text) > 0;
    return false;
}

static bool read_switch(struct reading reading)
{
    uint64_t value = 0;
    if (!read_named(reading, &value))
        return false;
    *(bool *)reading.field = value != 0;
    return true;
}

static void show_switch(struct showing showing)
{
    (void)show_named(showing, *(const bool *)showing.field);
}

/* The field is an enumeration, which has the size of an int. */
static bool read_choice(struct reading reading)
{
    uint64_t value = 0;
    if (!read_named(reading, &value))
        return false;
    *(int *)reading.field = (int)value;
    return true;
}

static bool read_integer(struct reading reading)
{
    return read_choice(reading) ||
           ch3rma_read_integer(reading.text, (int)reading.setting->least,
                               (int)reading.setting->most, reading.field, reading.nearest);
}

static void show_integer(struct showing showing)
{
    const int value = *(const int *)showing.field;
    if (!show_named(showing, (uint64_t)value))
        (void)snprintf(showing.text, CH3RMA_PATH_BYTES,
                       showing.setting->most == UINT16_MAX ? "0x%x" : "%d", value);
}

static bool read_quantity(struct reading reading)
{
    if (read_named(reading, reading.field))
        return true;
    if (strpbrk(reading.text, "0123456789"))
        reading.nearest->text[0] = '\0'; /* no word is near a number */
    return ch3rma_read_quantity(reading.text, reading.setting->units, reading.setting->least,
                                reading.setting->most, reading.field, reading.nearest);
}

static void show_quantity(struct showing showing)
{
    const uint64_t value = *(const uint64_t *)showing.field;
    if (!show_named(showing, value))
        ch3rma_show_quantity(value, showing.setting->units, showing.text, CH3RMA_PATH_BYTES);
}

/* One name[:port], which ends with a NUL. Gives the name's length, or 0 if it is not valid. */
static size_t read_one_device(const char *text, int *port, struct ch3rma_suggestion *nearest)
{
    const size_t length = strcspn(text, ":; \t\r\n\"'");
    if (length == 0 || length >= CH3RMA_DEVICE_NAME_BYTES)
        return 0;
    const char *rest = text + length + strspn(text + length, " \t");
    struct ch3rma_suggestion near_port = {"1"};
    *port = 0;
    if (!*rest || (*rest == ':' && ch3rma_read_integer(rest + 1, 1, LAST_PORT, port, &near_port)))
        return length;
    (void)snprintf(nearest->text, sizeof nearest->text, "%.*s:%.4s", (int)length, text,
                   near_port.text);
    return 0;
}

static bool read_device(struct reading reading)
{
    char copy[CH3RMA_PATH_BYTES];
    char names[CH3RMA_DEVICE_LIST_BYTES] = "";
    size_t used = 0;
    int first_port = 0;
    (void)snprintf(copy, sizeof copy, "%s", reading.text);
    for (char *rest = copy; rest != NULL;) {
        const char *item = rest + strspn(rest, " \t");
        rest = strchr(rest, ',');
        if (rest != NULL)
            *rest++ = '\0';
        int port = 0;
        const size_t length = read_one_device(item, &port, reading.nearest);
        if (length == 0 || used + 1 + length >= sizeof names)
            return false;
        if (used == 0)
            first_port = port;
        else
            names[used++] = ',';
        if (port != first_port) {
            (void)snprintf(reading.nearest->text, sizeof reading.nearest->text, "%.70s", copy);
            return false;
        }
        memcpy(names + used, item, length);
        used += length;
    }
    if (ch3rma_same_word(names, "auto"))
        names[0] = '\0';
    memcpy(reading.settings->device, names, sizeof names);
    reading.settings->port = first_port;
    return true;
}

static void show_device(struct showing showing)
{
    const struct ch3rma_settings *settings = showing.settings;
    char port[sizeof ":-2147483648"] = "";
    if (settings->port > 0)
        (void)snprintf(port, sizeof port, ":%d", settings->port);
    char *end = showing.text; /* which has room for a port after every letter */
    for (const char *name = settings->device[0] ? settings->device : "auto"; *name;) {
        const size_t length = strcspn(name, ",");
        end += snprintf(end, (size_t)(showing.text + CH3RMA_PATH_BYTES - end), "%.*s%s%s",
                        (int)length, name, port, name[length] ? "," : "");
        name += length + (name[length] != '\0');
    }
}

static void suggest_report_file(struct reading reading)
{
    const char *extension = strrchr(reading.text, '.');
    size_t stem = strlen(reading.text);
    if (extension && !strchr(extension, '/'))
        stem = (size_t)(extension - reading.text);
    if (ch3rma_edit_distance(reading.text, "json") <= 1)
        (void)snprintf(reading.nearest->text, sizeof reading.nearest->text, "report" JSON_SUFFIX);
    else if (ch3rma_edit_distance(reading.text, reading.nearest->text) <= NEAR_MISS_EDITS)
        return;
    else if (stem + sizeof JSON_SUFFIX <= sizeof reading.nearest->text)
        (void)snprintf(reading.nearest->text, sizeof reading.nearest->text, "%.*s" JSON_SUFFIX,
                       (int)stem, reading.text);
    else
        reading.nearest->text[0] = '\0';
}

static bool read_report(struct reading reading)
{
    const char *extension = strrchr(reading.text, '.');
    const size_t length = strlen(reading.text);
    if (extension && ch3rma_same_word(extension, JSON_SUFFIX) && length < CH3RMA_PATH_BYTES) {
        reading.settings->report = CH3RMA_REPORT_JSON;
        memcpy(reading.settings->report_file, reading.text, length + 1);
        return true;
    }
    uint64_t wanted = 1;
    if (!ch3rma_same_word(reading.text, "text") && !read_named(reading, &wanted)) {
        suggest_report_file(reading);
        return false;
    }
    reading.settings->report = wanted ? CH3RMA_REPORT_TEXT : CH3RMA_REPORT_OFF;
    reading.settings->report_file[0] = '\0';
    return true;
}

static void show_report(struct showing showing)
{
    if (showing.settings->report == CH3RMA_REPORT_JSON)
        (void)snprintf(showing.text, CH3RMA_PATH_BYTES, "%s", showing.settings->report_file);
    else
        (void)show_named(showing, showing.settings->report == CH3RMA_REPORT_TEXT);
}

static bool read_hints(struct reading reading)
{
    const char *list = ch3rma_same_word(reading.text, "none") ? "" : reading.text;
    if (strlen(list) >= CH3RMA_HINTS_BYTES ||
        !ch3rma_promise_add_defaults(&(struct ch3rma_promise){0}, list, 0, reading.nearest))
        return false;
    memcpy(reading.settings->hints, list, strlen(list) + 1);
    return true;
}

static void show_hints(struct showing showing)
{
    const char *list = showing.settings->hints;
    (void)snprintf(showing.text, CH3RMA_PATH_BYTES, "%s", list[0] ? list : "none");
}

static const struct ch3rma_setting_type hints_type = {read_hints, show_hints};
static const struct ch3rma_setting_type switch_type = {read_switch, show_switch};
static const struct ch3rma_setting_type choice_type = {read_choice, show_integer};
static const struct ch3rma_setting_type integer_type = {read_integer, show_integer};
static const struct ch3rma_setting_type quantity_type = {read_quantity, show_quantity};
static const struct ch3rma_setting_type device_type = {read_device, show_device};
static const struct ch3rma_setting_type report_type = {read_report, show_report};

static const struct ch3rma_word transports[] = {
    {"auto", CH3RMA_TRANSPORT_AUTO}, {"verbs", CH3RMA_TRANSPORT_VERBS}, {NULL, 0}};
static const struct ch3rma_word checks[] = {{"auto", CH3RMA_CHECKS_AUTO},
                                            {"strict", CH3RMA_CHECKS_STRICT},
                                            {"loose", CH3RMA_CHECKS_LOOSE},
                                            {NULL, 0}};
static const struct ch3rma_word auto_switch[] = {
    {"auto", CH3RMA_SHARE_PAGES_AUTO}, CH3RMA_SWITCH_WORDS, {NULL, 0}};
static const struct ch3rma_word pin_limits[] = {
    {"auto", 0}, {"unlimited", UNLIMITED_BYTES}, {NULL, 0}};
static const struct ch3rma_word auto_or_number[] = {{"auto", (uint64_t)-1}, {NULL, 0}};
static const struct ch3rma_word auto_or_positive[] = {{"auto", 0}, {NULL, 0}};
static const struct ch3rma_word mtus[] = {{"auto", 0},    {"256", 256},   {"512", 512},
                                          {"1024", 1024}, {"2048", 2048}, {"4096", 4096},
                                          {NULL, 0}};
static const struct ch3rma_word never[] = {
    {"off", 0}, {"no", 0}, {"false", 0}, {"never", 0}, {NULL, 0}};

/* clang-format off */
#define SWITCH(name) "yes or no", .type = &switch_type, FIELD(name), ch3rma_switch_words

const struct ch3rma_setting ch3rma_setting_table[CH3RMA_SETTING_COUNT] = {
    {"CH3RMA_ENABLE", SWITCH(enable),
     .purpose = "With no, every window goes to the host MPI."},
    {"CH3RMA_REQUIRE", SWITCH(require),
     .purpose = "With yes, a window that would fall back to the host MPI is an error."},
    {"CH3RMA_TRANSPORT", "auto or verbs", .type = &choice_type, FIELD(transport), transports,
     .purpose = "With verbs, every other rank counts as remote, except in a shared window."},
    {"CH3RMA_REPORT", "yes, no, or a file name that ends in .json", .type = &report_type,
     .words = ch3rma_switch_words,
     .purpose = "At MPI_Finalize, prints a summary for the job, or writes each rank's figures."},
    {"CH3RMA_CHECKS", "auto, strict or loose", .type = &choice_type, FIELD(checks), checks,
     .purpose = "Which erroneous calls get stock CH3's evident result instead of an error."},
    {"CH3RMA_STALL_SECONDS", "off, or a time up to 24h", .type = &quantity_type,
     FIELD(stall_after), never, ch3rma_time_units, .most = DAY,
     .purpose = "A rank that has waited this long says what it waits for."},
    {"CH3RMA_LOCK_ALL_WAIT", "off, or a time up to 24h", .type = &quantity_type,
     FIELD(lock_all_wait), never, ch3rma_time_units, .most = DAY,
     .purpose = "How long a rank that goes hand over hand may hold MPI_Win_lock_all off, before "
                "that locks each target at its first use. off has no limit."},
    {"CH3RMA_TIMEOUT", "a time from 1ms to 24h", .type = &quantity_type, FIELD(timeout),
     .units = ch3rma_time_units, .least = CH3RMA_MILLISECOND, .most = DAY,
     .purpose = "A remote rank that does not answer for this long counts as lost."},
    {"CH3RMA_SHARE_PAGES", "auto, yes or no", .type = &choice_type, FIELD(share_pages), auto_switch,
     .purpose = "Moves a program's own window memory onto shared pages. auto waits for traffic "
                "and for proof that it is safe; yes vouches for the program."},
    {"CH3RMA_CMA", SWITCH(cma),
     .purpose = "Allows cross-memory attach between the ranks of a node."},
    {"CH3RMA_USERFAULTFD", SWITCH(userfaultfd),
     .purpose = "Allows memory to be watched, without which no registration is cached and no page shared."},
    {"CH3RMA_HOST_BUFFERS", SWITCH(host_buffers),
     .purpose = "With yes, you vouch that no window or one-sided buffer is on a GPU, so ch3rma-exec "
                "serves a process that has loaded a GPU driver."},
    {"CH3RMA_PIN_LIMIT", "auto, unlimited, or a size such as 512M", .type = &quantity_type,
     FIELD(pin_limit), pin_limits, ch3rma_size_units, .least = 1, .most = UNLIMITED_BYTES,
     .purpose = "The most that a rank pins; auto follows memlock, memory and the control group."},
    {"CH3RMA_DEVICE", "auto, or name[:port] such as mlx5_0:1, or a list with one port number", .type = &device_type,
     .purpose = "The RDMA ports to choose from. A rank takes the fastest that reaches all ranks, then the nearest."},
    {"CH3RMA_RAILS", "auto, or 1 to 4", .type = &integer_type, FIELD(rails), auto_or_positive,
     .least = 1, .most = CH3RMA_MOST_RAILS,
     .purpose = "The most ports that one rank stripes its large transfers across. With auto, a "
                "rank that is alone on its node takes all that are as fast as its first."},
    {"CH3RMA_GID_INDEX", "auto, or 0 to 255", .type = &integer_type, FIELD(gid_index), auto_or_number,
     .most = UINT8_MAX, .purpose = "The entry of the port's GID table; auto chooses by type."},
    {"CH3RMA_SERVICE_LEVEL", "0 to 15", .type = &integer_type, FIELD(service_level), .most = 15,
     .purpose = "The InfiniBand service level."},
    {"CH3RMA_PARTITION_KEY", "auto, or 0x1 to 0xffff", .type = &integer_type, FIELD(partition_key),
     auto_or_positive, .most = UINT16_MAX,
     .purpose = "The InfiniBand partition; auto takes the first that all ranks are full members of."},
    {"CH3RMA_TRAFFIC_CLASS", "auto, or 0 to 255", .type = &integer_type, FIELD(traffic_class),
     auto_or_number, .most = UINT8_MAX,
     .purpose = "The traffic class of routed packets: on RoCE, DSCP times 4 plus the ECN bits. On "
                "RoCE v2 auto takes the port's own, or else 106; elsewhere 0."},
    {"CH3RMA_MTU", "auto, 256, 512, 1024, 2048 or 4096", .type = &choice_type, FIELD(mtu), mtus,
     .purpose = "The longest packet, for a fabric whose switches take less than its ports."},
    {"CH3RMA_QUEUE_PAIRS", "auto, or 2 to 32768", .type = &integer_type, FIELD(queue_pairs),
     auto_or_positive, .least = 2, .most = 32768,
     .purpose = "The most queue pairs that a rank keeps for connections; auto shares half of the "
                "device's among the node's ranks."},
    {"CH3RMA_HINTS", "none, or a list like acc_single_intrinsic=true;3:accumulate_max_bytes=8",
     .type = &hints_type,
     .purpose = "Hints for windows that do not give their own, so that the NIC does their atomics. "
                "A number limits one to the Nth window that a rank makes."},
};
/* clang-format on */

bool ch3rma_setting_read(const struct ch3rma_setting *setting, const char *text,
                         struct ch3rma_settings *settings, struct ch3rma_suggestion *nearest)
{
    nearest->text[0] = '\0';
    return setting->type->read(
        (struct reading){setting, text, settings, (char *)settings + setting->field, nearest});
}

void ch3rma_setting_show(const struct ch3rma_setting *setting,
                         const struct ch3rma_settings *settings, char text[CH3RMA_PATH_BYTES])
{
    text[0] = '\0';
    setting->type->show(
        (struct showing){setting, settings, (const char *)settings + setting->field, text});
}
