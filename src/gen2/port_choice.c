/* Which fabric and which port: decisions that touch no device. */
#include "gen2/port.h"

#include "util/numa.h"

#include <string.h>

struct ch3rma_port_criteria ch3rma_port_criteria(void)
{
    return (struct ch3rma_port_criteria){.device = ch3rma_settings.device,
                                         .number = ch3rma_settings.port,
                                         .home = ch3rma_numa_home(),
                                         .distance = ch3rma_numa_distance};
}

static bool is_listed(const char *name, const char *list)
{
    const size_t length = strlen(name);
    for (; *list != '\0'; list += strcspn(list, ","), list += *list == ',')
        if (strcspn(list, ",") == length && strncmp(list, name, length) == 0)
            return true;
    return false;
}

static bool is_selected(const struct ch3rma_port *port, const struct ch3rma_port_criteria *criteria)
{
    return (criteria->device[0] == '\0' || is_listed(port->device, criteria->device)) &&
           (criteria->number == 0 || port->number == 0 || criteria->number == port->number);
}

static bool is_eligible(const struct ch3rma_port *port, const struct ch3rma_port_criteria *criteria)
{
    return port->problem[0] == '\0' && is_selected(port, criteria);
}

static int distance_to(const struct ch3rma_port *port, const struct ch3rma_port_criteria *criteria)
{
    return criteria->distance(criteria->home, port->numa_node);
}

/* Speed comes first, so that a slow service network never wins by being near. */
static bool is_better(const struct ch3rma_port *port, const struct ch3rma_port *other,
                      const struct ch3rma_port_criteria *criteria)
{
    if (port->megabits != other->megabits)
        return port->megabits > other->megabits;
    if (port->link != other->link)
        return port->link < other->link;
    return distance_to(port, criteria) < distance_to(other, criteria);
}

static size_t rank_eligible(const struct ch3rma_ports *ports,
                            const struct ch3rma_port_criteria *criteria,
                            const struct ch3rma_port *ranked[CH3RMA_MAX_PORTS])
{
    size_t count = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const struct ch3rma_port *port = &ports->port[i];
        if (!is_eligible(port, criteria))
            continue;
        size_t place = count++;
        for (; place > 0 && is_better(port, ranked[place - 1], criteria); place--)
            ranked[place] = ranked[place - 1];
        ranked[place] = port;
    }
    return count;
}

static ch3rma_status explain_absence(const struct ch3rma_ports *ports,
                                     const struct ch3rma_port_criteria *criteria)
{
    const char *separator = ":";
    bool any = false;
    ch3rma_explain("no usable RDMA port");
    for (size_t i = 0; i < ports->count; i++) {
        const struct ch3rma_port *port = &ports->port[i];
        if (!is_selected(port, criteria))
            continue;
        if (port->number == 0)
            ch3rma_explain("%s%s %s %s", ch3rma_explanation(), separator, port->device,
                           port->problem);
        else
            ch3rma_explain("%s%s %s:%d %s", ch3rma_explanation(), separator, port->device,
                           port->number, port->problem);
        separator = ";";
        any = true;
    }
    if (any || (criteria->device[0] == '\0' && criteria->number == 0))
        return CH3RMA_ERR_OTHER;
    const char *source = ch3rma_setting_source("CH3RMA_DEVICE");
    if (criteria->number != 0)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s names %s:%d, which this node lacks", source,
                           criteria->device[0] ? criteria->device : "auto", criteria->number);
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s names %s, which this node lacks", source,
                       criteria->device);
}

const struct ch3rma_partition *ch3rma_port_partition(const struct ch3rma_port *port,
                                                     uint64_t fabric)
{
    for (size_t i = 0; i < CH3RMA_MAX_PARTITIONS && port->partitions[i].key != 0; i++) {
        const uint16_t key = port->partitions[i].key;
        if (ch3rma_net_same_fabric(fabric, port->subnet | key) ||
            (port->routed != 0 && ch3rma_net_same_fabric(fabric, port->routed | key)))
            return &port->partitions[i];
    }
    return NULL;
}

static void add_fabric(uint64_t *fabrics, size_t room, uint64_t fabric)
{
    size_t place = 0;
    while (place < room && fabrics[place] != 0 && fabrics[place] != fabric)
        place++;
    if (place < room)
        fabrics[place] = fabric;
}

/* For ports of one speed: their subnets, or else what routers may join. Two ports that have the
 * same fabric's name may yet be cabled to separate rails. */
static void add_fabrics(uint64_t *fabrics, size_t room, const struct ch3rma_port *const *peers,
                        size_t count, bool routed)
{
    for (size_t i = 0; i < count; i++) {
        const struct ch3rma_port *port = peers[i];
        const uint64_t network = routed ? port->routed : port->subnet;
        for (size_t k = 0; k < CH3RMA_MAX_PARTITIONS; k++) {
            if (network == 0 || port->partitions[k].key == 0)
                break;
            const uint64_t fabric = network | port->partitions[k].key;
            add_fabric(fabrics, room, fabric);
            for (size_t other = i + 1; other < count; other++)
                if (ch3rma_port_partition(peers[other], fabric) != NULL)
                    add_fabric(fabrics, room, fabric | CH3RMA_NET_ONE_RAIL);
        }
    }
}

ch3rma_status ch3rma_port_fabrics(const struct ch3rma_ports *ports,
                                  const struct ch3rma_port_criteria *criteria,
                                  uint64_t fabrics[CH3RMA_NET_FABRICS])
{
    const struct ch3rma_port *ranked[CH3RMA_MAX_PORTS];
    const size_t count = rank_eligible(ports, criteria, ranked);
    memset(fabrics, 0, CH3RMA_NET_FABRICS * sizeof *fabrics);
    if (count == 0)
        return explain_absence(ports, criteria);

    /* Where every port has a subnet to itself, only the routed fabric is common to all nodes. */
    const size_t room_for_subnets = CH3RMA_NET_FABRICS - (ranked[0]->routed != 0 ? 2U : 0U);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ranked[end]->megabits == ranked[first]->megabits)
            end++;
        add_fabrics(fabrics, room_for_subnets, &ranked[first], end - first, false);
        add_fabrics(fabrics, CH3RMA_NET_FABRICS, &ranked[first], end - first, true);
    }
    return CH3RMA_OK;
}

/* A choice that is the same on all like nodes, wherever the rank runs. */
static bool is_earlier_rail(const struct ch3rma_port *port, const struct ch3rma_port *other)
{
    if (port->megabits != other->megabits)
        return port->megabits > other->megabits;
    return strcmp(port->device, other->device) < 0;
}

static bool is_preferred(const struct ch3rma_port *port, const struct ch3rma_port *other,
                         const struct ch3rma_port_criteria *criteria, uint64_t fabric)
{
    return fabric & CH3RMA_NET_ONE_RAIL ? is_earlier_rail(port, other)
                                        : is_better(port, other, criteria);
}

/* The sum of the turn's digits in base `count`. Its remainder alone would give one port to all of a
 * socket's ranks, where the launcher deals ranks to sockets in turn. */
static size_t place_for(size_t turn, size_t count)
{
    size_t sum = 0;
    for (; turn > 0 && count > 1; turn /= count)
        sum += turn % count;
    return sum % count;
}

const struct ch3rma_port *ch3rma_port_best(const struct ch3rma_ports *ports,
                                           const struct ch3rma_port_criteria *criteria,
                                           uint64_t fabric)
{
    const struct ch3rma_port *best[CH3RMA_MAX_PORTS];
    size_t count = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const struct ch3rma_port *port = &ports->port[i];
        if (!is_eligible(port, criteria) || ch3rma_port_partition(port, fabric) == NULL)
            continue;
        if (count > 0 && is_preferred(port, best[0], criteria, fabric))
            count = 0;
        if (count == 0 || !is_preferred(best[0], port, criteria, fabric))
            best[count++] = port;
    }
    if (count == 0)
        return NULL;
    return best[fabric & CH3RMA_NET_ONE_RAIL ? 0 : place_for(criteria->turn, count)];
}

/* Equal ports go in a circle from the first rail, so that spread ranks stay spread. */
size_t ch3rma_port_further_rails(const struct ch3rma_ports *ports,
                                 const struct ch3rma_port_criteria *criteria, uint64_t fabric,
                                 const struct ch3rma_port *first, size_t most,
                                 const struct ch3rma_port *rails[CH3RMA_MAX_PORTS])
{
    const size_t start = (size_t)(first - ports->port);
    size_t count = 0;
    for (size_t step = 1; step < ports->count; step++) {
        const struct ch3rma_port *port = &ports->port[(start + step) % ports->count];
        if (!is_eligible(port, criteria))
            continue;
        size_t place = count++;
        for (; place > 0 && is_preferred(port, rails[place - 1], criteria, fabric); place--)
            rails[place] = rails[place - 1];
        rails[place] = port;
    }
    return count < most ? count : most;
}
