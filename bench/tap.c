#include "tap.h"

#include "nic_counts.h"

#include <infiniband/verbs.h>
#include <pthread.h>
#include <string.h>

enum {
    VAIN_POLLS = 16, /* more than an operation makes before it posts */
    MOST_INLINE = 512,
    MOST_SEND_QUEUES = 8,
    HOP_SHIFT = 32,
};

struct copied_request {
    struct ibv_send_wr request;
    struct ibv_sge buffer;
    char inline_data[MOST_INLINE];
};

/* The requests of one doorbell on their way out, or a completion on its way back. */
struct traveller {
    struct traveller *next;
    uint64_t due;
    struct ibv_qp *pair;
    struct ibv_cq *queue;
    struct ibv_wc completion;
    struct copied_request requests[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_context_ops nic;
static struct ibv_cq *send_queues[MOST_SEND_QUEUES];
static struct tap_span watched_here, watched_there;
static _Atomic uint64_t bytes_in_place;

static struct tap_clock unshared, *shared = &unshared;
static bool in_lockstep;
static int own_rank;
static pthread_t application;
static struct traveller *outbound, *homebound;

void tap_watch(struct tap_span here, struct tap_span there)
{
    watched_here = here;
    watched_there = there;
}

uint64_t tap_bytes_in_place(void)
{
    return bytes_in_place;
}

static bool holds(struct tap_span span, uint64_t address)
{
    return address - span.start < span.bytes;
}

static void count_in_place(const struct ibv_send_wr *request)
{
    const bool is_rdma =
        request->opcode == IBV_WR_RDMA_WRITE || request->opcode == IBV_WR_RDMA_READ;
    if (is_rdma && !(request->send_flags & IBV_SEND_INLINE) &&
        holds(watched_here, request->sg_list->addr) &&
        holds(watched_there, request->wr.rdma.remote_addr))
        bytes_in_place += request->sg_list->length;
}

/* Its place in send_queues, or else the first vacant one. */
static struct ibv_cq **place_of(const struct ibv_cq *queue)
{
    struct ibv_cq **place = send_queues;
    while (*place != NULL && *place != queue)
        require(++place < send_queues + MOST_SEND_QUEUES, "few completion queues");
    return place;
}

uint64_t tap_hops(void)
{
    return shared->state >> HOP_SHIFT;
}

static struct traveller *set_off(struct traveller **road, size_t requests)
{
    struct traveller *traveller =
        calloc(1, sizeof *traveller + requests * sizeof *traveller->requests);
    require(traveller != NULL, "enough memory");
    traveller->due = (shared->state++ >> HOP_SHIFT) + 1;
    shared->travelling++;
    while (*road != NULL)
        road = &(*road)->next;
    return *road = traveller;
}

static bool is_due(const struct traveller *traveller)
{
    return !in_lockstep || traveller->due <= tap_hops();
}

static void arrive(struct traveller **place)
{
    struct traveller *traveller = *place;
    *place = traveller->next;
    free(traveller);
    shared->state++;
    shared->travelling--;
}

static void hold_requests(struct ibv_qp *pair, const struct ibv_send_wr *list)
{
    size_t count = 0;
    for (const struct ibv_send_wr *each = list; each != NULL; each = each->next)
        count++;
    struct traveller *traveller = set_off(&outbound, count);
    traveller->pair = pair;
    for (struct copied_request *copy = traveller->requests; list != NULL;
         list = list->next, copy++) {
        copy->request = *list;
        copy->buffer = *list->sg_list;
        copy->request.sg_list = &copy->buffer;
        copy->request.next = list->next != NULL ? &copy[1].request : NULL;
        if (!(list->send_flags & IBV_SEND_INLINE))
            continue;
        require(copy->buffer.length <= MOST_INLINE, "a short inline request");
        memcpy(copy->inline_data, (const void *)copy->buffer.addr, copy->buffer.length);
        copy->buffer.addr = (uintptr_t)copy->inline_data;
    }
}

/* A calm NIC completes a request while it is posted. */
static void deliver_requests(void)
{
    while (outbound != NULL && is_due(outbound)) {
        struct ibv_send_wr *refused = NULL;
        struct ibv_cq *queue = outbound->pair->send_cq;
        require(nic.post_send(outbound->pair, &outbound->requests->request, &refused) == 0,
                "the NIC to take a request");
        for (struct ibv_wc completion; nic.poll_cq(queue, 1, &completion) == 1;) {
            struct traveller *traveller = set_off(&homebound, 0);
            traveller->queue = queue;
            traveller->completion = completion;
        }
        arrive(&outbound);
    }
}

/* The peer may pass a hop at any moment, so looking beyond one that is not due would reorder. */
static int deliver_completions(const struct ibv_cq *queue, int most, struct ibv_wc *completions)
{
    int count = 0;
    for (struct traveller **place = &homebound; *place != NULL && is_due(*place) && count < most;) {
        if ((*place)->queue == queue) {
            completions[count++] = (*place)->completion;
            arrive(place);
        } else {
            place = &(*place)->next;
        }
    }
    return count;
}

static void note_vain_poll(uint64_t state)
{
    static uint64_t last_state;
    static int polls;
    polls = state == last_state ? polls + 1 : 0;
    last_state = state;
    if (polls < VAIN_POLLS)
        return;
    shared->stuck_in[own_rank] = state;
    if (shared->stuck_in[1 - own_rank] == state && shared->travelling > 0)
        atomic_compare_exchange_strong(&shared->state, &state, state + (1ULL << HOP_SHIFT));
}

/* Only the application's polls for arrivals show that a rank is stuck: it makes them with the
 * agent's lock, so the agent is not in the middle of an active message. */
static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *completions)
{
    pthread_mutex_lock(&lock);
    const uint64_t state = shared->state;
    deliver_requests();
    int count = deliver_completions(queue, most, completions);
    if (count == 0)
        count = nic.poll_cq(queue, most, completions);
    if (count != 0)
        shared->state++;
    else if (*place_of(queue) == NULL && pthread_equal(pthread_self(), application))
        note_vain_poll(state);
    pthread_mutex_unlock(&lock);
    return count;
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *list, struct ibv_send_wr **refused)
{
    int error = 0;
    if (pair->qp_type != IBV_QPT_RC)
        return nic.post_send(pair, list, refused);
    pthread_mutex_lock(&lock);
    *place_of(pair->send_cq) = pair->send_cq;
    for (const struct ibv_send_wr *each = list; each != NULL; each = each->next) {
        require(each->num_sge == 1, "one buffer in a request");
        count_in_place(each);
    }
    if (in_lockstep)
        hold_requests(pair, list);
    else
        error = nic.post_send(pair, list, refused);
    pthread_mutex_unlock(&lock);
    return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(ibv_open_device) *real = NULL;
    *(void **)&real = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
    require(real != NULL, "libibverbs");
    struct ibv_context *context = real(device);
    if (context != NULL && context->ops.post_send != post_send) {
        nic = context->ops;
        context->ops.post_send = post_send;
        context->ops.poll_cq = poll_cq;
    }
    return context;
}

void tap_enter_lockstep(struct tap_clock *clock, int rank)
{
    require(nic.post_send != NULL, "an open device");
    pthread_mutex_lock(&lock);
    in_lockstep = true;
    shared = clock;
    own_rank = rank;
    application = pthread_self();
    pthread_mutex_unlock(&lock);
}

void tap_leave_lockstep(void)
{
    pthread_mutex_lock(&lock);
    in_lockstep = false;
    shared = &unshared;
    deliver_requests();
    pthread_mutex_unlock(&lock);
}
