/* The report, over a stand-in host in which one process plays each rank in turn, rank 0 last. */
#include "config/settings.h"
#include "report/report.h"
#include "util/clock.h"
#include "util/format.h"

#include "run_cases.h"

#include <string.h>
#include <unistd.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))
#define ASSERT_HAS(part) ck_assert_msg(strstr(output, part), "no '%s' in %.1500s", part, output)

static struct ch3rma_host_comm {
    int rank;
    bool broken;
    size_t size;
    char gathered[4 * sizeof(struct ch3rma_figures)];
} world;

static struct ch3rma_dreg_counts dreg;
static char folder[32];
static char output[1 << 17];

ch3rma_status ch3rma_host_gather(struct ch3rma_host_comm *comm, const void *mine, size_t bytes,
                                 void **all, size_t *all_bytes)
{
    if (comm->broken)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "a rank is gone");
    memmove(comm->gathered + bytes, comm->gathered, comm->size);
    memcpy(comm->gathered, mine, bytes);
    comm->size += bytes;
    if (comm->rank == 0) {
        *all = malloc(comm->size);
        ck_assert_ptr_nonnull(*all);
        memcpy(*all, comm->gathered, *all_bytes = comm->size);
    }
    return CH3RMA_OK;
}

struct ch3rma_share_counts ch3rma_share_counts(void)
{
    return (struct ch3rma_share_counts){0};
}

struct ch3rma_dreg_counts ch3rma_dreg_counts(void)
{
    return dreg;
}

struct ch3rma_net_counts ch3rma_net_counts(void)
{
    return (struct ch3rma_net_counts){.connections_made = dreg.hits > 0, .bounced_bytes = 512};
}

static void enter_folder(void)
{
    memcpy(folder, "/tmp/ch3rma-report-XXXXXX", sizeof "/tmp/ch3rma-report-XXXXXX");
    ck_assert(mkdtemp(folder) && chdir(folder) == 0 && freopen("stderr", "w", stderr));
    ch3rma_settings.report = CH3RMA_REPORT_TEXT;
}

static void leave_folder(void)
{
    ck_assert(unlink("stderr") == 0 && rmdir(folder) == 0);
}

static void read_output(const char *path)
{
    ck_assert_int_eq(fflush(stderr), 0);
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    output[fread(output, 1, sizeof output - 1, file)] = '\0';
    ck_assert_int_eq(fclose(file), 0);
}

static void finish_rank(int rank, int size)
{
    world.rank = rank;
    ch3rma_report_job(&world, &(struct ch3rma_job){.rank = rank, .size = size});
    read_output("stderr");
}

static void ask_for_json(const char *path)
{
    ch3rma_settings.report = CH3RMA_REPORT_JSON;
    (void)snprintf(ch3rma_settings.report_file, CH3RMA_PATH_BYTES, "%s", path);
}

static void close_window(const char *name, struct ch3rma_tally tally)
{
    ch3rma_report_window(name, CH3RMA_FLAVOR_CREATE, "mixed", &tally);
}

static int occurrences(const char *part)
{
    int count = 0;
    for (const char *at = output; (at = strstr(at, part)); at++)
        count++;
    return count;
}

START_TEST(the_summary_adds_up_the_ranks)
{
    const struct ch3rma_tally tally = {.operations = {3, 1},
                                       .bytes = {512, 8},
                                       .routed = {1, 0, 3},
                                       .waited = {[CH3RMA_SYNC_LOCK] = 500},
                                       .locks = 2,
                                       .contended_locks = 1};
    close_window("", (struct ch3rma_tally){0});
    close_window("halo", tally);
    close_window("halo", tally);
    dreg = (struct ch3rma_dreg_counts){
        .hits = 5, .misses = 1, .peak_pinned_bytes = 4096, .limit_bytes = 8192, .watching = true};
    finish_rank(1, 2);
    ck_assert_str_eq(output, "");
    close_window("halo", tally);
    dreg.peak_pinned_bytes = 1024;
    finish_rank(0, 2);
    ck_assert_str_eq(output, "ch3rma: report, summed over 2 ranks\n"
                             "ch3rma: window \"halo\": create, mixed, made 2 times\n"
                             "ch3rma:   operations  put 9 (1.5 KiB), get 3 (24 B)\n"
                             "ch3rma:   routes      mapped 3, rdma 9\n"
                             "ch3rma:   waited      lock 1.5 us\n"
                             "ch3rma:   locks       6 taken, 3 contended\n"
                             "ch3rma: unnamed window: create, mixed\n"
                             "ch3rma: network: 2 connections; 0 B zero-copy, 1 KiB bounced, "
                             "0 B inline\n"
                             "ch3rma: registration cache: 10 hits, 2 misses; "
                             "peak pinned on a rank: 4 KiB of 8 KiB\n");
}
END_TEST

/* Rank 1 has these figures, and rank 0 none. */
static const struct {
    struct ch3rma_tally tally;
    struct ch3rma_dreg_counts dreg;
    const char *advice;
} situations[] = {
    {.tally.routed[CH3RMA_ROUTE_PRIVATE] = 1000, .advice = "MPI_Win_allocate"},
    {.tally.routed[CH3RMA_ROUTE_PRIVATE] = 999},
    {.tally = {.operations[CH3RMA_GET_ACCUMULATE] = 1000,
               .bytes[CH3RMA_GET_ACCUMULATE] = 8000,
               .word_atomics = 1000,
               .number = 3},
     .advice = "CH3RMA_HINTS=3:acc_single_intrinsic=true"},
    {.tally = {.operations[CH3RMA_ACCUMULATE] = 1001,
               .bytes[CH3RMA_ACCUMULATE] = 8016,
               .word_atomics = 1000,
               .number = 3}},
    {.tally.unpinned_bytes = 1 << 30,
     .dreg.refusals = 1,
     .advice = "\"w\": 1 GiB could not be pinned"},
    {.tally = {.locks = 400, .contended_locks = 100}, .advice = "100 of 400 locks"},
    {.tally = {.locks = 4000, .contended_locks = 100}},
    {.tally.waited[CH3RMA_SYNC_FENCE] = 2 * CH3RMA_SECOND, .advice = "2 s in fences"},
    {.tally.waited[CH3RMA_SYNC_FENCE] = CH3RMA_SECOND / 2},
    {.tally = {.operations = {1000}, .bytes = {8000}, .routed = {0, 0, 1000}}, .advice = "8 B"},
    {.tally = {.operations = {1000}, .bytes = {64000}, .routed = {0, 0, 1000}}},
    {.dreg = {.refusals = 1, .limit_bytes = 1 << 23}, .advice = "limit of 8 MiB"},
    {.dreg = {.evictions = 100}, .advice = "ulimit -l"},
    {.dreg = {.evictions = 100, .hits = 1000}},
    {.dreg = {.misses = 100}, .advice = "userfaultfd"},
    {.dreg = {.misses = 100, .watching = true}},
    {.dreg = {.invalidations = 100}, .advice = "use them again"},
};

START_TEST(advice_follows_from_the_figures)
{
    close_window("w", situations[_i].tally);
    dreg = situations[_i].dreg;
    finish_rank(1, 2);
    close_window("w", (struct ch3rma_tally){0});
    dreg = (struct ch3rma_dreg_counts){0};
    finish_rank(0, 2);
    const char *advice = strstr(output, "advice: ");
    ck_assert_int_eq(occurrences("advice: "), situations[_i].advice != NULL);
    ck_assert(!advice || strstr(advice, situations[_i].advice));
}
END_TEST

static const char *const names[][2] = {
    {"007", "\"007\""},
    {"%n \"a\\b\"", "\"%n \\\"a\\\\b\\\"\""},
    {"a\nb\033[2J\x7f\xc2\x9b", "\"a\\u000ab\\u001b[2J\\u007f\\u009b\""},
    {"\xc3\xa9\xe7\xaa\x93\xf0\x9f\x99\x82", "\"\xc3\xa9\xe7\xaa\x93\xf0\x9f\x99\x82\""},
    {"\xff\xc0\xaf.\xe7\xaa", "\"\\ufffd\\ufffd\\ufffd.\\ufffd\\ufffd\""},
    {"\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\""},
};

START_TEST(names_stay_text_in_both_forms)
{
    close_window(names[_i][0], (struct ch3rma_tally){0});
    finish_rank(0, 1);
    ASSERT_HAS(names[_i][1]);
    ask_for_json("r.json");
    close_window(names[_i][0], (struct ch3rma_tally){0});
    finish_rank(0, 1);
    read_output("r.json");
    ASSERT_HAS(names[_i][1]);
    ck_assert_int_eq(unlink("r.json"), 0);
}
END_TEST

START_TEST(any_number_of_windows_is_counted_in_bounded_room)
{
    enum { WINDOWS = 1000, NAMED = CH3RMA_REPORT_GROUPS - 1 };
    if (_i == 1)
        ask_for_json("r.json");
    for (int rank = 1; rank >= 0; rank--) {
        for (int window = 0; window < WINDOWS; window++) {
            char name[32];
            (void)snprintf(name, sizeof name, "%d.%d", rank, window);
            close_window(name, (struct ch3rma_tally){.operations = {1}});
        }
        finish_rank(rank, 2);
    }
    if (_i == 0) {
        ASSERT_HAS("other windows\nch3rma:   operations  put 1937 ");
        ASSERT_HAS("56 more with 56 operations");
        ck_assert_int_lt(occurrences("\n"), 25);
    } else {
        read_output("r.json");
        ck_assert_int_eq(occurrences("\"count\": 1,"), 2 * NAMED);
        ck_assert_int_eq(occurrences("\"count\": 937,"), 2);
        ck_assert_int_eq(unlink("r.json"), 0);
    }
}
END_TEST

START_TEST(ranks_without_a_world_write_a_file_each)
{
    ask_for_json("r.json");
    ch3rma_report_job(NULL, &(struct ch3rma_job){.rank = 3, .size = 4});
    read_output("r.3.json");
    ASSERT_HAS("\"rank\": 3,");
    ck_assert_int_eq(unlink("r.3.json"), 0);
}
END_TEST

START_TEST(a_file_that_cannot_be_written_gives_the_summary)
{
    ask_for_json(_i == 0 ? "missing/r.json" : "/dev/full");
    finish_rank(0, 1);
    ASSERT_HAS(_i == 0 ? "missing/r.json: No such file" : "No space left");
    ASSERT_HAS("no window used the engine");
}
END_TEST

START_TEST(only_a_wanted_report_communicates)
{
    world.broken = true;
    ch3rma_settings.report = CH3RMA_REPORT_OFF;
    finish_rank(0, 2);
    ck_assert_str_eq(output, "");
    ch3rma_settings.report = CH3RMA_REPORT_TEXT;
    finish_rank(0, 2);
    ck_assert_str_eq(output, "ch3rma: cannot gather the report: a rank is gone\n");
}
END_TEST

START_TEST(figures_are_rounded)
{
    ck_assert_str_eq(ch3rma_format_size(1023).text, "1023 B");
    ck_assert_str_eq(ch3rma_format_size(8000000).text, "7.6 MiB");
    ck_assert_str_eq(ch3rma_format_size(UINT64_MAX).text, "16 EiB");
    ck_assert_str_eq(ch3rma_format_time(1960000).text, "2 ms");
    ck_assert_str_eq(ch3rma_format_time(UINT64_MAX).text, "18446744073.7 s");
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("report");
    tcase_add_checked_fixture(cases, enter_folder, leave_folder);
    tcase_add_test(cases, the_summary_adds_up_the_ranks);
    tcase_add_loop_test(cases, advice_follows_from_the_figures, 0, COUNT(situations));
    tcase_add_loop_test(cases, names_stay_text_in_both_forms, 0, COUNT(names));
    tcase_add_loop_test(cases, any_number_of_windows_is_counted_in_bounded_room, 0, 2);
    tcase_add_test(cases, ranks_without_a_world_write_a_file_each);
    tcase_add_loop_test(cases, a_file_that_cannot_be_written_gives_the_summary, 0, 2);
    tcase_add_test(cases, only_a_wanted_report_communicates);
    tcase_add_test(cases, figures_are_rounded);
    return run_cases("report", cases);
}
