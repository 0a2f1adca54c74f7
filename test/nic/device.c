/* The one device, its one port, protection domains and address handles. */
#include "nic.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port

enum { ETHERNET_GIDS = 6, GID_BYTES = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool loaded;
static unsigned contexts, domains_made;

static struct ibv_device the_device = {
    .node_type = IBV_NODE_CA,
    .transport_type = IBV_TRANSPORT_IB,
    .name = "strict0",
    .dev_name = "uverbs0",
    .dev_path = "/sys/class/infiniband_verbs/strict0",
    .ibdev_path = "/sys/class/infiniband/strict0",
};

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
        settings_load();
    loaded = true;
    nic_unlock();
    if (call_fails(__func__))
        return refuse(ENOMEM);
    struct ibv_device **list = object_new(2 * sizeof(struct ibv_device *));
    list[0] = settings.device == DEVICE_ABSENT ? NULL : &the_device;
    if (count != NULL)
        *count = list[0] != NULL;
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
    (void)device;
    return htobe64(0x0200000000000001);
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
        context->num_comp_vectors = 1;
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

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    if (call_fails(__func__))
        return errno = EIO;
    const struct profile *profile = &settings.profile;
    int reads = settings.device == DEVICE_WITHOUT_RC ? 0 : (int)profile->reads_in_flight;
    *attributes = (struct ibv_device_attr){
        .fw_ver = "1",
        .node_guid = ibv_get_device_guid(context->device),
        .vendor_id = settings.device == DEVICE_SOFT_ROCE ? 0xffffff : 0,
        .max_mr_size = UINT64_MAX,
        .page_size_cap = PAGE_BYTES,
        .max_qp = ENDPOINT_SLOTS,
        .max_qp_wr = (int)profile->queue_depth,
        .device_cap_flags = reads > 0 ? IBV_DEVICE_RC_RNR_NAK_GEN : 0,
        .max_sge = (int)profile->sges,
        .max_sge_rd = (int)profile->read_sges,
        .max_cq = ENDPOINT_SLOTS,
        .max_cqe = (int)profile->completion_depth,
        .max_mr = KEY_SLOTS,
        .max_pd = KEY_SLOTS,
        .max_qp_rd_atom = reads,
        .max_res_rd_atom = reads * ENDPOINT_SLOTS,
        .max_qp_init_rd_atom = reads,
        .atomic_cap = IBV_ATOMIC_NONE,
        .max_ah = INT32_MAX,
        .max_srq = ENDPOINT_SLOTS,
        .max_srq_wr = (int)profile->shared_queue_depth,
        .max_srq_sge = profile->sges < MOST_RECEIVE_SGES ? (int)profile->sges : MOST_RECEIVE_SGES,
        .max_pkeys = PARTITIONS,
        .phys_port_cnt = 1,
    };
    return 0;
}

bool route_is_open(const struct station *station)
{
    return settings.device != DEVICE_PORT_DOWN && !atomic_load(&home->cut) &&
           !atomic_load(&station->cut);
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *result)
{
    (void)context;
    if (call_fails(__func__))
        return errno = EIO;
    if (port != PORT)
        return errno = EINVAL;
    bool ethernet = settings.profile.ethernet;
    struct ibv_port_attr attributes = {
        .state = route_is_open(home) ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = settings.profile.mtu,
        .gid_tbl_len = ethernet ? ETHERNET_GIDS : 1,
        .max_msg_sz = settings.profile.message_bytes,
        .pkey_tbl_len = PARTITIONS,
        .lid = ethernet ? 0 : home_lid(),
        .sm_lid = ethernet ? 0 : 1,
        .active_width = 2,
        .active_speed = 32,
        .phys_state = route_is_open(home) ? 5 : 3,
        .link_layer = ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = ethernet ? IBV_QPF_GRH_REQUIRED : 0,
    };
    memcpy(result, &attributes, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

/* On Ethernet the table has gaps, and the best entry, RoCE v2 over IPv4, is neither first nor last.
 * The last two bytes of each GID are the process's LID. */
static int describe_gid(uint32_t port, uint32_t index, struct ibv_gid_entry *entry)
{
    static const uint8_t link_local[GID_BYTES] = {0xfe, 0x80, [8] = 2};
    static const uint8_t ipv4[GID_BYTES] = {[10] = 0xff, 0xff, 198, 18};
    bool ethernet = settings.profile.ethernet;
    if (port != PORT || index >= (ethernet ? ETHERNET_GIDS : 1))
        return EINVAL;
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port};
    if (index % 3 == 2)
        return ENODATA;
    if (ethernet)
        entry->gid_type = index % 3 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    memcpy(entry->gid.raw, index < 3 ? link_local : ipv4, GID_BYTES);
    entry->gid.raw[GID_BYTES - 2] = (uint8_t)(home_lid() >> 8);
    entry->gid.raw[GID_BYTES - 1] = (uint8_t)home_lid();
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_bytes)
{
    (void)context;
    if (call_fails("ibv_query_gid_ex"))
        return EIO;
    return flags != 0 || entry_bytes < sizeof *entry ? EINVAL : describe_gid(port, index, entry);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
    (void)context;
    struct ibv_gid_entry entry;
    if (call_fails(__func__) || describe_gid(port, (uint32_t)index, &entry) == EINVAL) {
        errno = EINVAL;
        return -1;
    }
    *gid = entry.gid;
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key)
{
    (void)context;
    if (call_fails(__func__) || port != PORT || index < 0 || index >= PARTITIONS) {
        errno = EINVAL;
        return -1;
    }
    *key = htobe16(index == 0 ? 0xffff : 0x8001);
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 wanted)
{
    __be16 key;
    for (int index = 0; ibv_query_pkey(context, port, index, &key) == 0; index++)
        if (key == wanted)
            return index;
    return -1;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    struct domain *domain = object_new(sizeof *domain);
    nic_lock();
    domain->verbs = (struct ibv_pd){.context = context, .handle = ++domains_made};
    events_open(context);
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

uint16_t route_to_lid(const struct ibv_ah_attr *route)
{
    struct ibv_gid_entry source;
    REQUIRE(route->port_num == PORT, "a route leaves by port %u", route->port_num);
    REQUIRE(!route->is_global || describe_gid(PORT, route->grh.sgid_index, &source) == 0,
            "a route starts at GID %u, which is empty", route->grh.sgid_index);
    if (!settings.profile.ethernet)
        return route->dlid;
    REQUIRE(route->is_global && route->grh.hop_limit > 0, "RoCE needs a global route with hops");
    const uint8_t *gid = route->grh.dgid.raw;
    REQUIRE(memcmp(gid, source.gid.raw, GID_BYTES - 2) == 0, "a route joins two address families");
    return (uint16_t)(gid[GID_BYTES - 2] << 8 | gid[GID_BYTES - 1]);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *route)
{
    if (call_fails(__func__))
        return refuse(ENOMEM);
    struct address_handle *handle = object_new(sizeof *handle);
    handle->verbs = (struct ibv_ah){.context = domain->context, .pd = domain};
    handle->lid = route_to_lid(route);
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
