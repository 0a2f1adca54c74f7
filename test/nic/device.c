/* The devices, each with one port; protection domains and address handles. */
#include "nic.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;
static unsigned contexts, domains_made;

static struct ibv_device devices[MOST_DEVICES];

static void load(void)
{
    settings_load();
    for (int i = 0; i < settings.port_count; i++) {
        struct ibv_device *device = &devices[i];
        const bool lacks_rc = settings.profile.lacks_rc;
        device->node_type = lacks_rc ? IBV_NODE_UNSPECIFIED : IBV_NODE_CA;
        device->transport_type = lacks_rc ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
        (void)snprintf(device->name, sizeof device->name, "strict%d", i);
        (void)snprintf(device->ibdev_path, sizeof device->ibdev_path, "%s/strict%d",
                       settings.sysfs != NULL ? settings.sysfs : "/sys/class/infiniband", i);
    }
}

const struct port *port_of(const struct ibv_context *context)
{
    return &settings.ports[context->device - devices];
}

enum count byte_count_of(const struct ibv_context *context)
{
    return (enum count)(COUNT_BYTES_ON_STRICT0 + (context->device - devices));
}

void nic_lock(void)
{
    pthread_mutex_lock(&lock);
}

void nic_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child starts without a device, and cannot disturb its parent's. */
static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    loaded = false;
    contexts = 0;
    settings.counts_file = NULL;
    station_forget();
    keys_forget();
    wire_forget();
    backstop_forget();
    counts_reset();
}

__attribute__((constructor)) static void start_up(void)
{
    pages_watch();
    pthread_atfork(NULL, NULL, forget_in_child);
}

void *refuse(int error)
{
    errno = error;
    return NULL;
}

void *object_new(size_t bytes)
{
    void *object = calloc(1, bytes);
    if (object == NULL)
        give_up("out of memory");
    count_add(COUNT_LIVE_OBJECTS, 1);
    return object;
}

void object_free(void *object)
{
    count_add(COUNT_LIVE_OBJECTS, -1);
    free(object);
}

bool still_in_use(unsigned users, const char *what)
{
    REQUIRE(users == 0 || a_call_has_failed(), "%s is destroyed while in use", what);
    return users != 0;
}

struct ibv_device **ibv_get_device_list(int *count)
{
    nic_lock();
    if (!loaded)
        load();
    loaded = true;
    nic_unlock();
    if (call_fails(__func__))
        return refuse(ENOMEM);
    struct ibv_device **list = object_new((MOST_DEVICES + 1) * sizeof(struct ibv_device *));
    const int present = settings.device == DEVICE_ABSENT ? 0 : settings.port_count;
    for (int i = 0; i < present; i++)
        list[i] = &devices[i];
    if (count != NULL)
        *count = present;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    object_free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(0x0200000000000001 + (uint64_t)(device - devices));
}

int ibv_fork_init(void)
{
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    int events = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    if (events < 0)
        return NULL;
    nic_lock();
    int error = station_open();
    struct ibv_context *context = NULL;
    if (error == 0) {
        context = object_new(sizeof *context);
        context->device = device;
        context->ops = (struct ibv_context_ops){.poll_cq = completions_poll,
                                                .req_notify_cq = completions_arm,
                                                .post_srq_recv = receives_post_shared,
                                                .post_send = requests_post,
                                                .post_recv = receives_post};
        context->cmd_fd = -1;
        context->async_fd = events;
        context->num_comp_vectors = (int)settings.profile.completion_vectors;
        contexts++;
    } else {
        close(events);
    }
    nic_unlock();
    return error == 0 ? context : refuse(error);
}

int ibv_close_device(struct ibv_context *context)
{
    nic_lock();
    events_close(context);
    close(context->async_fd);
    object_free(context);
    bool last = --contexts == 0;
    if (last)
        peers_close_bells();
    nic_unlock();
    if (last)
        backstop_stop();
    return call_fails(__func__) ? -1 : 0;
}

static const enum ibv_atomic_cap atomic_caps[] = {
    [ATOMICS_NONE] = IBV_ATOMIC_NONE, [ATOMICS_HCA] = IBV_ATOMIC_HCA, [ATOMICS_BIG_ENDIAN] = 64};

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    if (call_fails(__func__))
        return errno = EIO;
    const struct profile *profile = &settings.profile;
    const bool has_rc = settings.device != DEVICE_WITHOUT_RC && !profile->lacks_rc;
    const int reads = has_rc ? (int)profile->reads_accepted : 0;
    *attributes = (struct ibv_device_attr){
        .fw_ver = "1",
        .node_guid = ibv_get_device_guid(context->device),
        .vendor_id = settings.device == DEVICE_SOFT_ROCE ? 0xffffff : profile->vendor,
        .max_mr_size = UINT64_MAX,
        .page_size_cap = PAGE_BYTES,
        .max_qp = (int)profile->queue_pairs,
        .max_qp_wr = (int)profile->queue_depth,
        .device_cap_flags = reads > 0 ? IBV_DEVICE_RC_RNR_NAK_GEN : 0,
        .max_sge = (int)profile->sges,
        .max_sge_rd = (int)profile->read_sges,
        .max_cq = ENDPOINT_SLOTS,
        .max_cqe = (int)profile->completion_depth,
        .max_mr = KEY_SLOTS,
        .max_pd = KEY_SLOTS,
        .max_qp_rd_atom = reads,
        .max_res_rd_atom = reads * (int)profile->queue_pairs,
        .max_qp_init_rd_atom = has_rc ? (int)profile->reads_in_flight : 0,
        .atomic_cap = atomic_caps[profile->atomics],
        .max_ah = INT32_MAX,
        .max_srq = profile->shared_queue_depth > 0 ? ENDPOINT_SLOTS : 0,
        .max_srq_wr = (int)profile->shared_queue_depth,
        .max_srq_sge = profile->sges < MOST_RECEIVE_SGES ? (int)profile->sges : MOST_RECEIVE_SGES,
        .max_pkeys = (uint16_t)profile->pkey_slots,
        .phys_port_cnt = 1,
    };
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    struct domain *domain = object_new(sizeof *domain);
    nic_lock();
    domain->verbs = (struct ibv_pd){.context = context, .handle = ++domains_made};
    events_open(context);
    station_lock(home);
    home->mtu = settings.profile.mtu;
    station_unlock(home);
    nic_unlock();
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *verbs)
{
    if (call_fails(__func__) || still_in_use(((struct domain *)verbs)->users, "a domain"))
        return errno = EBUSY;
    object_free(verbs);
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *route)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    struct address_handle *handle = object_new(sizeof *handle);
    handle->verbs = (struct ibv_ah){.context = domain->context, .pd = domain};
    handle->lid = route_to_lid(port_of(domain->context), route);
    nic_lock();
    ((struct domain *)domain)->users++;
    nic_unlock();
    return &handle->verbs;
}

int ibv_destroy_ah(struct ibv_ah *verbs)
{
    if (call_fails(__func__))
        return errno = EBUSY;
    nic_lock();
    bool busy = still_in_use(((struct address_handle *)verbs)->requests, "an address handle");
    if (!busy) {
        ((struct domain *)verbs->pd)->users--;
        object_free(verbs);
    }
    nic_unlock();
    return busy ? errno = EBUSY : 0;
}
