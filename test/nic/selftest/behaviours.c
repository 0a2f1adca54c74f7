/* What a device may do really happens, and what it promises really holds. */
#include "rig.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 1000, WORDS = 512, WORD = 8 };

#define WRITE IBV_WR_RDMA_WRITE
#define READ IBV_WR_RDMA_READ
#define ADD IBV_WR_ATOMIC_FETCH_AND_ADD
#define SWAP IBV_WR_ATOMIC_CMP_AND_SWP

static uint64_t seen(size_t word)
{
    return __atomic_load_n(&target.words[word], __ATOMIC_ACQUIRE);
}

static void read_back(void)
{
    complete((struct work){READ, .local = &origin.words[WORDS + 1], .bytes = WORD});
}

static void fill(uint64_t value)
{
    for (int i = 0; i <= WORDS; i++)
        origin.words[i] = value;
}

static void pass_time(void)
{
    struct ibv_wc report;
    EXPECT(ibv_poll_cq(origin.completions, 1, &report) == 0);
}

static void sources_are_read_late(void)
{
    connect_here();
    int late = 0;
    for (int round = 0; round < ROUNDS; round++) {
        origin.words[0] = 1;
        post((struct work){WRITE, .bytes = WORD});
        origin.words[0] = 2;
        read_back();
        late += seen(0) == 2;
    }
    EXPECT(late > 0 && late < ROUNDS);
}

static void inline_data_is_taken_at_once(void)
{
    connect_here();
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t unregistered = round;
        post((struct work){WRITE, IBV_SEND_INLINE, &unregistered, .bytes = WORD});
        unregistered = 0;
        read_back();
        EXPECT(seen(0) == round && unregistered == 0);
    }
}

static int overtaken_reads(enum ibv_wr_opcode opcode, unsigned flags)
{
    int overtaken = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        target.words[0] = 0;
        origin.words[0] = round;
        if (opcode == IBV_WR_SEND)
            post_receive(&target, WORD);
        post((struct work){READ, .local = &origin.words[1], .bytes = WORD});
        post((struct work){opcode, flags, .bytes = WORD});
        read_back();
        if (opcode == IBV_WR_SEND)
            EXPECT(await_completion(&target).byte_len == WORD);
        overtaken += origin.words[1] == round;
    }
    return overtaken;
}

static void only_unfenced_requests_overtake_reads(void)
{
    connect_here();
    EXPECT(overtaken_reads(WRITE, 0) > 0);
    EXPECT(overtaken_reads(IBV_WR_SEND, 0) > 0);
    EXPECT(overtaken_reads(WRITE, IBV_SEND_FENCE) == 0);
    EXPECT(overtaken_reads(IBV_WR_SEND, IBV_SEND_FENCE) == 0);
}

static void bytes_land_in_any_order(void)
{
    connect_here();
    int backwards = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        fill(round);
        post((struct work){WRITE, .bytes = WORDS * WORD});
        while (seen(WORDS - 1) != round)
            pass_time();
        backwards += seen(0) != round;
        read_back();
        EXPECT(memcmp(origin.words, target.words, WORDS * WORD) == 0);
    }
    EXPECT(backwards > 0);
}

static void flags_follow_their_data(void)
{
    connect_here();
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        fill(round);
        post((struct work){WRITE, .bytes = WORDS * WORD});
        post((struct work){WRITE, .bytes = WORD, .offset = WORDS * WORD});
        while (seen(WORDS) != round)
            pass_time();
        EXPECT(memcmp(origin.words, target.words, WORDS * WORD) == 0);
        read_back();
    }
}

static void relaxed_writes_overtake_but_completions_follow(void)
{
    connect_here();
    int overtaken = 0;
    EXPECT(ibv_query_qp_data_in_order(target.pair, IBV_WR_RDMA_WRITE, 0) == 0);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        fill(round);
        post_receive(&target, WORD);
        post((struct work){WRITE, .bytes = WORD});
        post((struct work){WRITE, .bytes = WORD, .offset = WORD});
        while (seen(1) != round)
            pass_time();
        overtaken += seen(0) != round;
        complete((struct work){IBV_WR_RDMA_WRITE_WITH_IMM, .bytes = WORD, .offset = 2 * WORD});
        EXPECT(await_completion(&target).opcode == IBV_WC_RECV_RDMA_WITH_IMM);
        EXPECT(seen(0) == round && seen(2) == round);
    }
    EXPECT(overtaken > 0 && count("overtaken_writes") >= (uint64_t)overtaken);
}

static int overtaken_atomics(unsigned flags)
{
    int overtaken = 0;
    for (int round = 0; round < ROUNDS; round++) {
        target.words[0] = 1;
        post((struct work){ADD, .bytes = WORD, .compare_add = 1});
        complete((struct work){SWAP, flags, &origin.words[1], .bytes = WORD, .compare_add = 2,
                               .swap = 7});
        EXPECT(origin.words[0] == 1 && seen(0) == (origin.words[1] == 2 ? 7 : 2));
        overtaken += origin.words[1] == 1;
    }
    return overtaken;
}

static void only_unfenced_atomics_overtake(void)
{
    connect_here();
    EXPECT(overtaken_atomics(0) > 0);
    EXPECT(overtaken_atomics(IBV_SEND_FENCE) == 0);
}

static void *add_by_cpu(void *additions)
{
    for (; seen(1) == 0; ++*(uint64_t *)additions)
        __atomic_fetch_add(&target.words[0], 1, __ATOMIC_SEQ_CST);
    return NULL;
}

static void atomics_do_not_exclude_the_cpu(void)
{
    pthread_t thread;
    uint64_t additions = 0;
    connect_here();
    EXPECT(pthread_create(&thread, NULL, add_by_cpu, &additions) == 0);
    for (int round = 0; round < ROUNDS; round++)
        complete((struct work){ADD, .bytes = WORD, .compare_add = 1});
    __atomic_store_n(&target.words[1], 1, __ATOMIC_RELEASE);
    EXPECT(pthread_join(thread, NULL) == 0 && seen(0) < additions + ROUNDS);
}

static void replies_are_big_endian(void)
{
    connect_here();
    target.words[0] = 1;
    complete((struct work){ADD, .bytes = WORD, .compare_add = 2});
    EXPECT(seen(0) == 3 && origin.words[0] == UINT64_C(1) << 56);
}

static void only_a_read_proves_visibility(void)
{
    connect_here();
    int after_completion = 0;
    int after_empty_read = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        origin.words[0] = round;
        complete((struct work){WRITE, .bytes = WORD});
        origin.words[0] = 0;
        after_completion += seen(0) != round;
        complete((struct work){READ, .bytes = 0});
        after_empty_read += seen(0) != round;
        read_back();
        EXPECT(seen(0) == round);
    }
    EXPECT(after_completion > 0 && after_empty_read > 0);
}

static void watch_for_torn_words(void)
{
    for (uint64_t word = 0; word != UINT64_MAX; word = seen(0))
        EXPECT(word == (word & 0xff) * 0x0101010101010101);
}

static void expect_clean_exit(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void words_land_whole(void)
{
    pid_t child = connect_to_child(watch_for_torn_words);
    for (uint64_t round = 0; round < 100 * ROUNDS; round++) {
        fill(round % 255 * 0x0101010101010101);
        complete((struct work){WRITE, .bytes = WORD * (1 + round % 3)});
    }
    fill(UINT64_MAX);
    post((struct work){WRITE, .bytes = WORD});
    expect_clean_exit(child);
}

static void await_last_flag(void)
{
    while (seen(0) != DEPTH)
        usleep(100);
}

/* Run with every request delayed. */
static void requests_finish_while_both_sides_sleep(void)
{
    pid_t child = connect_to_child(await_last_flag);
    for (int i = 0; i < DEPTH; i++) {
        origin.words[i] = i + 1;
        post((struct work){WRITE, .local = &origin.words[i], .bytes = WORD});
    }
    expect_clean_exit(child);
    EXPECT(count("backstop_wakes") > 0);
}

static void sleep_until_a_message(void)
{
    EXPECT(ibv_req_notify_cq(target.completions, 0) == 0);
    usleep(20000);
    post_receive(&target, WORD);
    struct ibv_cq *queue;
    void *unused;
    EXPECT(ibv_get_cq_event(channel, &queue, &unused) == 0 && queue == target.completions);
    struct ibv_wc report = await_completion(&target);
    EXPECT(report.opcode == IBV_WC_RECV && report.src_qp == target.peer.number && seen(0) == 42);

    post_receive(&target, WORD);
    await_completion(&target);
    EXPECT(poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, 10) == 0); /* armed only once */
    EXPECT(count("completion_events") == 1);
}

static void sends_wait_for_a_receive_and_wake_a_sleeper(void)
{
    pid_t child = connect_to_child(sleep_until_a_message);
    origin.words[0] = 42;
    complete((struct work){IBV_WR_SEND, .bytes = WORD});
    complete((struct work){IBV_WR_SEND, .bytes = WORD});
    EXPECT(count("receiver_not_ready") > 0);
    expect_clean_exit(child);
}

static void datagrams_get_lost(void)
{
    open_device();
    origin = make_end(IBV_QPT_UD, DEPTH);
    target = make_end(IBV_QPT_UD, DEPTH);
    struct ibv_ah_attr route = route_to(&target.self);
    struct ibv_sge sge = {(uintptr_t)origin.words, WORD, origin.region->lkey};
    struct ibv_send_wr request = {
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = {ibv_create_ah(domain, &route), target.self.number, QUEUE_KEY}};
    uint64_t lost = 0;
    post_receive(&target, PAGE);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        struct ibv_send_wr *bad;
        struct ibv_wc report;
        origin.words[0] = round;
        EXPECT(ibv_post_send(origin.pair, &request, &bad) == 0);
        EXPECT(await_completion(&origin).status == IBV_WC_SUCCESS);
        if (ibv_poll_cq(target.completions, 1, &report) == 0) {
            lost++;
            continue;
        }
        EXPECT(report.byte_len == sizeof(struct ibv_grh) + WORD);
        EXPECT(seen(sizeof(struct ibv_grh) / WORD) == round);
        post_receive(&target, PAGE);
    }
    EXPECT(lost > 0 && lost < ROUNDS / 2 && lost == count("lost_datagrams"));
}

static void unused_stale_pages_raise_no_alarm(void)
{
    connect_here();
    char *pages = (char *)origin.words;
    EXPECT(munmap(pages, PAGE) == 0 && madvise(pages + 2 * PAGE, PAGE, MADV_DONTNEED) == 0);
    complete((struct work){WRITE, .local = pages + PAGE, .bytes = PAGE});

    char *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *region = ibv_reg_mr(domain, shared, PAGE, 0);
    EXPECT(region != NULL && madvise(shared, PAGE, MADV_DONTNEED) == 0); /* keeps its page */
    complete((struct work){WRITE, 0, shared, region->lkey, .bytes = PAGE});

    pid_t child = fork();
    if (child == 0)
        _exit(munmap(pages + PAGE, PAGE));
    expect_clean_exit(child);
    complete((struct work){WRITE, .local = pages + PAGE, .bytes = PAGE});
    EXPECT(ibv_dereg_mr(origin.region) == 0);
}

static void destroy_end(struct end *end)
{
    EXPECT(ibv_destroy_qp(end->pair) == 0 && ibv_destroy_cq(end->completions) == 0);
    EXPECT(ibv_dereg_mr(end->region) == 0);
}

static void everything_is_counted(void)
{
    connect_here();
    post_receive(&target, WORD);
    post((struct work){WRITE, IBV_SEND_INLINE, .bytes = WORD});
    post((struct work){WRITE, .bytes = PAGE});
    post((struct work){IBV_WR_SEND, IBV_SEND_FENCE, .bytes = WORD});
    read_back();
    EXPECT(count("writes") == 2 && count("sends") == 1 && count("reads") == 1);
    EXPECT(count("inline") == 1 && count("fenced") == 1 && count("signalled") == 1);
    EXPECT(count("doorbells") == 4 && count("bytes") == PAGE + 3 * WORD);
    EXPECT(count("rc_queue_pairs") == 2 && count("pinned_bytes") == 2 * MEMORY_BYTES);
    EXPECT(count("registrations") == 2 && count("live_remote_keys") == 2);
    await_completion(&target);
    EXPECT(count("receives_completed") == 1);
    destroy_end(&origin);
    destroy_end(&target);
    EXPECT(ibv_destroy_comp_channel(channel) == 0 && ibv_dealloc_pd(domain) == 0);
    EXPECT(ibv_close_device(context) == 0);
    EXPECT(count("live_objects") == 0 && count("pinned_bytes") == 0);
}

const struct scenario behaviours[] = {
    {"sources_are_read_late", sources_are_read_late},
    {"inline_data_is_taken_at_once", inline_data_is_taken_at_once},
    {"only_unfenced_requests_overtake_reads", only_unfenced_requests_overtake_reads},
    {"bytes_land_in_any_order", bytes_land_in_any_order},
    {"flags_follow_their_data", flags_follow_their_data},
    {"relaxed_writes_overtake_but_completions_follow",
     relaxed_writes_overtake_but_completions_follow},
    {"only_unfenced_atomics_overtake", only_unfenced_atomics_overtake},
    {"atomics_do_not_exclude_the_cpu", atomics_do_not_exclude_the_cpu},
    {"replies_are_big_endian", replies_are_big_endian},
    {"only_a_read_proves_visibility", only_a_read_proves_visibility},
    {"words_land_whole", words_land_whole},
    {"requests_finish_while_both_sides_sleep", requests_finish_while_both_sides_sleep},
    {"sends_wait_for_a_receive_and_wake_a_sleeper", sends_wait_for_a_receive_and_wake_a_sleeper},
    {"datagrams_get_lost", datagrams_get_lost},
    {"unused_stale_pages_raise_no_alarm", unused_stale_pages_raise_no_alarm},
    {"everything_is_counted", everything_is_counted},
    {NULL, NULL},
};
