/* When each request takes effect: as late, and as far out of order, as a device may make it. */
#include "nic.h"
#include "strict_nic.h"

#include <stdlib.h>
#include <time.h>

enum {
    SHORT_DELAY = 4000, /* nanoseconds, like the next two */
    SILENCE_RETRY = 200000,
    ACK_TIMEOUT_UNIT = 4096,
    LARGEST_LATE_WRITE = 1 << 16,
    RETRY_FOR_EVER = 7,
    WORD = 8,
};

static struct queue_pair *_Atomic busy_pairs;
static uint64_t now;
static bool hurried, hung;

static void read_clock(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool mischief(struct queue_pair *pair)
{
    return roll_percent(&pair->dice, settings.profile.mischief_percent);
}

/* Mostly short, for speed; sometimes long enough for other processes to act meanwhile. */
static uint64_t later(struct queue_pair *pair, uint32_t long_percent)
{
    bool is_long = roll_percent(&pair->dice, long_percent);
    return now + 1 + roll_below(&pair->dice, is_long ? settings.longest_delay : SHORT_DELAY);
}

static uint64_t perhaps_later(struct queue_pair *pair)
{
    return mischief(pair) ? later(pair, 5) : 0;
}

static bool is_due(uint64_t due)
{
    return hurried || due <= now;
}

/* An offset that splits no aligned word of the target. */
static uint32_t any_cut(struct queue_pair *pair, const struct request *request)
{
    uint64_t start = request->remote_address;
    uint64_t cut = (start + roll_below(&pair->dice, request->bytes)) / WORD * WORD;
    return cut > start ? (uint32_t)(cut - start) : 0;
}

static void cut_into_pieces(struct queue_pair *pair, struct request *request)
{
    request->pieces[0] = (struct piece){0, request->bytes};
    request->piece_count = 1;
    if (request->bytes <= WORD || !mischief(pair))
        return;
    uint32_t one = any_cut(pair, request);
    uint32_t other = any_cut(pair, request);
    uint32_t cuts[] = {0, one < other ? one : other, one < other ? other : one, request->bytes};
    request->piece_count = 0;
    for (int i = 0; i < PIECES; i++) {
        if (cuts[i] == cuts[i + 1])
            continue;
        int last = request->piece_count++;
        uint64_t place = roll_below(&pair->dice, (uint64_t)last + 1);
        request->pieces[last] = request->pieces[place];
        request->pieces[place] = (struct piece){cuts[i], cuts[i + 1] - cuts[i]};
    }
    count_add(COUNT_SCRAMBLED, request->piece_count > 1);
}

void wire_schedule(struct queue_pair *pair, struct request *request)
{
    read_clock();
    request->due = perhaps_later(pair);
    request->earliest = now + (uint64_t)1000 * port_of(pair->verbs.context)->latency;
    if (!is_send(request))
        cut_into_pieces(pair, request);
    if (!pair->busy) {
        pair->busy = true;
        pair->next_busy = busy_pairs;
        busy_pairs = pair;
    }
}

enum which_writes { DUE_WRITES, ALL_WRITES };

static bool order_is_relaxed(void)
{
    return settings.profile.write_order == ORDER_RELAXED;
}

static void land(struct queue_pair *pair, enum which_writes which)
{
    struct late_write *kept = NULL;
    for (struct late_write **link = &pair->late_first; *link != NULL;) {
        struct late_write *write = *link;
        if (which == ALL_WRITES || is_due(write->due)) {
            count_add(COUNT_OVERTAKEN_WRITES, kept != NULL);
            responder_land(pair, write);
            *link = write->next;
            free(write);
        } else if (order_is_relaxed()) {
            kept = write;
            link = &write->next;
        } else {
            return;
        }
    }
    pair->late_last = kept;
}

static void retire(struct queue_pair *pair)
{
    while (pair->retired != pair->issued && request_at(pair, pair->retired)->done) {
        const struct request *request = request_at(pair, pair->retired++);
        if (!(request->flags & IBV_SEND_SIGNALED))
            continue;
        enum ibv_wc_opcode opcode = is_send(request) ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
        if (is_read(request))
            opcode = IBV_WC_RDMA_READ;
        if (is_atomic(request))
            opcode =
                request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD;
        struct ibv_wc report = {.wr_id = request->id,
                                .opcode = opcode,
                                .byte_len = is_read(request) ? request->bytes : 0,
                                .qp_num = pair->verbs.qp_num};
        completion_push_home(pair->verbs.send_cq, (struct completion){report, pair->retired});
    }
}

static void drop_requests(struct queue_pair *pair)
{
    land(pair, ALL_WRITES);
    for (uint64_t i = pair->retired; i != pair->posted; i++)
        request_finish(request_at(pair, i));
    pair->issued = pair->posted;
    pair->reads_in_flight = pair->not_ready_retries = 0;
    pair->silent_since = pair->retry_at = 0;
}

void wire_fail_requests(struct queue_pair *pair, enum ibv_wc_status status)
{
    drop_requests(pair);
    for (; pair->retired != pair->posted; status = IBV_WC_WR_FLUSH_ERR) {
        uint64_t id = request_at(pair, pair->retired++)->id;
        struct completion entry = completion_failed(id, pair->verbs.qp_num, status);
        entry.slots_returned = pair->retired;
        completion_push_home(pair->verbs.send_cq, entry);
    }
}

void wire_fail(struct queue_pair *pair, enum ibv_wc_status status)
{
    station_lock(home);
    bool first = pair->endpoint->state != IBV_QPS_ERR;
    pair->endpoint->state = IBV_QPS_ERR;
    station_unlock(home);
    pair->sends_halted = false;
    wire_fail_requests(pair, status);
    if (first)
        receives_flush(pair);
}

static bool has_work(const struct queue_pair *pair)
{
    return pair->retired != pair->posted || pair->late_first != NULL;
}

static void drop_idle_pairs(void)
{
    struct queue_pair *kept = NULL;
    for (struct queue_pair *pair = busy_pairs, *next; pair != NULL; pair = next) {
        next = pair->next_busy;
        pair->busy = has_work(pair);
        if (pair->busy) {
            pair->next_busy = kept;
            kept = pair;
        }
    }
    busy_pairs = kept;
}

void wire_abandon(struct queue_pair *pair)
{
    drop_requests(pair);
    pair->returned = pair->retired = pair->posted;
    drop_idle_pairs();
}

static void suffer_silence(struct queue_pair *pair)
{
    const struct ibv_qp_attr *attributes = &pair->attributes;
    uint64_t patience =
        ((uint64_t)ACK_TIMEOUT_UNIT << attributes->timeout) * (attributes->retry_cnt + 1U);
    if (pair->silent_since == 0)
        pair->silent_since = now;
    pair->retry_at = now + SILENCE_RETRY;
    if (attributes->timeout != 0 && now - pair->silent_since > patience)
        wire_fail(pair, IBV_WC_RETRY_EXC_ERR);
}

/* The timer's code doubles the wait every second step, from 10 microseconds; 0 is the longest. */
static void suffer_not_ready(struct queue_pair *pair, uint32_t timer)
{
    count_add(COUNT_RECEIVER_NOT_READY, 1);
    pair->silent_since = 0;
    pair->retry_at = now + ((uint64_t)10000 << (timer == 0 ? 16 : timer / 2));
    if (pair->attributes.rnr_retry != RETRY_FOR_EVER &&
        pair->not_ready_retries++ == pair->attributes.rnr_retry)
        wire_fail(pair, IBV_WC_RNR_RETRY_EXC_ERR);
}

static bool went_through(struct queue_pair *pair, enum outcome outcome)
{
    if (outcome == DELIVERED)
        pair->silent_since = 0;
    else if (outcome == REFUSED)
        wire_fail(pair, IBV_WC_REM_ACCESS_ERR);
    else
        suffer_silence(pair);
    return outcome == DELIVERED;
}

/* Again, since the pages may have been replaced after the post. */
static void require_memory(const struct queue_pair *pair, const struct request *request)
{
    if (!(request->flags & IBV_SEND_INLINE))
        require_local_keys(home, request->sges, request->sge_count, pair->verbs.pd->handle, 0);
}

/* True once the last piece has moved. */
static bool move_pieces(struct queue_pair *pair, struct request *request)
{
    while (request->piece_count > 0 && is_due(request->due)) {
        require_memory(pair, request);
        struct piece piece = request->pieces[request->piece_count - 1];
        if (!went_through(pair, responder_move(pair, request, piece)))
            return false;
        if (--request->piece_count > 0)
            request->due = perhaps_later(pair);
    }
    return request->piece_count == 0;
}

static bool acknowledge_early(struct queue_pair *pair, const struct request *request)
{
    if (!went_through(pair, responder_admit(pair, request)))
        return false;
    struct late_write *write = malloc(sizeof *write + request->bytes);
    if (write == NULL)
        give_up("out of memory");
    *write = (struct late_write){.due = later(pair, 25),
                                 .address = request->remote_address,
                                 .key = request->remote_key,
                                 .bytes = request->bytes};
    require_memory(pair, request);
    (void)station_copy(home, FROM_STATION, span_at((uintptr_t)write->data, write->bytes),
                       span_of(request->sges, request->sge_count, 0, request->bytes));
    *(pair->late_first == NULL ? &pair->late_first : &pair->late_last->next) = write;
    pair->late_last = write;
    count_add(COUNT_EARLY_COMPLETIONS, 1);
    return true;
}

static bool issue_message(struct queue_pair *pair, const struct request *request)
{
    uint32_t timer = 0;
    require_memory(pair, request);
    enum outcome outcome = responder_receive(pair, request, &timer);
    if (outcome != NOT_READY) {
        pair->not_ready_retries = 0;
        return went_through(pair, outcome);
    }
    suffer_not_ready(pair, timer);
    return false;
}

static bool issue_datagram(struct queue_pair *pair, const struct request *request)
{
    uint32_t timer;
    require_memory(pair, request);
    if (roll_percent(&pair->dice, settings.profile.loss_percent) ||
        responder_receive(pair, request, &timer) != DELIVERED)
        count_add(COUNT_LOST_DATAGRAMS, 1);
    return true;
}

static bool may_be_late(const struct request *request)
{
    return request->opcode == IBV_WR_RDMA_WRITE && request->bytes > 0 &&
           request->bytes <= LARGEST_LATE_WRITE && request->piece_count == 1 &&
           request->pieces[0].bytes == request->bytes;
}

static bool issue_write_or_send(struct queue_pair *pair, struct request *request)
{
    if (pair->verbs.qp_type == IBV_QPT_UD)
        return issue_datagram(pair, request);
    if (may_be_late(request) && !hurried && mischief(pair))
        return acknowledge_early(pair, request);
    if (request->bytes > 0 && !order_is_relaxed())
        land(pair, ALL_WRITES);
    if (!move_pieces(pair, request))
        return false;
    if (request->opcode == IBV_WR_RDMA_WRITE) {
        count_add(COUNT_OVERTAKEN_WRITES, request->bytes > 0 && pair->late_first != NULL);
        return true;
    }
    land(pair, ALL_WRITES); /* a receive's completion follows all earlier data, in any order */
    return issue_message(pair, request);
}

static bool issue_read(struct queue_pair *pair, struct request *request)
{
    if (pair->reads_in_flight == pair->attributes.max_rd_atomic)
        return false;
    if (request->bytes > 0)
        land(pair, ALL_WRITES);
    /* Without a fence, an atomic may take effect before the READs and atomics ahead of it. */
    if (is_atomic(request) && pair->reads_in_flight > 0 && !move_pieces(pair, request))
        return false;
    request->due = perhaps_later(pair);
    pair->reads_in_flight++;
    return true;
}

/* READs finish in order, so the oldest request is the one that has been overtaken. */
static void hold_back_overtaken_read(struct queue_pair *pair)
{
    struct request *oldest = request_at(pair, pair->retired);
    count_add(COUNT_OVERTAKEN_READS, 1);
    if (oldest->due < now + SHORT_DELAY)
        oldest->due = later(pair, 50);
}

static bool issue_next(struct queue_pair *pair)
{
    if (pair->issued == pair->posted)
        return false;
    struct request *request = request_at(pair, pair->issued);
    bool held = request->doomed || request->flags & IBV_SEND_FENCE;
    if (now < request->earliest || !is_due(request->due) || (held && pair->reads_in_flight > 0))
        return false;
    if (request->doomed) {
        /* InfiniBand halts only the sends of a datagram pair; Soft-RoCE stops it whole. */
        pair->sends_halted = pair->verbs.qp_type == IBV_QPT_UD && !settings.profile.ethernet;
        (pair->sends_halted ? wire_fail_requests : wire_fail)(pair, IBV_WC_GENERAL_ERR);
        return false;
    }
    if (!(is_read(request) ? issue_read(pair, request) : issue_write_or_send(pair, request)))
        return false;
    pair->issued++;
    if (!is_read(request)) {
        request_finish(request);
        if (pair->reads_in_flight > 0)
            hold_back_overtaken_read(pair);
    }
    return true;
}

static bool finish_oldest_read(struct queue_pair *pair)
{
    if (pair->reads_in_flight == 0)
        return false;
    struct request *request = request_at(pair, pair->retired);
    if (!move_pieces(pair, request))
        return false;
    request_finish(request);
    pair->reads_in_flight--;
    return true;
}

void strict_nic_hang(void)
{
    nic_lock();
    hung = true;
    nic_unlock();
}

void wire_run(enum pace pace)
{
    if (hung)
        return;
    read_clock();
    hurried = pace == IN_A_HURRY;
    for (struct queue_pair *pair = busy_pairs; pair != NULL; pair = pair->next_busy) {
        land(pair, DUE_WRITES);
        while (pair->retry_at <= now &&
               (finish_oldest_read(pair) || (pair->retry_at <= now && issue_next(pair))))
            retire(pair);
    }
    drop_idle_pairs();
    if (wire_is_busy())
        backstop_set();
}

bool wire_is_busy(void)
{
    return atomic_load_explicit(&busy_pairs, memory_order_relaxed) != NULL;
}

void wire_forget(void)
{
    busy_pairs = NULL;
}
