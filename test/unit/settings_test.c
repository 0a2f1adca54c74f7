#include "config/settings_table.h"

#include "run_cases.h"

#include <stdio.h>
#include <string.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static struct ch3rma_settings parsed;
static int complaints[2];
static char complaint[CH3RMA_MESSAGE_BYTES];

static void record(void *context, enum ch3rma_complaint kind, const char *message)
{
    (void)context;
    complaints[kind]++;
    (void)snprintf(complaint, sizeof complaint, "%s", message);
}

/* Returns the value that the named setting then has, or NULL if there is no such setting. */
static const char *parse(const char *entry)
{
    static char shown[CH3RMA_PATH_BYTES];
    char *environment[] = {"PATH=/bin", "CH3RMA", "CH3RMA_", (char *)entry, NULL};
    ch3rma_settings_parse(environment, &parsed, record, NULL);
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++)
        if (strncmp(entry, ch3rma_setting_table[i].name, strcspn(entry, "=")) == 0) {
            ch3rma_setting_show(&ch3rma_setting_table[i], &parsed, shown);
            return shown;
        }
    return NULL;
}

struct example {
    const char *entry, *result;
};

static const struct example valid[] = {
    {"CH3RMA_ENABLE=0", "no"},
    {"CH3RMA_ENABLE= OFF\r\n", "no"},
    {"CH3RMA_ENABLE=\"False\"", "no"},
    {"CH3RMA_ENABLE=", "yes"},
    {"CH3RMA_REQUIRE=On", "yes"},
    {"CH3RMA_REQUIRE=' y '", "yes"},
    {"CH3RMA_CMA=disabled", "no"},
    {"CH3RMA_USERFAULTFD=N", "no"},
    {"CH3RMA_TRANSPORT=Verbs", "verbs"},
    {"CH3RMA_CHECKS= LOOSE", "loose"},
    {"CH3RMA_CHECKS=", "auto"},
    {"CH3RMA_SHARE_PAGES=", "auto"},
    {"CH3RMA_SHARE_PAGES=0", "no"},
    {"CH3RMA_PIN_LIMIT=512M", "512MiB"},
    {"CH3RMA_PIN_LIMIT= 2 GiB ", "2GiB"},
    {"CH3RMA_PIN_LIMIT=1.5gb", "1536MiB"},
    {"CH3RMA_PIN_LIMIT=4097", "4097B"},
    {"CH3RMA_PIN_LIMIT=Unlimited", "unlimited"},
    {"CH3RMA_TIMEOUT=", "30s"},
    {"CH3RMA_TIMEOUT=.25", "250ms"},
    {"CH3RMA_TIMEOUT=2 min", "2min"},
    {"CH3RMA_STALL_SECONDS=10", "10s"},
    {"CH3RMA_STALL_SECONDS=0", "off"},
    {"CH3RMA_DEVICE=mlx5_0", "mlx5_0"},
    {"CH3RMA_DEVICE=mlx5_0 : 2", "mlx5_0:2"},
    {"CH3RMA_DEVICE=mlx5_0, mlx5_1", "mlx5_0,mlx5_1"},
    {"CH3RMA_DEVICE=mlx5_0:2,mlx5_1:2", "mlx5_0:2,mlx5_1:2"},
    {"CH3RMA_DEVICE=auto:2", "auto:2"},
    {"CH3RMA_GID_INDEX=0", "0"},
    {"CH3RMA_GID_INDEX=010", "10"},
    {"CH3RMA_SERVICE_LEVEL=15", "15"},
    {"CH3RMA_PARTITION_KEY=0X800A", "0x800a"},
    {"CH3RMA_TRAFFIC_CLASS=106", "106"},
    {"CH3RMA_TRAFFIC_CLASS=Auto", "auto"},
    {"CH3RMA_HINTS=None", "none"},
    {"CH3RMA_HINTS=2 : Acc_Single_Intrinsic = yes; which_accumulate_ops=sum, cswap;",
     "2 : Acc_Single_Intrinsic = yes; which_accumulate_ops=sum, cswap;"},
    {"CH3RMA_QUEUE_PAIRS=1000", "1000"},
    {"CH3RMA_RAILS=4", "4"},
    {"CH3RMA_MTU= 1024", "1024"},
    {"CH3RMA_REPORT=1", "yes"},
    {"CH3RMA_REPORT=text", "yes"},
    {"CH3RMA_REPORT= My Runs/a=1.JSON ", "My Runs/a=1.JSON"},
};

START_TEST(values_are_read_as_people_type_them)
{
    ck_assert_str_eq(parse(valid[_i].entry), valid[_i].result);
    ck_assert_str_eq(complaint, "");
}
END_TEST

/* With the value to suggest, if any is safe. */
static const struct example invalid[] = {
    {"CH3RMA_ENABLE=flase", "false"},
    {"CH3RMA_REQUIRE=yse", "yes"},
    {"CH3RMA_TRANSPORT=verb", "verbs"},
    {"CH3RMA_CHECKS=lose", "loose"},
    {"CH3RMA_CHECKS=stirct", "strict"},
    {"CH3RMA_PIN_LIMIT=512MBB", "512MiB"},
    {"CH3RMA_PIN_LIMIT=unlimted", "unlimited"},
    {"CH3RMA_PIN_LIMIT=99999999999999999999999999T", "4194304TiB"},
    {"CH3RMA_PIN_LIMIT=0", "1B"},
    {"CH3RMA_PIN_LIMIT=1,5G", NULL},
    {"CH3RMA_PIN_LIMIT=1.024", NULL},
    {"CH3RMA_PIN_LIMIT=1 000 000", NULL},
    {"CH3RMA_PIN_LIMIT=-1", NULL},
    {"CH3RMA_TIMEOUT=0", "1ms"},
    {"CH3RMA_TIMEOUT=1e3", NULL},
    {"CH3RMA_STALL_SECONDS=5 secnods", "5s"},
    {"CH3RMA_DEVICE=mlx5_0:0", "mlx5_0:1"},
    {"CH3RMA_DEVICE=mlx5_0:2,mlx5_1:1", "mlx5_0:2"},
    {"CH3RMA_DEVICE=:1", NULL},
    {"CH3RMA_DEVICE=mlx5_0,", NULL},
    {"CH3RMA_GID_INDEX=atuo", "auto"},
    {"CH3RMA_GID_INDEX=-2", "0"},
    {"CH3RMA_HINTS=acc_single_intrinsics=true", "acc_single_intrinsic=true"},
    {"CH3RMA_HINTS=acc_single_intrinsic", NULL},
    {"CH3RMA_HINTS=0:acc_single_intrinsic=true", NULL},
    {"CH3RMA_HINTS=7:which_accumulate_ops=sum,add", NULL},
    {"CH3RMA_QUEUE_PAIRS=1", "2"},
    {"CH3RMA_SERVICE_LEVEL=16", "15"},
    {"CH3RMA_PARTITION_KEY=0x18001", "0xffff"},
    {"CH3RMA_REPORT=run.jsno", "run.json"},
    {"CH3RMA_REPORT=json", "report.json"},
    {"CH3RMA_REPORT=ture", "true"},
};

START_TEST(a_bad_value_keeps_the_default_and_gets_the_nearest)
{
    char empty[64];
    char wanted[CH3RMA_PATH_BYTES];
    const char *entry = invalid[_i].entry;
    (void)snprintf(empty, sizeof empty, "%.*s=", (int)strcspn(entry, "="), entry);
    (void)snprintf(wanted, sizeof wanted, "%s", parse(empty));
    ck_assert_str_eq(parse(entry), wanted);
    ck_assert_int_eq(complaints[CH3RMA_BAD_VALUE], 1);
    ck_assert_ptr_eq(strstr(complaint, empty), complaint);
    const char *suggestion = strstr(complaint, "value is ");
    ck_assert_pstr_eq(suggestion ? suggestion + strlen("value is ") : NULL, invalid[_i].result);
}
END_TEST

static const struct example misspelt[] = {
    {"CH3RMA_ENABLED=0", "CH3RMA_ENABLE"},      {"ch3rma_enable=0", "CH3RMA_ENABLE"},
    {"CH3RMA_ENABLE =0", "CH3RMA_ENABLE"},      {"CH3RMA_PINLIMIT=1G", "CH3RMA_PIN_LIMIT"},
    {"CH3RMA_STALL=5", "CH3RMA_STALL_SECONDS"}, {"CH3RMA_TRASNPORT=verbs", "CH3RMA_TRANSPORT"},
};

START_TEST(a_misspelt_name_gets_the_nearest)
{
    (void)parse(misspelt[_i].entry);
    ck_assert_int_eq(complaints[CH3RMA_UNKNOWN_NAME], 1);
    ck_assert_str_eq(strrchr(complaint, ' ') + 1, misspelt[_i].result);
    ck_assert(parsed.enable);
}
END_TEST

START_TEST(a_long_or_binary_value_makes_one_short_line)
{
    char entry[2 * CH3RMA_PATH_BYTES] = "CH3RMA_REPORT=a\n\033[2J\xff";
    memset(entry + strlen(entry), 'x', CH3RMA_PATH_BYTES);
    ck_assert_str_eq(parse(entry), "no");
    ck_assert_ptr_nonnull(strstr(complaint, "\"a??[2J?xxx"));
    ck_assert_ptr_nonnull(strstr(complaint, "x...\" is not valid"));
}
END_TEST

START_TEST(every_setting_reaches_its_field)
{
    char *environment[] = {"CH3RMA_ENABLE=0",
                           "CH3RMA_REQUIRE=1",
                           "CH3RMA_TRANSPORT=verbs",
                           "CH3RMA_CMA=0",
                           "CH3RMA_USERFAULTFD=0",
                           "CH3RMA_PIN_LIMIT=3k",
                           "CH3RMA_DEVICE=rxe0:2",
                           "CH3RMA_GID_INDEX=3",
                           "CH3RMA_SERVICE_LEVEL=4",
                           "CH3RMA_PARTITION_KEY=5",
                           "CH3RMA_TRAFFIC_CLASS=6",
                           "CH3RMA_MTU=512",
                           "CH3RMA_QUEUE_PAIRS=9",
                           "CH3RMA_RAILS=2",
                           "CH3RMA_HINTS=accumulate_max_bytes=8",
                           "CH3RMA_TIMEOUT=7",
                           "CH3RMA_STALL_SECONDS=8",
                           "CH3RMA_LOCK_ALL_WAIT=3ms",
                           "CH3RMA_REPORT=r.json",
                           "CH3RMA_CHECKS=loose",
                           "CH3RMA_SHARE_PAGES=on",
                           "CH3RMA_HOST_BUFFERS=1",
                           NULL};
    ck_assert_int_eq(COUNT(environment) - 1, CH3RMA_SETTING_COUNT);
    ch3rma_settings_parse(environment, &parsed, record, NULL);
    ck_assert(!parsed.enable && parsed.require && !parsed.cma && !parsed.userfaultfd);
    ck_assert(parsed.transport == CH3RMA_TRANSPORT_VERBS && parsed.pin_limit == 3072);
    ck_assert(strcmp(parsed.device, "rxe0") == 0 && parsed.port == 2 && parsed.gid_index == 3);
    ck_assert(parsed.service_level == 4 && parsed.partition_key == 5 && parsed.traffic_class == 6);
    ck_assert(parsed.mtu == 512 && parsed.host_buffers && parsed.queue_pairs == 9);
    ck_assert(parsed.rails == 2 && parsed.lock_all_wait == 3 * CH3RMA_MILLISECOND);
    ck_assert(parsed.timeout == 7 * CH3RMA_SECOND && parsed.stall_after == 8 * CH3RMA_SECOND);
    ck_assert(parsed.share_pages == CH3RMA_SHARE_PAGES_YES && parsed.checks == CH3RMA_CHECKS_LOOSE);
    ck_assert(parsed.report == CH3RMA_REPORT_JSON && strcmp(parsed.report_file, "r.json") == 0);
    ck_assert_str_eq(parsed.hints, "accumulate_max_bytes=8");
}
END_TEST

START_TEST(loading_happens_once_and_repeats_its_verdict)
{
    ck_assert_int_eq(clearenv(), 0);
    ck_assert_int_eq(setenv("CH3RMA_REQUIRE", "maybe", 1), 0);
    ck_assert_int_eq(setenv("CH3RMA_REPORT", "r.json", 1), 0);
    for (int call = 0; call < 2; call++) {
        ch3rma_explain("something else");
        ck_assert_int_eq(ch3rma_settings_load(false), CH3RMA_ERR_ARG);
        ck_assert_ptr_nonnull(strstr(ch3rma_explanation(), "CH3RMA_REQUIRE=\"maybe\""));
        ck_assert_int_eq(clearenv(), 0);
    }
    const char *names[] = {"CH3RMA_ENABLE", "CH3RMA_REQUIRE", "CH3RMA_TRANSPORT", "CH3RMA_REPORT",
                           "CH3RMA_CHECKS"};
    const int values[] = {true, false, CH3RMA_TRANSPORT_AUTO, CH3RMA_REPORT_JSON,
                          CH3RMA_CHECKS_AUTO};
    for (int i = 0; i < CH3RMA_SHARED_SETTINGS; i++) {
        ck_assert_str_eq(ch3rma_shared_setting_name(i), names[i]);
        ck_assert_int_eq(ch3rma_shared_setting_value(i), values[i]);
    }
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("settings");
    tcase_add_loop_test(cases, values_are_read_as_people_type_them, 0, COUNT(valid));
    tcase_add_loop_test(cases, a_bad_value_keeps_the_default_and_gets_the_nearest, 0,
                        COUNT(invalid));
    tcase_add_loop_test(cases, a_misspelt_name_gets_the_nearest, 0, COUNT(misspelt));
    tcase_add_test(cases, a_long_or_binary_value_makes_one_short_line);
    tcase_add_test(cases, every_setting_reaches_its_field);
    tcase_add_test(cases, loading_happens_once_and_repeats_its_verdict);
    return run_cases("settings", cases);
}
