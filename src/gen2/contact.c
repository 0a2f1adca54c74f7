#include "gen2/contact.h"

#include "util/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    PROTOCOL = 0x63337201,
    QUEUE_KEY = 0x63337261,
    SEND_SLOTS = 32,
    ROUTE_HEADER_BYTES = 40, /* in front of every datagram that arrives */
};

#define RECEIVE_MARK (UINT64_C(1) << 63)
#define FIRST_PAUSE (4 * CH3RMA_MILLISECOND)
#define LONGEST_PAUSE (256 * CH3RMA_MILLISECOND)

struct datagram {
    char route_header[ROUTE_HEADER_BYTES];
    struct ch3rma_greeting greeting;
};

static struct {
    struct ch3rma_net_region region; /* the send slots, then the receives */
    struct datagram *datagrams;
    struct ibv_cq *departures;
    struct ibv_qp *pair;
    struct ch3rma_net_address self;
    uint32_t send_slots;
} contact;

/* The lock covers this, and the send slots. No other is taken under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct ibv_ah *routes[SEND_SLOTS]; /* of the datagrams that have not left yet */
    uint64_t awaited_call;
    bool answered;
    struct ch3rma_greeting answer;
} shared;

static int post_receive(uint64_t index)
{
    struct ibv_sge buffer = {.addr = (uintptr_t)&contact.datagrams[index],
                             .length = sizeof(struct datagram),
                             .lkey = contact.region.local_key};
    struct ibv_recv_wr request = {.wr_id = RECEIVE_MARK | index, .sg_list = &buffer, .num_sge = 1};
    struct ibv_recv_wr *refused = NULL;
    return ibv_post_recv(contact.pair, &request, &refused);
}

static int start_pair(void)
{
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = ch3rma_device.port.partition_index,
                               .port_num = (uint8_t)ch3rma_device.port.number,
                               .qkey = QUEUE_KEY};
    int error = ibv_modify_qp(contact.pair, &next,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    next.qp_state = IBV_QPS_RTR;
    if (error == 0)
        error = ibv_modify_qp(contact.pair, &next, IBV_QP_STATE);
    next.qp_state = IBV_QPS_RTS;
    if (error == 0)
        error = ibv_modify_qp(contact.pair, &next, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return error;
}

static ch3rma_status make_pair(struct ibv_cq *arrivals, uint32_t receives)
{
    contact.departures =
        ibv_create_cq(ch3rma_device.context, (int)contact.send_slots, NULL, NULL, 0);
    if (contact.departures == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion queue", errno);
    struct ibv_qp_init_attr wanted = {.send_cq = contact.departures,
                                      .recv_cq = arrivals,
                                      .qp_type = IBV_QPT_UD,
                                      .cap = {.max_send_wr = contact.send_slots,
                                              .max_recv_wr = receives,
                                              .max_send_sge = 1,
                                              .max_recv_sge = 1}};
    contact.pair = ibv_create_qp(ch3rma_device.domain, &wanted);
    if (contact.pair == NULL)
        return CH3RMA_DEVICE_FAIL("make a datagram queue pair", errno);
    int error = start_pair();
    for (uint32_t i = 0; i < receives && error == 0; i++)
        error = post_receive(contact.send_slots + i);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("start its datagram queue pair", error);
}

ch3rma_status ch3rma_contact_open(struct ibv_cq *arrivals, uint32_t receives)
{
    contact.send_slots = ch3rma_at_most(SEND_SLOTS, ch3rma_device.queue_depth);
    const size_t bytes = (size_t)(contact.send_slots + receives) * sizeof(struct datagram);
    ch3rma_status status = ch3rma_net_region_open(&contact.region, bytes, CH3RMA_ACCESS_LOCAL);
    contact.datagrams = (struct datagram *)contact.region.start;
    if (status == CH3RMA_OK)
        status = make_pair(arrivals, receives);
    if (status != CH3RMA_OK)
        return status;
    contact.self = (struct ch3rma_net_address){.queue_pair = contact.pair->qp_num,
                                               .lid = ch3rma_device.port.lid,
                                               .token = (uint16_t)(ch3rma_now() >> 8)};
    memcpy(contact.self.gid, ch3rma_device.port.gid, sizeof contact.self.gid);
    return CH3RMA_OK;
}

static void free_slot(uint64_t slot)
{
    if (shared.routes[slot] != NULL)
        ch3rma_device_check_release("an address handle", ibv_destroy_ah(shared.routes[slot]));
    shared.routes[slot] = NULL;
}

void ch3rma_contact_close(void)
{
    if (contact.pair != NULL)
        ch3rma_device_check_release("a queue pair", ibv_destroy_qp(contact.pair));
    if (contact.departures != NULL)
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(contact.departures));
    for (uint32_t slot = 0; slot < SEND_SLOTS; slot++)
        free_slot(slot);
    ch3rma_net_region_close(&contact.region);
    memset(&contact, 0, sizeof contact);
}

struct ch3rma_net_address ch3rma_contact_address(void)
{
    return contact.self;
}

/* A datagram that fails stops the send queue. Some devices stop the whole pair, for good: then its
 * receives fail too, and ch3rma_contact_receive gives up. */
static int resume_sending(void)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr unused;
    const int error = ibv_query_qp(contact.pair, &now, IBV_QP_STATE, &unused);
    if (error != 0 || now.qp_state != IBV_QPS_SQE)
        return error;
    return ibv_modify_qp(contact.pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS},
                         IBV_QP_STATE);
}

static int reap_departures(void)
{
    struct ibv_wc polled[SEND_SLOTS];
    bool halted = false;
    const int count = ibv_poll_cq(contact.departures, SEND_SLOTS, polled);
    for (int i = 0; i < count; i++) {
        free_slot(polled[i].wr_id);
        halted |= polled[i].status != IBV_WC_SUCCESS;
    }
    if (halted)
        return resume_sending();
    return count < 0 ? EIO : 0;
}

static int post_slot(uint32_t slot, const struct ch3rma_net_address *peer)
{
    struct ibv_ah_attr route = ch3rma_device_route(peer);
    shared.routes[slot] = ibv_create_ah(ch3rma_device.domain, &route);
    if (shared.routes[slot] == NULL)
        return errno != 0 ? errno : EHOSTUNREACH;
    struct ibv_sge buffer = {.addr = (uintptr_t)&contact.datagrams[slot].greeting,
                             .length = sizeof(struct ch3rma_greeting),
                             .lkey = contact.region.local_key};
    struct ibv_send_wr request = {.wr_id = slot,
                                  .sg_list = &buffer,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {.ah = shared.routes[slot],
                                            .remote_qpn = peer->queue_pair,
                                            .remote_qkey = QUEUE_KEY}};
    struct ibv_send_wr *refused = NULL;
    const int error = ibv_post_send(contact.pair, &request, &refused);
    if (error != 0)
        free_slot(slot);
    return error;
}

/* Returns 0 or an errno value. Either way the greeting may be lost. */
static int send_greeting(const struct ch3rma_net_address *peer, struct ch3rma_greeting *greeting)
{
    greeting->protocol = PROTOCOL;
    greeting->token = peer->token;
    greeting->sender = contact.self;
    pthread_mutex_lock(&lock);
    int error = reap_departures();
    uint32_t slot = 0;
    while (slot < contact.send_slots && shared.routes[slot] != NULL)
        slot++;
    if (error == 0 && slot < contact.send_slots) {
        contact.datagrams[slot].greeting = *greeting;
        error = post_slot(slot, peer);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

/* Calls are numbered by the clock, which also gives each connection its first packet number. */
static uint64_t begin_call(void)
{
    const uint64_t now = ch3rma_now();
    pthread_mutex_lock(&lock);
    const uint64_t call = now > shared.awaited_call ? now : shared.awaited_call + 1;
    shared.awaited_call = call;
    shared.answered = false;
    pthread_mutex_unlock(&lock);
    return call;
}

static bool take_answer(struct ch3rma_greeting *answer)
{
    pthread_mutex_lock(&lock);
    const bool answered = shared.answered;
    if (answered)
        *answer = shared.answer;
    pthread_mutex_unlock(&lock);
    return answered;
}

static void leave_answer(const struct ch3rma_greeting *answer)
{
    pthread_mutex_lock(&lock);
    if (answer->call == shared.awaited_call && !shared.answered) {
        shared.answer = *answer;
        shared.answer.reason[sizeof answer->reason - 1] = '\0';
        shared.answered = true;
    }
    pthread_mutex_unlock(&lock);
}

ch3rma_status ch3rma_contact_call(const struct ch3rma_net_address *peer, struct ch3rma_endpoint end,
                                  void (*idle)(void), struct ch3rma_greeting *welcome)
{
    struct ch3rma_greeting hello = {
        .kind = CH3RMA_GREETING_HELLO, .call = begin_call(), .end = end};
    const uint64_t start = ch3rma_now();
    uint64_t next_hello = start;
    uint64_t pause = FIRST_PAUSE;
    int error = 0; /* of the latest hello: finding a route can fail for a while */
    while (!take_answer(welcome)) {
        const uint64_t now = ch3rma_now();
        if (ch3rma_device_fault() != NULL)
            return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s", ch3rma_device_fault());
        if (now - start > ch3rma_settings.timeout && error != 0)
            return CH3RMA_DEVICE_FAIL("reach it", error);
        if (now - start > ch3rma_settings.timeout)
            return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no answer within %.3g s (CH3RMA_TIMEOUT)",
                               (double)ch3rma_settings.timeout / (double)CH3RMA_SECOND);
        if (now >= next_hello) {
            error = send_greeting(peer, &hello);
            next_hello = ch3rma_now() + pause;
            pause = pause < LONGEST_PAUSE ? 2 * pause : pause;
        }
        idle();
    }
    if (welcome->kind == CH3RMA_GREETING_REFUSAL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "it refused: %s", welcome->reason);
    return CH3RMA_OK;
}

bool ch3rma_contact_owns(const struct ibv_wc *arrival)
{
    return (arrival->wr_id & RECEIVE_MARK) != 0;
}

bool ch3rma_contact_receive(const struct ibv_wc *arrival, struct ch3rma_greeting *hello)
{
    const uint64_t index = arrival->wr_id & ~RECEIVE_MARK;
    *hello = contact.datagrams[index].greeting;
    if (arrival->status == IBV_WC_WR_FLUSH_ERR || post_receive(index) != 0)
        ch3rma_device_give_up("it cannot receive datagrams");
    if (arrival->status != IBV_WC_SUCCESS || arrival->byte_len != sizeof(struct datagram) ||
        hello->protocol != PROTOCOL || hello->token != contact.self.token)
        return false;
    if (hello->kind != CH3RMA_GREETING_HELLO)
        leave_answer(hello);
    return hello->kind == CH3RMA_GREETING_HELLO;
}

void ch3rma_contact_welcome(const struct ch3rma_greeting *hello, struct ch3rma_endpoint end)
{
    struct ch3rma_greeting welcome = {
        .kind = CH3RMA_GREETING_WELCOME, .call = hello->call, .end = end};
    (void)send_greeting(&hello->sender, &welcome);
}

void ch3rma_contact_refuse(const struct ch3rma_greeting *hello, const char *reason)
{
    struct ch3rma_greeting refusal = {.kind = CH3RMA_GREETING_REFUSAL, .call = hello->call};
    (void)snprintf(refusal.reason, sizeof refusal.reason, "%s", reason);
    (void)send_greeting(&hello->sender, &refusal);
}
