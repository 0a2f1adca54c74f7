/* The far end of a request, played by the requester on the peer's station. */
#include "nic.h"

#include <unistd.h>

static bool is_datagram(const struct queue_pair *pair)
{
    return pair->verbs.qp_type == IBV_QPT_UD;
}

static void require_agreement(const struct queue_pair *pair, const struct endpoint *far)
{
    const struct ibv_qp_attr *ours = &pair->attributes;
    REQUIRE(far->mtu == ours->path_mtu, "the ends of a connection differ in their MTU");
    REQUIRE(far->first_sequence == ours->sq_psn,
            "a connection starts at sequence number %u and its peer expects %u", ours->sq_psn,
            far->first_sequence);
}

/* The endpoint that would answer, or NULL. The station is locked. */
static struct endpoint *listener(const struct queue_pair *pair, struct station *station,
                                 const struct request *request)
{
    uint32_t number = is_datagram(pair) ? request->remote_number : pair->attributes.dest_qp_num;
    struct endpoint *far = endpoint_find(station, number);
    if (far == NULL || far->type != pair->verbs.qp_type || far->state == IBV_QPS_ERR ||
        !route_carries(pair, request, station, far))
        return NULL;
    bool ready = far->state == IBV_QPS_RTR || far->state == IBV_QPS_RTS;
    if (is_datagram(pair))
        return ready && far->queue_key == request->queue_key ? far : NULL;
    REQUIRE(far->state != IBV_QPS_INIT, "a request is sent before its peer is ready to receive");
    if (!ready || far->peer_number != pair->verbs.qp_num || far->peer_lid != home_lid())
        return NULL;
    require_agreement(pair, far);
    return far;
}

static struct peer *peer_of(struct queue_pair *pair, const struct request *request)
{
    if (is_datagram(pair))
        return peer_find(request->route->lid, request->remote_number);
    if (pair->peer == NULL)
        pair->peer = peer_find(pair->endpoint->peer_lid, pair->attributes.dest_qp_num);
    return pair->peer;
}

static enum outcome check_access(const struct queue_pair *pair, struct station *station,
                                 const struct request *request)
{
    const struct endpoint *far = listener(pair, station, request);
    if (far == NULL)
        return SILENCE;
    unsigned right = is_read(request) ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    if (is_atomic(request))
        right = IBV_ACCESS_REMOTE_ATOMIC;
    REQUIRE(far->access & right, "the peer's queue pair lacks the right for this request");
    REQUIRE(!is_read(request) || pair->attributes.max_rd_atomic <= far->reads_accepted,
            "max_rd_atomic is %u and the peer's max_dest_rd_atomic only %u",
            pair->attributes.max_rd_atomic, far->reads_accepted);
    if (request->bytes == 0)
        return DELIVERED;
    const char *why = key_objection(station, remote_key_to_local(request->remote_key), far->domain,
                                    right, request->remote_address, request->bytes);
    if (why == NULL)
        return DELIVERED;
    if (!station_copy(station, FROM_STATION, span_at(0, 0), span_at(0, 0)))
        return SILENCE;
    REQUIRE(settings.bad_remote_key_completes,
            "remote key %#x for a %s of %u bytes at %#lx in process %d: %s", request->remote_key,
            is_read(request) ? "READ" : "WRITE", request->bytes, request->remote_address,
            station->process, why);
    return REFUSED;
}

/* Spoils one byte of a piece that has just moved, now and then. */
static void corrupt(struct queue_pair *pair, struct station *station, const struct request *request,
                    struct piece piece)
{
    enum { SHORTEST = 1024, PERCENT = 5 };
    if (settings.defect != (is_read(request) ? DEFECT_CORRUPTS_READS : DEFECT_CORRUPTS_WRITES) ||
        piece.bytes < SHORTEST || !roll_percent(&pair->dice, PERCENT))
        return;
    const uint64_t offset = piece.offset + roll_below(&pair->dice, piece.bytes);
    char *local = span_of(request->sges, request->sge_count, offset, 1).parts[0].iov_base;
    const char wrong = (char)~*local;
    if (is_read(request))
        *local = wrong;
    else
        (void)station_copy(station, TO_STATION, span_at((uintptr_t)&wrong, 1),
                           span_at(request->remote_address + offset, 1));
}

/* A read and then a write, between which the station's lock keeps out other atomics and nothing
 * else. Now and then it dawdles there, so that an update by the CPU is lost. */
static bool apply_atomic(struct queue_pair *pair, const struct station *station,
                         const struct request *request)
{
    enum { DAWDLE_MICROSECONDS = 20 };
    uint64_t old = 0;
    const struct span there = span_at(request->remote_address, sizeof old);
    if (!station_copy(station, FROM_STATION, span_at((uintptr_t)&old, sizeof old), there))
        return false;
    uint64_t new = old + request->compare_add;
    if (request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
        new = old == request->compare_add ? request->swap : old;
    if (roll_percent(&pair->dice, settings.profile.mischief_percent))
        (void)usleep(DAWDLE_MICROSECONDS);
    if (settings.profile.atomics == ATOMICS_BIG_ENDIAN)
        old = __builtin_bswap64(old);
    return station_copy(station, TO_STATION, span_at((uintptr_t) & new, sizeof new), there) &&
           station_copy(home, TO_STATION, span_at((uintptr_t)&old, sizeof old),
                        span_of(request->sges, request->sge_count, 0, sizeof old));
}

static bool move(struct queue_pair *pair, const struct station *station,
                 const struct request *request, struct piece piece)
{
    if (is_atomic(request))
        return apply_atomic(pair, station, request);
    return station_copy(station, is_read(request) ? FROM_STATION : TO_STATION,
                        span_of(request->sges, request->sge_count, piece.offset, piece.bytes),
                        span_at(request->remote_address + piece.offset, piece.bytes));
}

enum outcome responder_move(struct queue_pair *pair, const struct request *request,
                            struct piece piece)
{
    struct peer *peer = peer_of(pair, request);
    if (peer == NULL)
        return SILENCE;
    if (settings.defect == DEFECT_LOSES_WORDS && !is_read(request) && request->bytes == 8 &&
        roll_percent(&pair->dice, 5))
        return DELIVERED;
    station_lock(peer->station);
    enum outcome outcome = check_access(pair, peer->station, request);
    if (outcome == DELIVERED && !move(pair, peer->station, request, piece))
        outcome = SILENCE;
    if (outcome == DELIVERED)
        corrupt(pair, peer->station, request, piece);
    station_unlock(peer->station);
    return outcome;
}

enum outcome responder_admit(struct queue_pair *pair, const struct request *request)
{
    return responder_move(pair, request, (struct piece){0, 0});
}

/* Deregistration would have waited for this write, so with its key gone nobody looks for it. */
void responder_land(struct queue_pair *pair, const struct late_write *write)
{
    struct station *station = pair->peer->station;
    uint32_t key = remote_key_to_local(write->key);
    station_lock(station);
    if (key_objection(station, key, station->keys[key % KEY_SLOTS].domain, 0, write->address,
                      write->bytes) == NULL)
        (void)station_copy(station, TO_STATION, span_at((uintptr_t)write->data, write->bytes),
                           span_at(write->address, write->bytes));
    station_unlock(station);
}

static struct completion arrival(const struct queue_pair *pair, const struct request *request,
                                 const struct endpoint *far, uint64_t id)
{
    bool ethernet = settings.profile.ethernet;
    return (struct completion){
        .report = {
            .wr_id = id,
            .opcode = is_send(request) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
            .byte_len = request->bytes + (is_datagram(pair) ? ROUTE_HEADER_BYTES : 0),
            .imm_data = request->immediate,
            .qp_num = far->number,
            .src_qp = pair->verbs.qp_num,
            .wc_flags = (has_immediate(request) ? IBV_WC_WITH_IMM : 0) |
                        (is_datagram(pair) && ethernet ? IBV_WC_GRH : 0),
            .slid = ethernet ? 0 : home_lid(),
        }};
}

static bool scatter(const struct queue_pair *pair, const struct request *request,
                    struct station *station, const struct receive_ring *ring,
                    const struct receive *entry)
{
    uint64_t skipped = is_datagram(pair) ? ROUTE_HEADER_BYTES : 0;
    uint64_t bytes = is_send(request) ? request->bytes : 0;
    uint64_t room = 0;
    for (int i = 0; i < entry->sge_count; i++)
        room += entry->sges[i].length;
    REQUIRE(skipped + bytes <= room, "overrun of a receive of %lu bytes by a message of %lu", room,
            skipped + bytes);
    require_local_keys(station, entry->sges, entry->sge_count, ring->domain,
                       IBV_ACCESS_LOCAL_WRITE);
    return station_copy(station, TO_STATION, span_of(request->sges, request->sge_count, 0, bytes),
                        span_of(entry->sges, entry->sge_count, skipped, bytes));
}

/* Sets `announced` to the serial number of a queue whose bell must be rung. */
static enum outcome deliver(const struct queue_pair *pair, const struct request *request,
                            struct peer *peer, const struct endpoint *far, uint32_t *announced)
{
    struct station *station = peer->station;
    struct receive_ring *ring = ring_at(station, far->receives);
    struct completion_ring *completions = ring_at(station, far->completions);
    uint64_t taken = atomic_load(&ring->taken);
    if (taken == atomic_load(&ring->posted))
        return station_copy(station, FROM_STATION, span_at(0, 0), span_at(0, 0)) ? NOT_READY
                                                                                 : SILENCE;
    struct receive entry = ring->entries[taken % ring->depth];
    if (peer_open_bell(peer, completions->bell) != 0 ||
        !scatter(pair, request, station, ring, &entry))
        return SILENCE;
    atomic_store(&ring->taken, taken + 1);
    if (completion_push(completions, arrival(pair, request, far, entry.id),
                        request->flags & IBV_SEND_SOLICITED))
        *announced = completions->serial;
    return DELIVERED;
}

enum outcome responder_receive(struct queue_pair *pair, const struct request *request,
                               uint32_t *not_ready_timer)
{
    struct peer *peer = peer_of(pair, request);
    if (peer == NULL)
        return SILENCE;
    enum outcome outcome = SILENCE;
    uint32_t announced = 0;
    station_lock(peer->station);
    const struct endpoint *far = listener(pair, peer->station, request);
    if (far != NULL) {
        *not_ready_timer = far->not_ready_timer;
        outcome = deliver(pair, request, peer, far, &announced);
    }
    station_unlock(peer->station);
    if (announced != 0)
        bell_ring(peer->bell_descriptor, announced);
    return outcome;
}
