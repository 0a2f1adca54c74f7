/* Completion queues, and the channels that announce them. A channel is a pipe, because a peer can
 * open one through /proc; each event in it is the serial number of a queue. */
#include "nic.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct channel {
    struct ibv_comp_channel verbs;
    struct bell bell;
};

static struct completion_queue *queues;
static uint32_t serials;

static struct completion_ring *ring_of(const struct ibv_cq *verbs)
{
    return ring_at(home, ((const struct completion_queue *)verbs)->ring);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int ends[2];
    if (call_fails(__func__))
        return refuse(EMFILE);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    struct channel *channel = object_new(sizeof *channel);
    channel->verbs = (struct ibv_comp_channel){.context = context, .fd = ends[0]};
    nic_lock();
    channel->bell = (struct bell){ends[1], ++serials};
    nic_unlock();
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *verbs)
{
    if (call_fails(__func__) || still_in_use((unsigned)verbs->refcnt, "a completion channel"))
        return errno = EBUSY;
    close(verbs->fd);
    close(((struct channel *)verbs)->bell.descriptor);
    object_free(verbs);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *user_context,
                             struct ibv_comp_channel *channel, int vector)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    if (depth < 1 || (uint32_t)depth > settings.profile.completion_depth ||
        (uint32_t)vector >= settings.profile.completion_vectors)
        return refuse(EINVAL);
    struct completion_queue *queue = NULL;
    nic_lock();
    ring_id id = ring_allocate(sizeof(struct completion_ring) + depth * sizeof(struct completion));
    if (id != 0) {
        queue = object_new(sizeof *queue);
        queue->verbs.context = context;
        queue->verbs.channel = channel;
        queue->verbs.cq_context = user_context;
        queue->verbs.handle = ++serials;
        queue->verbs.cqe = depth;
        queue->ring = id;
        queue->next = queues;
        queues = queue;
        struct completion_ring *ring = ring_at(home, id);
        ring->depth = (uint32_t)depth;
        ring->serial = queue->verbs.handle;
        if (channel != NULL) {
            ring->bell = ((struct channel *)channel)->bell;
            channel->refcnt++;
            count_add(COUNT_COMPLETION_VECTOR, vector - (int64_t)count_of(COUNT_COMPLETION_VECTOR));
        }
    }
    nic_unlock();
    return queue != NULL ? &queue->verbs : refuse(ENOMEM);
}

int ibv_destroy_cq(struct ibv_cq *verbs)
{
    struct completion_queue *queue = (struct completion_queue *)verbs;
    if (call_fails(__func__) || still_in_use(queue->users, "a completion queue"))
        return errno = EBUSY;
    nic_lock();
    REQUIRE(queue->unacknowledged == 0,
            "destroying a completion queue with unacknowledged events blocks for ever");
    struct completion_queue **link = &queues;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    if (verbs->channel != NULL)
        verbs->channel->refcnt--;
    ring_free(queue->ring);
    nic_unlock();
    object_free(queue);
    return 0;
}

bool completion_push(struct completion_ring *ring, struct completion entry, bool solicited)
{
    uint64_t pushed = atomic_load(&ring->pushed);
    REQUIRE(pushed - atomic_load(&ring->polled) < ring->depth,
            "overrun of a completion queue of %u entries", ring->depth);
    ring->entries[pushed % ring->depth] = entry;
    atomic_store(&ring->pushed, pushed + 1);

    enum arming arming = atomic_load(&ring->arming);
    bool urgent = solicited || entry.report.status != IBV_WC_SUCCESS;
    if (arming == DISARMED || (arming == ARMED_FOR_SOLICITED && !urgent))
        return false;
    atomic_store(&ring->arming, DISARMED);
    return ring->bell.serial != 0;
}

void bell_ring(int descriptor, uint32_t queue_serial)
{
    REQUIRE(write(descriptor, &queue_serial, sizeof queue_serial) == sizeof queue_serial,
            "overrun of a completion channel");
}

void completion_push_home(struct ibv_cq *verbs, struct completion entry)
{
    struct completion_ring *ring = ring_of(verbs);
    station_lock(home);
    bool announce = completion_push(ring, entry, false);
    station_unlock(home);
    if (announce)
        bell_ring(ring->bell.descriptor, ring->serial);
}

/* All that an error leaves undefined is rubbish. */
struct completion completion_failed(uint64_t id, uint32_t number, enum ibv_wc_status status)
{
    struct completion entry = {.slots_returned = 0};
    memset(&entry.report, 0xa5, sizeof entry.report);
    entry.report.wr_id = id;
    entry.report.status = status;
    entry.report.qp_num = number;
    entry.report.vendor_err = 0;
    return entry;
}

/* False for a send completion whose queue pair is gone: mlx5 removes those. */
static bool return_slots(const struct completion *entry)
{
    if (entry->slots_returned == 0)
        return true;
    struct queue_pair *pair = queue_pair_find(entry->report.qp_num);
    if (pair != NULL && entry->slots_returned > pair->returned)
        pair->returned = entry->slots_returned;
    return pair != NULL;
}

int completions_poll(struct ibv_cq *verbs, int most, struct ibv_wc *reports)
{
    struct completion_ring *ring = ring_of(verbs);
    if (call_fails("ibv_poll_cq"))
        return -EIO;
    if (!wire_is_busy() && atomic_load(&ring->polled) == atomic_load(&ring->pushed))
        return 0;
    nic_lock();
    wire_run(ON_TIME);
    int count = 0;
    uint64_t polled = atomic_load(&ring->polled);
    for (; count < most && polled != atomic_load(&ring->pushed); polled++) {
        const struct completion *entry = &ring->entries[polled % ring->depth];
        if (return_slots(entry))
            reports[count++] = entry->report;
        if (entry->slots_returned == 0 && entry->report.status == IBV_WC_SUCCESS)
            count_add(COUNT_RECEIVES_COMPLETED, 1);
    }
    atomic_store(&ring->polled, polled);
    nic_unlock();
    return count;
}

int completions_arm(struct ibv_cq *verbs, int solicited_only)
{
    if (call_fails("ibv_req_notify_cq"))
        return EIO;
    /* The caller is about to sleep, and would leave its delayed work to the backstop. */
    if (wire_is_busy()) {
        nic_lock();
        wire_run(IN_A_HURRY);
        nic_unlock();
    }
    struct completion_ring *ring = ring_of(verbs);
    enum arming disarmed = DISARMED;
    if (solicited_only)
        atomic_compare_exchange_strong(&ring->arming, &disarmed, ARMED_FOR_SOLICITED);
    else
        atomic_store(&ring->arming, ARMED_FOR_ALL);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **verbs, void **user_context)
{
    if (call_fails(__func__)) {
        errno = EIO;
        return -1;
    }
    struct completion_queue *queue = NULL;
    while (queue == NULL) { /* a destroyed queue leaves its events behind */
        uint32_t serial;
        if (read(channel->fd, &serial, sizeof serial) != sizeof serial)
            return -1;
        nic_lock();
        for (queue = queues; queue != NULL && queue->verbs.handle != serial;)
            queue = queue->next;
        if (queue != NULL)
            queue->unacknowledged++;
        nic_unlock();
    }
    count_add(COUNT_COMPLETION_EVENTS, 1);
    *verbs = &queue->verbs;
    *user_context = queue->verbs.cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *verbs, unsigned count)
{
    struct completion_queue *queue = (struct completion_queue *)verbs;
    nic_lock();
    REQUIRE(count <= queue->unacknowledged, "more completion events are acknowledged than came");
    queue->unacknowledged -= count;
    nic_unlock();
}
