/* A port's attributes and tables, and which packets the fabric behind it delivers. */
#include "nic.h"

#include <endian.h>
#include <string.h>

#undef ibv_query_port

enum { ETHERNET_GIDS = 6, GID_BYTES = 16, FULL_MEMBER = 0x8000, PARTITION_MASK = 0x7fff };

bool route_is_open(const struct station *station)
{
    return settings.device != DEVICE_PORT_DOWN && !atomic_load(&home->cut) &&
           !atomic_load(&station->cut);
}

static uint8_t width_code(uint32_t lanes)
{
    static const uint32_t widths[] = {1, 4, 8, 12, 2};
    for (size_t bit = 0; bit < sizeof widths / sizeof *widths; bit++)
        if (widths[bit] == lanes)
            return (uint8_t)(1U << bit);
    give_up("no port has %u lanes", lanes);
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *result)
{
    if (call_fails(__func__))
        return errno = EIO;
    if (port != PORT)
        return errno = EINVAL;
    bool ethernet = settings.profile.ethernet;
    const bool is_up = route_is_open(home) && !port_of(context)->is_down;
    struct ibv_port_attr attributes = {
        .state = is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = settings.profile.mtu,
        .gid_tbl_len = ethernet ? ETHERNET_GIDS : 1,
        .max_msg_sz = settings.profile.message_bytes,
        .pkey_tbl_len = (uint16_t)settings.profile.pkey_slots,
        .lid = ethernet ? 0 : home_lid(),
        .sm_lid = ethernet ? 0 : 1,
        .active_width = width_code(port_of(context)->lanes),
        .active_speed = 32,
        .phys_state = is_up ? 5 : 3,
        .link_layer = ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = ethernet ? IBV_QPF_GRH_REQUIRED : 0,
    };
    memcpy(result, &attributes, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

/* On Ethernet the table has gaps, and the best entry, RoCE v2 over IPv4, is neither first nor last.
 * The last two bytes of each GID are the process's LID. */
static int describe_gid(const struct port *wiring, uint32_t port, uint32_t index,
                        struct ibv_gid_entry *entry)
{
    static const uint8_t link_local[GID_BYTES] = {0xfe, 0x80, [8] = 2};
    static const uint8_t ipv4[GID_BYTES] = {[10] = 0xff, 0xff, 198, 18};
    bool ethernet = settings.profile.ethernet;
    if (port != PORT || index >= (ethernet ? ETHERNET_GIDS : 1))
        return EINVAL;
    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = port};
    if (index % 3 == 2 || (index % 3 == 0 && settings.profile.lacks_roce_v1))
        return ENODATA;
    if (ethernet)
        entry->gid_type = index % 3 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    memcpy(entry->gid.raw, index < 3 ? link_local : ipv4, GID_BYTES);
    if (!ethernet)
        entry->gid.raw[7] = (uint8_t)wiring->subnet;
    entry->gid.raw[GID_BYTES - 2] = (uint8_t)(home_lid() >> 8);
    entry->gid.raw[GID_BYTES - 1] = (uint8_t)home_lid();
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_bytes)
{
    if (call_fails("ibv_query_gid_ex"))
        return EIO;
    return flags != 0 || entry_bytes < sizeof *entry
               ? EINVAL
               : describe_gid(port_of(context), port, index, entry);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry;
    if (call_fails(__func__) ||
        describe_gid(port_of(context), port, (uint32_t)index, &entry) == EINVAL) {
        errno = EINVAL;
        return -1;
    }
    *gid = entry.gid;
    return 0;
}

uint16_t port_pkey(const struct port *port, uint32_t index)
{
    return index < MOST_PARTITIONS ? port->pkeys[index] : 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key)
{
    if (call_fails(__func__) || port != PORT || (uint32_t)index >= settings.profile.pkey_slots) {
        errno = EINVAL;
        return -1;
    }
    *key = htobe16(port_pkey(port_of(context), (uint32_t)index));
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

uint16_t route_to_lid(const struct port *port, const struct ibv_ah_attr *route)
{
    struct ibv_gid_entry source;
    REQUIRE(route->port_num == PORT, "a route leaves by port %u", route->port_num);
    REQUIRE(!route->is_global || describe_gid(port, PORT, route->grh.sgid_index, &source) == 0,
            "a route starts at GID %u, which is empty", route->grh.sgid_index);
    if (!settings.profile.ethernet)
        return route->dlid;
    REQUIRE(route->is_global && route->grh.hop_limit > 0, "RoCE needs a global route with hops");
    REQUIRE(port->lossless_class < 0 || route->grh.traffic_class == port->lossless_class,
            "traffic class %u is not the lossless one", route->grh.traffic_class);
    const uint8_t *gid = route->grh.dgid.raw;
    REQUIRE(memcmp(gid, source.gid.raw, GID_BYTES - 2) == 0, "a route joins two address families");
    return (uint16_t)(gid[GID_BYTES - 2] << 8 | gid[GID_BYTES - 1]);
}

/* Of two ends in one partition, at least one must be a full member. */
static bool pkeys_match(uint16_t one, uint16_t other)
{
    return (one & PARTITION_MASK) != 0 && (one & PARTITION_MASK) == (other & PARTITION_MASK) &&
           ((one | other) & FULL_MEMBER) != 0;
}

bool route_carries(const struct queue_pair *pair, const struct request *request,
                   const struct station *station, const struct endpoint *far)
{
    uint32_t packet = request->bytes;
    if (pair->verbs.qp_type == IBV_QPT_RC && packet > 128U << pair->attributes.path_mtu)
        packet = 128U << pair->attributes.path_mtu;
    const struct port *port = port_of(pair->verbs.context);
    const bool has_died =
        port->dies_after != 0 && count_of(byte_count_of(pair->verbs.context)) > port->dies_after;
    return route_is_open(station) && !port->is_down && !has_died && port->network == far->network &&
           port->subnet == far->subnet && pkeys_match(pair->endpoint->pkey, far->pkey) &&
           packet <= port->path_mtu && packet <= far->path_mtu && packet <= 128U << station->mtu;
}
