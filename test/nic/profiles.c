/* Four made-up devices, and five after real drivers. Where a driver takes a limit from firmware,
 * the figure is a typical one. No profile has more than MOST_SGES. */
#include "profiles.h"

#include "counts.h"

#include <string.h>

/* clang-format off */
#define MADE_UP .queue_pairs = 4096, .completion_vectors = 1, .pkey_slots = 2, \
    .pkeys = {0xffff, 0x8001}
#define ROOMY MADE_UP, .mtu = IBV_MTU_4096, .queue_depth = 16384, .shared_queue_depth = 16384, \
    .completion_depth = 262143, .sges = MOST_SGES, .read_sges = MOST_SGES, .inline_bytes = 512, \
    .message_bytes = 1U << 30, .reads_in_flight = 16, .reads_accepted = 16, .atomics = ATOMICS_HCA
#define UNRULY .mischief_percent = 20, .loss_percent = 5

static const struct profile profiles[] = {
    {"roomy", ROOMY, UNRULY, .write_order = ORDER_PROMISED},
    {"calm", ROOMY, .write_order = ORDER_PROMISED},
    {"tight", MADE_UP, .ethernet = true, .mtu = IBV_MTU_1024, .queue_depth = 64,
     .shared_queue_depth = 64, .completion_depth = 16383, .sges = 4, .read_sges = 2,
     .inline_bytes = 32, .message_bytes = 1U << 20, .reads_in_flight = 4, .reads_accepted = 4,
     .write_order = ORDER_RELAXED, .atomics = ATOMICS_HCA, .mischief_percent = 30, .loss_percent = 10},
    {"tiny", MADE_UP, .ethernet = true, .mtu = IBV_MTU_512, .queue_depth = 8,
     .shared_queue_depth = 8, .completion_depth = 2047, .sges = 1, .read_sges = 1,
     .message_bytes = 1U << 15, .reads_in_flight = 1, .reads_accepted = 1,
     .mischief_percent = 40, .loss_percent = 25},

    /* ConnectX-5 on InfiniBand. Inline data gets what the headers leave of a 1 KiB WQE. */
    {"mlx5", UNRULY, .vendor = 0x02c9, .mtu = IBV_MTU_4096, .queue_pairs = 131072,
     .queue_depth = 32768, .shared_queue_depth = 32767, .completion_depth = 4194303,
     .completion_vectors = 63, .sges = 30, .read_sges = 30, .message_bytes = 1U << 30,
     .inline_bytes = 828, .inline_grant = INLINE_ROUNDED_UP, .reads_in_flight = 16,
     .reads_accepted = 16, .write_order = ORDER_PROMISED, .atomics = ATOMICS_HCA,
     .pkey_slots = 128, .pkeys = {0xffff}},

    /* Omni-Path. rdmavt sets every QP's inline size to 0. The default P_Key is for management, and
     * applications have the first. */
    {"hfi1", UNRULY, .vendor = 0x1175, .mtu = IBV_MTU_4096, .queue_pairs = 32768,
     .queue_depth = 0x3fff, .shared_queue_depth = 0x1ffff, .completion_depth = 0x2fffff,
     .completion_vectors = 8, .sges = MOST_SGES, .read_sges = MOST_SGES, .message_bytes = 1U << 31,
     .inline_grant = INLINE_CUT, .reads_in_flight = 255, .reads_accepted = 16,
     .pkey_slots = 16, .pkeys = {0x8001, 0x7fff, 0xffff}},

    /* Broadcom NetXtreme-E, with its static WQEs of six SGEs, on 9000-byte Ethernet. */
    {"bnxt_re", UNRULY, .vendor = 0x14e4, .ethernet = true, .mtu = IBV_MTU_4096,
     .queue_pairs = 65536, .queue_depth = 65406, .shared_queue_depth = 65534,
     .completion_depth = 1048575, .completion_vectors = 8, .sges = 6, .read_sges = 6,
     .message_bytes = 1U << 30, .inline_bytes = 96, .reads_in_flight = 126, .reads_accepted = 126,
     .pkey_slots = 1, .pkeys = {0xffff}},

    /* Intel E810 in RoCE mode, on 1500-byte Ethernet. It has no SRQs. */
    {"irdma", UNRULY, .vendor = 0x8086, .ethernet = true, .lacks_roce_v1 = true,
     .mtu = IBV_MTU_1024, .queue_pairs = 4092, .queue_depth = 4063, .completion_depth = 1048574,
     .completion_vectors = 8, .sges = 13, .read_sges = 13, .message_bytes = INT32_MAX,
     .inline_bytes = 101, .reads_in_flight = 255, .reads_accepted = 127,
     .pkey_slots = 1, .pkeys = {0xffff}},

    /* Amazon's Elastic Fabric Adapter, of which ibv_create_qp offers only datagrams. */
    {"efa", UNRULY, .vendor = 0x1d0f, .lacks_rc = true, .mtu = IBV_MTU_4096, .queue_pairs = 256,
     .queue_depth = 4096, .completion_depth = 32768, .completion_vectors = 1, .sges = 2,
     .read_sges = 1, .message_bytes = 8928, .inline_bytes = 32, .pkey_slots = 1,
     .pkeys = {0xffff}},
};
/* clang-format on */

struct profile profile_named(const char *name)
{
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (name == NULL || strcmp(name, profiles[i].name) == 0)
            return profiles[i];
    give_up("STRICT_NIC_PROFILE: '%s' is not a profile; docs/faults.md lists them", name);
}
