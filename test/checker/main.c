/* Generates valid MPI RMA programs from seeds, runs them, and checks them against a sequential
 * model. See docs/checker.md. */
#include "draw.h"
#include "failure.h"
#include "forks.h"
#include "run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct options {
    struct job job;
    bool list, forks;
    long first_seed, seeds;
};

static _Noreturn void usage(void)
{
    (void)fputs("usage: mpiexec -n 2|3|4 checker [--threads] [--forks] [--stock] [--list] "
                "FIRST-SEED COUNT\n"
                "  --threads  use MPI_THREAD_MULTIPLE, and threads in the programs\n"
                "  --forks    fork at random from another thread, which moves shared pages out\n"
                "  --stock    expect the host's windows, not the engine's\n"
                "  --list     print each program before running it\n",
                stderr);
    exit(2);
}

static long parse_number(const char *word)
{
    char *end;
    long number = strtol(word, &end, 10);
    if (end == word || *end || number < 0)
        usage();
    return number;
}

static struct options parse_options(int count, char **words)
{
    if (count < 3)
        usage();
    struct options options = {.first_seed = parse_number(words[count - 2]),
                              .seeds = parse_number(words[count - 1])};
    for (int i = 1; i < count - 2; i++) {
        if (!strcmp(words[i], "--threads"))
            options.job.threads = true;
        else if (!strcmp(words[i], "--stock"))
            options.job.stock = true;
        else if (!strcmp(words[i], "--forks"))
            options.forks = true;
        else if (!strcmp(words[i], "--list"))
            options.list = true;
        else
            usage();
    }
    if (!options.seeds)
        usage();
    return options;
}

static void start_job(struct job *job)
{
    int wanted = job->threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int given;
    int node_ranks;
    MPI_Comm node;
    MPI_Init_thread(NULL, NULL, wanted, &given);
    failure_prepare();
    MPI_Comm_size(MPI_COMM_WORLD, &job->ranks);
    if (job->ranks < 2 || job->ranks > MAX_RANKS)
        usage();
    if (given < wanted)
        fail("this MPI has no MPI_THREAD_MULTIPLE");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &node_ranks);
    MPI_Comm_free(&node);
    job->one_node = node_ranks == job->ranks;
}

static long count_transfers(const struct program *program)
{
    long transfers = 0;
    for (int i = 0; i < program->steps.count; i++)
        transfers += program->steps.list[i].action == ISSUE;
    return transfers;
}

int main(int count, char **words)
{
    struct options options = parse_options(count, words);
    const struct job *job = &options.job;
    int rank;
    long transfers = 0;
    char flags[32];
    MPI_Comm comms[MAX_WINDOWS];
    (void)snprintf(flags, sizeof flags, "%s%s", job->threads ? " --threads" : "",
                   job->stock ? " --stock" : "");
    start_job(&options.job);
    element_prepare();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < MAX_WINDOWS; i++)
        MPI_Comm_split(MPI_COMM_WORLD, 0, (rank + MAX_WINDOWS * job->ranks - i) % job->ranks,
                       &comms[i]);

    if (options.forks)
        forks_start(options.first_seed + rank);
    for (long seed = options.first_seed; seed < options.first_seed + options.seeds; seed++) {
        failure_note_seed(seed, flags);
        const struct program *program = generate(job, seed);
        if (options.list && rank == 0)
            print_program(job, program);
        run(job, program, comms);
        transfers += count_transfers(program);
    }

    forks_stop();
    draw_restart(0);
    for (int i = 0; i < MAX_WINDOWS; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0)
        printf("%ld programs with %ld transfers\n No Errors\n", options.seeds, transfers);
    return 0;
}
