/* Says what a rank that started here, in this environment, would find. */
#include "ch3rma-info-mvapich2.h"
#include "config/settings_table.h"
#include "dreg/dreg.h"
#include "gen2/port.h"
#include "share/share.h"
#include "shm/cma.h"
#include "util/clock.h"
#include "util/format.h"
#include "util/json.h"
#include "util/numa.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define FABRIC_CHECK "ch3rma-fabric"

enum { EXIT_USAGE = 2, MOST_PROBLEMS = 64, AMPLE_PIN_BYTES = 256 << 20 };

struct problem {
    char what[CH3RMA_MESSAGE_BYTES];
    const char *remedy;
};

struct findings {
    struct ch3rma_ports ports;
    const struct ch3rma_port *chosen; /* or NULL */
    uint64_t memlock;                 /* UINT64_MAX for no limit */
    bool userfaultfd, cma;
    enum ch3rma_refusal sharing;
    bool bad_settings;
    size_t problem_count;
    struct problem problems[MOST_PROBLEMS];
};

static void add_problem(struct findings *findings, const char *what, const char *remedy)
{
    if (findings->problem_count == MOST_PROBLEMS)
        return;
    struct problem *problem = &findings->problems[findings->problem_count++];
    (void)snprintf(problem->what, sizeof problem->what, "%s", what);
    problem->remedy = remedy;
}

static void note_complaint(void *context, enum ch3rma_complaint kind, const char *message)
{
    struct findings *findings = context;
    findings->bad_settings = true;
    add_problem(findings, message,
                kind == CH3RMA_BAD_VALUE ? "Correct it or unset it; until then no window opens."
                                         : "Correct the name or unset it.");
}

static void examine_ports(struct findings *findings)
{
    const struct ch3rma_port_criteria criteria = ch3rma_port_criteria();
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    if (ch3rma_port_survey(&findings->ports) != CH3RMA_OK)
        add_problem(findings, ch3rma_explanation(),
                    "One node needs none. For several, load ib_uverbs and the device's driver, "
                    "install ibverbs-providers, and give containers /dev/infiniband.");
    else if (ch3rma_port_fabrics(&findings->ports, &criteria, fabrics) != CH3RMA_OK)
        add_problem(findings, ch3rma_explanation(),
                    "Check the link and the subnet manager (ibv_devinfo), and CH3RMA_DEVICE, "
                    "CH3RMA_GID_INDEX and CH3RMA_PARTITION_KEY. Until then, windows that span "
                    "nodes go to stock CH3.");
    else
        findings->chosen = ch3rma_port_best(&findings->ports, &criteria, fabrics[0]);
}

static void examine_memory(struct findings *findings)
{
    struct rlimit memlock;
    const bool limited =
        getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur != RLIM_INFINITY;
    findings->memlock = limited ? memlock.rlim_cur : UINT64_MAX;
    findings->userfaultfd = ch3rma_dreg_probe_watcher() == CH3RMA_OK;
    if (!findings->chosen)
        return; /* nothing would be pinned */
    if (!findings->userfaultfd && ch3rma_settings.userfaultfd)
        add_problem(findings, ch3rma_explanation(),
                    "Use Linux 5.13 or later (6.10 on aarch64), and allow userfaultfd in the "
                    "seccomp profile. Until then, registrations are not cached.");
    if (ch3rma_settings.pin_limit == 0 && ch3rma_dreg_limit() < AMPLE_PIN_BYTES) {
        ch3rma_explain("a rank may pin only %s, so larger windows go without RDMA",
                       ch3rma_format_size(ch3rma_dreg_limit()).text);
        add_problem(findings, ch3rma_explanation(),
                    "Raise ulimit -l: memlock in /etc/security/limits.conf, or LimitMEMLOCK for "
                    "the batch system's daemon.");
    }
}

/* Returns 0 or an errno value. The child reads its parent, because Yama lets a parent read its
 * child and no rank is another's parent. */
static int try_cma(void)
{
    static char byte;
    const struct iovec place = {&byte, 1};
    (void)signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would lose the child's status */
    ch3rma_cma_admit_neighbours();
    const pid_t child = fork();
    if (child == 0)
        _exit(process_vm_readv(getppid(), &place, 1, &place, 1, 0) == 1 ? 0 : errno);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void examine_sharing(struct findings *findings)
{
    findings->sharing = ch3rma_share_probe();
    if (findings->sharing == CH3RMA_REFUSAL_NONE || findings->sharing == CH3RMA_REFUSAL_OFF)
        return;
    ch3rma_explain("pages are not shared %s %s",
                   findings->sharing == CH3RMA_REFUSAL_THREADS ? "if" : "because",
                   ch3rma_refusal_text(findings->sharing));
    add_problem(
        findings, ch3rma_explanation(),
        "Use Linux 6.8 or later, give users /dev/userfaultfd, and lift ulimit -v, -d and -f; "
        "or use MPI_Win_allocate. Until then, the target's core serves its private memory.");
}

static const char *describe_sharing(enum ch3rma_refusal refusal)
{
    if (refusal == CH3RMA_REFUSAL_THREADS)
        return "single-threaded";
    return refusal == CH3RMA_REFUSAL_NONE ? "yes" : "no";
}

static void examine(struct findings *findings)
{
    if (strstr(CH3RMA_HOST, "MVAPICH2") != NULL)
        mvapich2_read_files();
    ch3rma_settings_parse(environ, &ch3rma_settings, note_complaint, findings);
    const int cma_error = try_cma();
    findings->cma = cma_error == 0;
    if (!findings->cma && ch3rma_settings.cma) {
        ch3rma_explain("cross-memory attach is refused: %s", strerror(cma_error));
        add_problem(findings, ch3rma_explanation(),
                    "Set kernel.yama.ptrace_scope to 0 or 1, or give the container CAP_SYS_PTRACE. "
                    "Until then, a thread at the target serves its private memory.");
    }
    examine_sharing(findings);
    examine_ports(findings);
    examine_memory(findings);
}

static void print_port(const struct ch3rma_port *port, bool chosen)
{
    printf("  %s", port->device);
    if (port->number > 0)
        printf(":%d", port->number);
    if (port->problem[0]) {
        printf(" %s\n", port->problem);
        return;
    }
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(port->gid, gid);
    printf("%s: %s, MTU %u", chosen ? " (chosen)" : "", ch3rma_link_name(port->link),
           port->mtu_bytes);
    if (port->megabits > 0)
        printf(", %g Gb/s", port->megabits / 1e3);
    if (port->numa_node >= 0)
        printf(", NUMA node %d", port->numa_node);
    if (port->link == CH3RMA_LINK_INFINIBAND)
        printf(", P_Key %#x", port->partitions[0].key);
    else
        printf(", traffic class %u", port->traffic_class);
    printf(", GID %d = %s\n", port->gid_index, gid);
}

static void print_numa(void)
{
    if (ch3rma_numa_home() < 0)
        puts("NUMA: unknown");
    else
        printf("NUMA: running on node %d\n", ch3rma_numa_home());
    for (int from = 0; from < ch3rma_numa_nodes(); from++) {
        printf("  distances from node %d:", from);
        for (int to = 0; to < ch3rma_numa_nodes(); to++)
            printf(" %d", ch3rma_numa_distance(from, to));
        putchar('\n');
    }
}

static void print_version(void)
{
    printf("ch3rma %s in %s\n", CH3RMA_VERSION, CH3RMA_HOST);
}

/* One line, which says where the value came from unless it is the default. */
static void print_setting(FILE *stream, size_t index)
{
    const char *name = ch3rma_setting_table[index].name;
    const char *source = ch3rma_settings.sources[index];
    const char *file = source != NULL ? mvapich2_file_of(source) : NULL;
    char value[CH3RMA_PATH_BYTES];
    ch3rma_setting_show(&ch3rma_setting_table[index], &ch3rma_settings, value);
    (void)fprintf(stream, "  %s=%s", name, value);
    if (source != NULL)
        (void)fprintf(stream, "  (from %s in %s)", source, file != NULL ? file : "the environment");
    (void)fputc('\n', stream);
}

static void print_text(const struct findings *findings)
{
    print_version();
    printf("\nRDMA ports:%s\n", findings->ports.count == 0 ? " none" : "");
    for (size_t i = 0; i < findings->ports.count; i++)
        print_port(&findings->ports.port[i], &findings->ports.port[i] == findings->chosen);
    print_numa();
    const bool exempt = ch3rma_settings.pin_limit == 0 && ch3rma_dreg_limit() > findings->memlock;
    printf("Memlock limit: %s%s; a rank pins at most %s\n",
           findings->memlock == UINT64_MAX ? "none" : ch3rma_format_size(findings->memlock).text,
           exempt ? " (lifted by CAP_IPC_LOCK)" : "", ch3rma_format_size(ch3rma_dreg_limit()).text);
    printf("userfaultfd: %s\n", findings->userfaultfd ? "allowed" : "not available");
    printf("Cross-memory attach (CMA): %s\n", findings->cma ? "allowed" : "not available");
    printf("Page sharing: %s\n", describe_sharing(findings->sharing));
    puts("\nSettings:");
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++)
        print_setting(stdout, i);
    printf("\nProblems:%s\n", findings->problem_count == 0 ? " none" : "");
    for (size_t i = 0; i < findings->problem_count; i++)
        printf("  %s\n    %s\n", findings->problems[i].what, findings->problems[i].remedy);
}

static void write_optional(struct ch3rma_json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        ch3rma_json_number(json, key, value);
    else
        ch3rma_json_null(json, key);
}

static void write_port(struct ch3rma_json *json, const struct ch3rma_port *port, bool chosen)
{
    ch3rma_json_open(json, NULL, '{');
    ch3rma_json_string(json, "device", port->device);
    write_optional(json, "port", port->number > 0, (uint64_t)port->number);
    write_optional(json, "numa_node", port->numa_node >= 0, (uint64_t)port->numa_node);
    ch3rma_json_boolean(json, "chosen", chosen);
    if (port->problem[0]) {
        ch3rma_json_string(json, "problem", port->problem);
    } else {
        char gid[CH3RMA_GID_TEXT_BYTES];
        ch3rma_gid_text(port->gid, gid);
        ch3rma_json_string(json, "link", ch3rma_link_name(port->link));
        ch3rma_json_number(json, "mtu_bytes", port->mtu_bytes);
        write_optional(json, "megabits_per_second", port->megabits > 0, port->megabits);
        ch3rma_json_number(json, "gid_index", (uint64_t)port->gid_index);
        ch3rma_json_string(json, "gid", gid);
        ch3rma_json_number(json, "partition_key", port->partitions[0].key);
        ch3rma_json_number(json, "traffic_class", port->traffic_class);
    }
    ch3rma_json_close(json, '}');
}

static void write_numa(struct ch3rma_json *json)
{
    write_optional(json, "numa_node", ch3rma_numa_home() >= 0, (uint64_t)ch3rma_numa_home());
    ch3rma_json_open(json, "numa_distances", '[');
    for (int from = 0; from < ch3rma_numa_nodes(); from++) {
        ch3rma_json_open(json, NULL, '[');
        for (int to = 0; to < ch3rma_numa_nodes(); to++)
            ch3rma_json_number(json, NULL, (uint64_t)ch3rma_numa_distance(from, to));
        ch3rma_json_close(json, ']');
    }
    ch3rma_json_close(json, ']');
}

static void print_json(const struct findings *findings)
{
    struct ch3rma_json json = {.stream = stdout};
    ch3rma_json_open(&json, NULL, '{');
    ch3rma_json_string(&json, "version", CH3RMA_VERSION);
    ch3rma_json_string(&json, "host", CH3RMA_HOST);
    ch3rma_json_open(&json, "ports", '[');
    for (size_t i = 0; i < findings->ports.count; i++)
        write_port(&json, &findings->ports.port[i], &findings->ports.port[i] == findings->chosen);
    ch3rma_json_close(&json, ']');
    write_numa(&json);
    write_optional(&json, "memlock_bytes", findings->memlock != UINT64_MAX, findings->memlock);
    ch3rma_json_number(&json, "pin_limit_bytes", ch3rma_dreg_limit());
    ch3rma_json_boolean(&json, "userfaultfd", findings->userfaultfd);
    ch3rma_json_boolean(&json, "cma", findings->cma);
    ch3rma_json_string(&json, "page_sharing", describe_sharing(findings->sharing));
    ch3rma_json_open(&json, "settings", '{');
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++) {
        char value[CH3RMA_PATH_BYTES];
        ch3rma_setting_show(&ch3rma_setting_table[i], &ch3rma_settings, value);
        ch3rma_json_string(&json, ch3rma_setting_table[i].name, value);
    }
    ch3rma_json_close(&json, '}');
    ch3rma_json_open(&json, "setting_sources", '{');
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++)
        if (ch3rma_settings.sources[i] != NULL)
            ch3rma_json_string(&json, ch3rma_setting_table[i].name, ch3rma_settings.sources[i]);
    ch3rma_json_close(&json, '}');
    ch3rma_json_open(&json, "problems", '[');
    for (size_t i = 0; i < findings->problem_count; i++) {
        ch3rma_json_open(&json, NULL, '{');
        ch3rma_json_string(&json, "problem", findings->problems[i].what);
        ch3rma_json_string(&json, "remedy", findings->problems[i].remedy);
        ch3rma_json_close(&json, '}');
    }
    ch3rma_json_close(&json, ']');
    ch3rma_json_close(&json, '}');
}

static void describe_settings(void)
{
    static const struct ch3rma_settings defaults = CH3RMA_DEFAULT_SETTINGS;
    puts("| Setting | Takes | Default | Meaning |\n|---|---|---|---|");
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++) {
        const struct ch3rma_setting *setting = &ch3rma_setting_table[i];
        char value[CH3RMA_PATH_BYTES];
        ch3rma_setting_show(setting, &defaults, value);
        printf("| `%s` | %s | %s | %s%s |\n", setting->name, setting->takes, value,
               setting->purpose, i < CH3RMA_SHARED_SETTINGS ? " All ranks must agree." : "");
    }
}

/* ---- --fabric ---- */

/* Leaves out what differs between like nodes, so that the report can tell of them once. */
static void describe_node(FILE *stream, const struct findings *findings)
{
    const struct ch3rma_port *port = findings->chosen;
    struct utsname system = {0};
    (void)uname(&system);
    (void)fprintf(stream, "  ch3rma %s in %s, Linux %s on %s\n", CH3RMA_VERSION, CH3RMA_HOST,
                  system.release, system.machine);
    if (port != NULL)
        (void)fprintf(
            stream, "  Best port %s:%d: %s, %g Gb/s, MTU %u, P_Key %#x, traffic class %u\n",
            port->device, port->number, ch3rma_link_name(port->link), port->megabits / 1e3,
            port->mtu_bytes, port->partitions[0].key, port->traffic_class);
    if (port != NULL && port->is_soft_roce)
        (void)fputs("  That is Soft-RoCE, whose timings say nothing about real NICs\n", stream);
    for (size_t i = 0; i < CH3RMA_SETTING_COUNT; i++)
        if (ch3rma_settings.sources[i] != NULL)
            print_setting(stream, i);
    for (size_t i = 0; i < findings->problem_count; i++)
        (void)fprintf(stream, "  Problem: %s\n", findings->problems[i].what);
}

/* The check is an MPI program of its own, beside this one, which so needs no MPI to start.
 * Returns only on failure. */
static int become_fabric_check(struct findings *findings, const char *time)
{
    uint64_t nanoseconds = 0;
    struct ch3rma_suggestion nearest;
    if (!ch3rma_read_quantity(time, ch3rma_time_units, CH3RMA_MILLISECOND, 86400 * CH3RMA_SECOND,
                              &nanoseconds, &nearest)) {
        (void)fprintf(stderr, "ch3rma-info: --fabric takes a time from 1ms to 24h, not %s\n", time);
        return EXIT_USAGE;
    }
    char seconds[32];
    (void)snprintf(seconds, sizeof seconds, "%g", (double)nanoseconds / (double)CH3RMA_SECOND);

    char *description = NULL;
    size_t bytes = 0;
    examine(findings);
    FILE *stream = open_memstream(&description, &bytes);
    if (stream != NULL)
        describe_node(stream, findings);
    char path[PATH_MAX + sizeof FABRIC_CHECK] = FABRIC_CHECK;
    if (stream != NULL && fclose(stream) == 0 && realpath("/proc/self/exe", path) != NULL) {
        memcpy(strrchr(path, '/') + 1, FABRIC_CHECK, sizeof FABRIC_CHECK);
        (void)execl(path, FABRIC_CHECK, seconds, description, NULL);
    }
    (void)fprintf(stderr, "ch3rma-info: cannot start %s: %s\n", path, strerror(errno));
    free(description);
    return EXIT_FAILURE;
}

static void print_usage(FILE *stream)
{
    (void)fputs("Usage: ch3rma-info [--json | --fabric [TIME] | --settings | --version | --help]\n"
                "Shows the RDMA ports, NUMA distances, limits and settings that a rank would find\n"
                "here, and each problem with its remedy.\n\n"
                "  --json      the same, for scripts\n"
                "  --fabric    under mpiexec or srun on two or more nodes: checks one-sided\n"
                "              traffic for TIME (15s), times it, and gives a verdict\n"
                "  --settings  what each setting means, as a Markdown table\n"
                "  --version   the version, and the MPI that this was built for\n\n"
                "The exit status is 1 if a CH3RMA_ variable is wrong or the fabric fails, and 2\n"
                "for wrong usage.\n",
                stream);
}

int main(int argc, char **argv)
{
    static struct findings findings;
    const char *option = argc == 2 ? argv[1] : "";
    if ((argc == 2 || argc == 3) && strcmp(argv[1], "--fabric") == 0)
        return become_fabric_check(&findings, argc == 3 ? argv[2] : "15s");
    if (argc == 1 || strcmp(option, "--json") == 0) {
        examine(&findings);
        (argc == 1 ? print_text : print_json)(&findings);
    } else if (strcmp(option, "--settings") == 0) {
        describe_settings();
    } else if (strcmp(option, "--version") == 0) {
        print_version();
    } else if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) {
        print_usage(stdout);
    } else {
        (void)fprintf(stderr, "ch3rma-info: %s%s\n",
                      argc == 2 ? "no such option: " : "give one option at most", option);
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("ch3rma-info: cannot write");
        return EXIT_FAILURE;
    }
    return findings.bad_settings ? EXIT_FAILURE : EXIT_SUCCESS;
}
