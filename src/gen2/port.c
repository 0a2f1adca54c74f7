/* Asks every device about its ports, and picks each port's GID, partitions and traffic class. */
#include "gen2/port.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IPV4_OFFSET = 12, PREFIX_BYTES = 8, FULL_MEMBER = 0x8000, PARTITION_MASK = 0x7fff };

/* DSCP 26 with ECN, which the usual set-up of lossless Ethernet gives priority flow control. */
enum { USUAL_ROCE_CLASS = 106 };

enum { SOFT_ROCE_VENDOR = 0xffffff, SYSFS_TEXT_BYTES = 40 };

const char *ch3rma_link_name(enum ch3rma_link link)
{
    static const char *const names[] = {"InfiniBand",          "RoCE v2, IPv4", "RoCE v2, IPv6",
                                        "RoCE v2, link-local", "RoCE v1",       "none"};
    return names[link];
}

void ch3rma_gid_text(const uint8_t gid[16], char text[CH3RMA_GID_TEXT_BYTES])
{
    if (inet_ntop(AF_INET6, gid, text, CH3RMA_GID_TEXT_BYTES) == NULL)
        text[0] = '\0';
}

__attribute__((format(printf, 2, 3))) static void rule_out(struct ch3rma_port *port,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(port->problem, sizeof port->problem, format, arguments);
    va_end(arguments);
}

static enum ch3rma_link link_of(const struct ibv_gid_entry *entry)
{
    struct in6_addr address;
    memcpy(&address, entry->gid.raw, sizeof address);
    if (IN6_IS_ADDR_UNSPECIFIED(&address))
        return CH3RMA_LINK_NONE;
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return CH3RMA_LINK_INFINIBAND;
    if (entry->gid_type == IBV_GID_TYPE_ROCE_V1)
        return CH3RMA_LINK_ROCE_V1;
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return CH3RMA_LINK_ROCE_V2_IPV4;
    return IN6_IS_ADDR_LINKLOCAL(&address) ? CH3RMA_LINK_ROCE_V2_LOCAL : CH3RMA_LINK_ROCE_V2_IPV6;
}

static void choose_gid(struct ibv_context *context, int table_length, struct ch3rma_port *port)
{
    const int forced = ch3rma_settings.gid_index;
    for (int index = 0; index < table_length && port->link > CH3RMA_LINK_ROCE_V2_IPV4; index++) {
        struct ibv_gid_entry entry;
        if (forced >= 0 && index != forced)
            continue;
        if (ibv_query_gid_ex(context, (uint32_t)port->number, (uint32_t)index, &entry, 0) != 0)
            continue; /* the table has holes */
        if (link_of(&entry) < port->link) {
            port->link = link_of(&entry);
            port->gid_index = index;
            memcpy(port->gid, entry.gid.raw, sizeof port->gid);
        }
    }
    if (port->link == CH3RMA_LINK_NONE && forced >= 0)
        rule_out(port, "has no GID at %s=%d", ch3rma_setting_source("CH3RMA_GID_INDEX"), forced);
    else if (port->link == CH3RMA_LINK_NONE)
        rule_out(port, "has no GID: give its network interface an address");
}

/* Only full memberships count, since two limited members cannot talk to each other. The table's
 * order is the site's preference: on Omni-Path the default P_Key is for management. */
static void find_partitions(struct ibv_context *context, int table_length, struct ch3rma_port *port)
{
    const int wanted = ch3rma_settings.partition_key & PARTITION_MASK;
    size_t count = 0;
    for (int index = 0; index < table_length && count < CH3RMA_MAX_PARTITIONS; index++) {
        __be16 entry = 0;
        if (ibv_query_pkey(context, (uint8_t)port->number, index, &entry) != 0)
            continue;
        const uint16_t key = be16toh(entry) & PARTITION_MASK;
        if (key == 0 && count > 0)
            break; /* each query may be a command to the firmware, and most entries are empty */
        if (key != 0 && (be16toh(entry) & FULL_MEMBER) != 0 && (wanted == 0 || key == wanted))
            port->partitions[count++] = (struct ch3rma_partition){key, (uint16_t)index};
    }
    if (count == 0 && wanted != 0)
        rule_out(port, "is not a full member of partition %#x", (unsigned)wanted);
    else if (count == 0)
        rule_out(port, "is not a full member of any partition");
}

/* The number that follows `label` at the start of one of the device's files in sysfs, or -1. */
static int read_sysfs(const struct ibv_device *device, const char *name, const char *label)
{
    char path[sizeof device->ibdev_path + SYSFS_TEXT_BYTES];
    char text[SYSFS_TEXT_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s", device->ibdev_path, name);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return -1;
    const size_t length = strlen(label);
    const bool found = fgets(text, sizeof text, file) != NULL && strncmp(text, label, length) == 0;
    (void)fclose(file);
    return found ? (int)strtol(text + length, NULL, 10) : -1;
}

/* NVIDIA's drivers let the site set a class for the whole port. */
static uint8_t choose_traffic_class(const struct ibv_device *device, const struct ch3rma_port *port)
{
    if (ch3rma_settings.traffic_class >= 0)
        return (uint8_t)ch3rma_settings.traffic_class;
    if (port->link == CH3RMA_LINK_INFINIBAND || port->link == CH3RMA_LINK_ROCE_V1)
        return 0;
    char name[SYSFS_TEXT_BYTES];
    (void)snprintf(name, sizeof name, "tc/%d/traffic_class", port->number);
    const int of_port = read_sysfs(device, name, "Global tclass=");
    return of_port >= 0 ? (uint8_t)of_port : USUAL_ROCE_CLASS;
}

/* FNV-1a, never 0. */
static uint64_t fabric_id(enum ch3rma_link link, const uint8_t *prefix, size_t bytes)
{
    const uint64_t prime = UINT64_C(0x100000001b3);
    uint64_t hash = (UINT64_C(0xcbf29ce484222325) ^ (uint64_t)link) * prime;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ prefix[i]) * prime;
    return (hash | 1) << 16;
}

static in_addr_t ipv4_of(const struct sockaddr *address)
{
    struct sockaddr_in inet;
    memcpy(&inet, address, sizeof inet);
    return inet.sin_addr.s_addr;
}

/* 0 if no interface has the address. */
static in_addr_t netmask_of(in_addr_t address)
{
    struct ifaddrs *interfaces = NULL;
    in_addr_t mask = 0;
    if (getifaddrs(&interfaces) != 0)
        return 0;
    for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next)
        if (each->ifa_addr != NULL && each->ifa_netmask != NULL &&
            each->ifa_addr->sa_family == AF_INET && ipv4_of(each->ifa_addr) == address)
            mask = ipv4_of(each->ifa_netmask);
    freeifaddrs(interfaces);
    return mask;
}

static void name_fabrics(struct ch3rma_port *port)
{
    if (port->link == CH3RMA_LINK_ROCE_V2_IPV4) {
        in_addr_t network = 0;
        memcpy(&network, port->gid + IPV4_OFFSET, sizeof network);
        network &= netmask_of(network);
        port->subnet = fabric_id(port->link, (const uint8_t *)&network, sizeof network);
    } else {
        port->subnet = fabric_id(port->link, port->gid, PREFIX_BYTES);
    }
    if (port->link == CH3RMA_LINK_ROCE_V2_IPV4 || port->link == CH3RMA_LINK_ROCE_V2_IPV6)
        port->routed = fabric_id(port->link, NULL, 0);
}

/* Width and speed each come as one set bit. */
static uint32_t megabits_of(const struct ibv_port_attr *attributes)
{
    static const uint32_t lanes[] = {1, 4, 8, 12, 2, 0, 0, 0};
    static const uint32_t lane_megabits[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    if (attributes->active_width == 0 || attributes->active_speed == 0)
        return 0;
    return lanes[__builtin_ctz(attributes->active_width)] *
           lane_megabits[__builtin_ctz(attributes->active_speed)];
}

static void examine_port(struct ibv_context *context, struct ch3rma_port *port)
{
    struct ibv_port_attr attributes;
    const int error = ibv_query_port(context, (uint8_t)port->number, &attributes);
    if (error != 0) {
        rule_out(port, "cannot be queried (%s)", strerror(error));
        return;
    }
    if (attributes.state == IBV_PORT_INIT || attributes.state == IBV_PORT_ARMED) {
        rule_out(port, "is not active: it waits for a subnet manager");
        return;
    }
    if (attributes.state != IBV_PORT_ACTIVE) {
        rule_out(port, "is down");
        return;
    }
    port->lid = attributes.lid;
    port->mtu_bytes = 128U << attributes.active_mtu;
    if (ch3rma_settings.mtu != 0 && (uint32_t)ch3rma_settings.mtu < port->mtu_bytes)
        port->mtu_bytes = (uint32_t)ch3rma_settings.mtu;
    port->megabits = megabits_of(&attributes);
    choose_gid(context, attributes.gid_tbl_len, port);
    find_partitions(context, attributes.pkey_tbl_len, port);
    port->traffic_class = choose_traffic_class(context->device, port);
    name_fabrics(port);
}

/* How many ports there are to examine; 0 after ruling out the whole device. */
static int count_ports(struct ibv_context *context, struct ch3rma_port *whole)
{
    struct ibv_device_attr attributes;
    const int error = ibv_query_device(context, &attributes);
    whole->is_soft_roce = error == 0 && attributes.vendor_id == SOFT_ROCE_VENDOR;
    if (error != 0)
        rule_out(whole, "cannot be queried (%s)", strerror(error));
    else if (context->device->transport_type == IBV_TRANSPORT_IWARP)
        rule_out(whole, "is an iWARP device; InfiniBand or RoCE is needed");
    else if (context->device->transport_type != IBV_TRANSPORT_IB || attributes.max_qp_rd_atom < 1 ||
             attributes.max_qp_init_rd_atom < 1)
        rule_out(whole, "has no reliable connections with RDMA READ");
    else if (attributes.phys_port_cnt == 0)
        rule_out(whole, "has no ports");
    else
        return attributes.phys_port_cnt;
    return 0;
}

static void examine_device(struct ibv_device *device, struct ch3rma_ports *ports)
{
    struct ch3rma_port whole = {.numa_node = read_sysfs(device, "device/numa_node", ""),
                                .link = CH3RMA_LINK_NONE};
    (void)snprintf(whole.device, sizeof whole.device, "%s", ibv_get_device_name(device));
    struct ibv_context *context = ibv_open_device(device);
    if (context == NULL) {
        rule_out(&whole, "cannot be opened (%s)", strerror(errno));
        ports->port[ports->count++] = whole;
        return;
    }
    const int count = count_ports(context, &whole);
    if (count == 0)
        ports->port[ports->count++] = whole;
    for (int number = 1; number <= count && ports->count < CH3RMA_MAX_PORTS; number++) {
        struct ch3rma_port *port = &ports->port[ports->count++];
        *port = whole;
        port->number = number;
        examine_port(context, port);
    }
    (void)ibv_close_device(context); /* nothing was made on it */
}

ch3rma_status ch3rma_port_survey(struct ch3rma_ports *ports)
{
    int count = 0;
    ports->count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (devices == NULL && errno == ENOSYS)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no RDMA device: the kernel has no RDMA support");
    if (devices == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no RDMA device can be listed (%s)", strerror(errno));
    for (int i = 0; i < count && ports->count < CH3RMA_MAX_PORTS; i++)
        examine_device(devices[i], ports);
    ibv_free_device_list(devices);
    return count > 0 ? CH3RMA_OK : CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no RDMA device");
}
