/* The RDMA ports of this node, and the choice among them. Needs no open device. */
#ifndef CH3RMA_GEN2_PORT_H
#define CH3RMA_GEN2_PORT_H

#include "config/settings.h"
#include "gen2/net.h"

enum {
    CH3RMA_MAX_PORTS = 32,
    CH3RMA_MAX_PARTITIONS = 4,
    CH3RMA_PROBLEM_BYTES = 128,
    CH3RMA_GID_TEXT_BYTES = 46
};

/* Best first. */
enum ch3rma_link {
    CH3RMA_LINK_INFINIBAND,
    CH3RMA_LINK_ROCE_V2_IPV4,
    CH3RMA_LINK_ROCE_V2_IPV6,
    CH3RMA_LINK_ROCE_V2_LOCAL, /* a link-local IPv6 address */
    CH3RMA_LINK_ROCE_V1,
    CH3RMA_LINK_NONE,
};

struct ch3rma_partition {
    uint16_t key;   /* without the membership bit; 0 for "no more" */
    uint16_t index; /* in the port's P_Key table */
};

struct ch3rma_port {
    char device[CH3RMA_DEVICE_NAME_BYTES];
    int number;                         /* from 1; 0 if the device could not be examined */
    int numa_node;                      /* -1 if unknown */
    char problem[CH3RMA_PROBLEM_BYTES]; /* empty if it is usable; if not, the rest may be unset */
    bool is_soft_roce;
    enum ch3rma_link link;
    int gid_index;
    uint8_t gid[16];
    uint16_t lid;
    uint16_t pkey, pkey_index; /* of the partition in use; set when the port is opened */
    uint8_t traffic_class;
    /* Those of which it is a full member, in the table's order. */
    struct ch3rma_partition partitions[CH3RMA_MAX_PARTITIONS];
    uint32_t mtu_bytes;
    uint32_t megabits; /* a second; 0 if unknown */
    /* Hashes, which leave clear the low 16 bits of a fabric's name. */
    uint64_t subnet; /* equal for ports that may reach each other without a router */
    uint64_t routed; /* equal for ports that a router may join; 0 if none can */
};

struct ch3rma_ports {
    size_t count;
    struct ch3rma_port port[CH3RMA_MAX_PORTS];
};

/* Lists every port, usable or not, under the settings for the GID and the partition. Fails,
 * saying why, only if there is no device at all. */
ch3rma_status ch3rma_port_survey(struct ch3rma_ports *ports);

/* What a choice depends on, besides the ports. */
struct ch3rma_port_criteria {
    const char *device; /* empty for any */
    int number;         /* 0 for any */
    int home;           /* the rank's NUMA node */
    int (*distance)(int from, int to);
    unsigned turn; /* ranks with consecutive ones take different ports, of those that are as good */
};

/* From the settings and from where this rank runs. */
struct ch3rma_port_criteria ch3rma_port_criteria(void);

/* The fabrics of the eligible ports, fastest first, with 0 for "no more". Fails, saying why, if no
 * port is eligible. */
ch3rma_status ch3rma_port_fabrics(const struct ch3rma_ports *ports,
                                  const struct ch3rma_port_criteria *criteria,
                                  uint64_t fabrics[CH3RMA_NET_FABRICS]);

/* The fastest eligible port on the fabric, and of those the nearest; NULL if there is none. */
const struct ch3rma_port *ch3rma_port_best(const struct ch3rma_ports *ports,
                                           const struct ch3rma_port_criteria *criteria,
                                           uint64_t fabric);

/* The best other eligible ports, on any fabric, up to `most`. Returns how many. */
size_t ch3rma_port_further_rails(const struct ch3rma_ports *ports,
                                 const struct ch3rma_port_criteria *criteria, uint64_t fabric,
                                 const struct ch3rma_port *first, size_t most,
                                 const struct ch3rma_port *rails[CH3RMA_MAX_PORTS]);

/* The port's membership in the fabric; NULL if it is not on it. */
const struct ch3rma_partition *ch3rma_port_partition(const struct ch3rma_port *port,
                                                     uint64_t fabric);

const char *ch3rma_link_name(enum ch3rma_link link);
void ch3rma_gid_text(const uint8_t gid[16], char text[CH3RMA_GID_TEXT_BYTES]);

#endif
