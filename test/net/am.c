/* Active messages and notifications: their bytes, their order, and every kind of reply. */
#include "crew.h"

#include <string.h>

enum { MOST_AMS = 64, SPOILT = 0x5a, SHORT_TIMEOUT = 3 };

struct request {
    uint32_t errand, serial;
};

static struct ch3rma_return_path queued[CREW_SIZE * CH3RMA_NET_NOTIFICATIONS];
static size_t queued_count;

/* Neighbouring words get different ones, so that a notification in the wrong word shows. */
static enum ch3rma_am_status outcome_for(uint64_t address)
{
    return address / sizeof(uint64_t) % 2 == 0 ? CH3RMA_AM_DONE : CH3RMA_AM_REFUSED;
}

enum ch3rma_am_status run_errand(const struct ch3rma_am *am)
{
    struct request request;
    memcpy(&request, am->commands, sizeof request);
    const size_t payload = am->command_bytes - sizeof request;
    EXPECT((uintptr_t)am->commands % 8 == 0 && (uintptr_t)am->reply % 8 == 0);
    EXPECT(request.serial == (*am->memo)++);
    fill(am->reply, am->reply_bytes, ~request.serial);
    if (request.errand == QUEUE) {
        queued[queued_count] = am->return_path;
        memcpy(&queued[queued_count++].address, am->commands + sizeof request, sizeof(uint64_t));
        return CH3RMA_AM_QUEUED;
    }
    EXPECT(is_filled(am->commands + sizeof request, payload, request.serial));
    if (request.errand == SPOIL) {
        am->commands[am->command_bytes - 1] = SPOILT;
        return CH3RMA_AM_FAULT;
    }
    while (request.errand == RELEASE && queued_count > 0) {
        const struct ch3rma_return_path path = queued[--queued_count];
        ch3rma_net_notify(path, outcome_for(path.address));
    }
    return CH3RMA_AM_DONE;
}

struct parcel try_errand(struct ch3rma_connection *connection, enum errand errand, uint32_t serial,
                         uint32_t request_bytes, uint32_t reply_bytes)
{
    const struct request request = {errand, serial};
    struct ch3rma_net_am *am = ch3rma_net_am_get(connection);
    if (am != NULL) {
        memcpy(am->commands, &request, sizeof request);
        fill(am->commands + sizeof request, request_bytes - sizeof request, serial);
        SUCCEED(ch3rma_net_am_send(connection, am, request_bytes, reply_bytes));
    }
    return (struct parcel){am, serial, request_bytes, reply_bytes};
}

struct parcel send_errand(struct ch3rma_connection *connection, enum errand errand, uint32_t serial,
                          uint32_t request_bytes, uint32_t reply_bytes)
{
    struct parcel parcel;
    while ((parcel = try_errand(connection, errand, serial, request_bytes, reply_bytes)).am == NULL)
        crew_pause();
    return parcel;
}

static enum ch3rma_am_status await_status(struct ch3rma_connection *connection,
                                          struct parcel parcel)
{
    while (ch3rma_net_am_status(parcel.am) == CH3RMA_AM_PENDING) {
        crew_pause();
        SUCCEED(ch3rma_net_health(connection));
    }
    return ch3rma_net_am_status(parcel.am);
}

void collect_echo(struct ch3rma_connection *connection, struct parcel parcel)
{
    EXPECT(await_status(connection, parcel) == CH3RMA_AM_DONE);
    EXPECT(is_filled(parcel.am->reply, parcel.reply_bytes, ~parcel.serial));
    ch3rma_net_am_put(parcel.am);
}

/* All three keep as many AMs out at rank 0 as they may. */
static void flood(void)
{
    static const uint32_t sizes[] = {8, 16, 204, 205, 3000, CH3RMA_NET_AM_BYTES, 984};
    enum { SIZES = sizeof sizes / sizeof *sizes, AMS = 3 * SIZES * SIZES };
    struct parcel parcels[AMS];
    struct ch3rma_connection *connection = crew_connect(0);
    for (uint32_t sent = 0, collected = 0; collected < AMS;) {
        const uint32_t reply_bytes = sent % 5 == 0 ? 0 : sizes[sent / SIZES % SIZES];
        if (sent < AMS)
            parcels[sent] = try_errand(connection, ECHO, sent, sizes[sent % SIZES], reply_bytes);
        if (sent < AMS && parcels[sent].am != NULL) {
            sent++;
        } else {
            EXPECT(collected < sent);
            collect_echo(connection, parcels[collected++]);
        }
    }
}

/* The target serves nothing until the origins have run out of credits. Their AMs all arrive
 * meanwhile, as the READ behind them shows. */
static void target_not_ready(void)
{
    struct parcel parcels[MOST_AMS];
    uint32_t count = 0;
    struct ch3rma_connection *connection = crew_connect(0);
    crew_meet();
    if (rank == 0)
        crew_lock_agent();
    crew_meet();
    while ((parcels[count] = try_errand(connection, ECHO, count, 64, CH3RMA_NET_AM_BYTES)).am !=
           NULL)
        EXPECT(++count < MOST_AMS);
    EXPECT(count >= 2);
    SUCCEED(ch3rma_net_write_flag(connection, flag_at(0, 0), 1));
    SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
    crew_meet();
    if (rank == 0)
        crew_unlock_agent();
    for (uint32_t i = 0; i < count; i++)
        collect_echo(connection, parcels[i]);
}

static void fault_returns_the_requests(void)
{
    struct ch3rma_connection *connection = crew_connect((rank + 1) % CREW_SIZE);
    for (uint32_t serial = 0; serial < 11; serial++) {
        const uint32_t bytes = 16U << serial;
        const struct parcel parcel = send_errand(connection, SPOIL, serial, bytes, bytes);
        EXPECT(await_status(connection, parcel) == CH3RMA_AM_FAULT);
        EXPECT(parcel.am->commands[bytes - 1] == SPOILT);
        EXPECT(is_filled(parcel.am->reply, bytes, ~serial));
        ch3rma_net_am_put(parcel.am);
    }
}

/* The reply must be the status alone. */
void queue_at(struct ch3rma_connection *connection, uint32_t serial, uint64_t address)
{
    const struct request request = {QUEUE, serial};
    struct ch3rma_net_am *am = ch3rma_net_am_get(connection);
    EXPECT(am != NULL);
    memcpy(am->commands, &request, sizeof request);
    memcpy(am->commands + sizeof request, &address, sizeof address);
    fill(am->reply, 8, serial);
    SUCCEED(ch3rma_net_am_send(connection, am, sizeof request + sizeof address, 8));
    EXPECT(await_status(connection, (struct parcel){.am = am}) == CH3RMA_AM_QUEUED);
    EXPECT(is_filled(am->reply, 8, serial));
    ch3rma_net_am_put(am);
}

void await_notification(struct ch3rma_connection *connection,
                        const struct ch3rma_net_notification *notification)
{
    while (ch3rma_net_notification_status(notification) == CH3RMA_AM_PENDING) {
        crew_pause();
        SUCCEED(ch3rma_net_health(connection));
    }
    EXPECT(ch3rma_net_notification_status(notification) ==
           outcome_for(ch3rma_net_notification_address(notification)));
}

static void get_all(struct ch3rma_net_notification *all[CH3RMA_NET_NOTIFICATIONS])
{
    for (size_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++) {
        all[i] = ch3rma_net_notification_get();
        EXPECT(all[i] != NULL && ch3rma_net_notification_status(all[i]) == CH3RMA_AM_PENDING);
    }
    EXPECT(ch3rma_net_notification_get() == NULL);
}

/* Far more are out than there are AM buffers or send slots, and all are written at once. */
static void notifications_run_out_and_come_back(void)
{
    struct ch3rma_net_notification *all[CH3RMA_NET_NOTIFICATIONS];
    struct ch3rma_connection *connection = crew_connect(0);
    get_all(all);
    for (uint32_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++)
        queue_at(connection, i, ch3rma_net_notification_address(all[i]));
    for (uint32_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++)
        EXPECT(ch3rma_net_notification_status(all[i]) == CH3RMA_AM_PENDING);
    crew_meet();
    if (rank == 0)
        collect_echo(connection, send_errand(connection, RELEASE, CH3RMA_NET_NOTIFICATIONS, 8, 8));
    for (uint32_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++) {
        await_notification(connection, all[i]);
        ch3rma_net_notification_put(all[i]);
    }
    get_all(all);
}

/* Rank 1 spoils a connection with each wrong address. Every rank's good one still works. */
static void wrong_notification_address(void)
{
    enum { WRONG = 4 };
    struct ch3rma_net_notification *all[CH3RMA_NET_NOTIFICATIONS];
    struct ch3rma_connection *spoilt[WRONG] = {0};
    struct ch3rma_connection *good = crew_connect(0);
    uint64_t lowest = UINT64_MAX;
    get_all(all);
    for (size_t i = 0; i < CH3RMA_NET_NOTIFICATIONS; i++)
        if (ch3rma_net_notification_address(all[i]) < lowest)
            lowest = ch3rma_net_notification_address(all[i]);
    const uint64_t wrong[WRONG] = {0, lowest - 8, lowest + 4,
                                   lowest + 8 * CH3RMA_NET_NOTIFICATIONS};
    queue_at(good, 0, ch3rma_net_notification_address(all[0]));
    for (size_t i = 0; i < WRONG && rank == 1; i++) {
        spoilt[i] = crew_connect(0);
        queue_at(spoilt[i], 0, wrong[i]);
    }
    crew_meet();
    if (rank == 0)
        collect_echo(good, send_errand(good, RELEASE, 1, 8, 8));
    await_notification(good, all[0]);
    for (int lost = 0; rank == 1 && lost < WRONG; crew_pause()) {
        lost = 0;
        for (size_t i = 0; i < WRONG; i++)
            lost += ch3rma_net_probe(spoilt[i]) != CH3RMA_OK;
    }
    for (size_t i = 1; i < CH3RMA_NET_NOTIFICATIONS; i++)
        EXPECT(ch3rma_net_notification_status(all[i]) == CH3RMA_AM_PENDING);
    exercise(good, 0, rank == 0 ? 2 : 1);
}

/* Rank 0 writes a reply and a notification only after rank 1 has disconnected. It then waits until
 * its end has failed too, so that they cannot still be on their way. */
static void disconnect_shuts_the_peer_out(void)
{
    struct ch3rma_connection *connection = rank == 1 ? crew_connect(0) : NULL;
    struct ch3rma_net_notification *notification = ch3rma_net_notification_get();
    struct parcel parcel = {0};
    if (rank == 1)
        queue_at(connection, 0, ch3rma_net_notification_address(notification));
    crew_meet();
    if (rank == 0)
        crew_lock_agent();
    crew_meet();
    if (rank == 1) {
        parcel = send_errand(connection, RELEASE, 1, 8, 64);
        SUCCEED(ch3rma_net_write_flag(connection, flag_at(0, 0), 1));
        SUCCEED(crew_complete(connection, CH3RMA_COMPLETE_REMOTE));
        SUCCEED(ch3rma_net_write(connection, data_at(0, 0), "unsent", 6));
        ch3rma_net_disconnect(connection);
        ch3rma_net_disconnect(connection);
        EXPECT(ch3rma_net_ring_doorbell(connection) != CH3RMA_OK && message_has("disconnected"));
        fill(parcel.am->reply, 64, 7);
    }
    crew_meet();
    if (rank == 0) {
        const struct ch3rma_net_address peer = crew_address(1);
        while (queued_count > 0)
            (void)ch3rma_net_serve();
        while (ch3rma_net_probe_incoming(&peer) == CH3RMA_OK)
            crew_pause();
        crew_unlock_agent();
    }
    crew_meet();
    EXPECT(ch3rma_net_notification_status(notification) == CH3RMA_AM_PENDING);
    if (parcel.am != NULL) {
        EXPECT(ch3rma_net_am_status(parcel.am) == CH3RMA_AM_PENDING);
        EXPECT(is_filled(parcel.am->reply, 64, 7));
        ch3rma_net_am_put(parcel.am);
        exercise(crew_connect(0), 0, 0);
    }
}

const struct scenario am_scenarios[] = {
    {"flood", .play = flood},
    {"flood_in_short_messages", .play = flood, .max_message = 1000},
    {"target_not_ready", .play = target_not_ready},
    {"fault_returns_the_requests", .play = fault_returns_the_requests},
    {"notifications_run_out_and_come_back", .play = notifications_run_out_and_come_back},
    {"wrong_notification_address", .play = wrong_notification_address,
     .timeout_seconds = SHORT_TIMEOUT},
    {"disconnect_shuts_the_peer_out", .play = disconnect_shuts_the_peer_out,
     .timeout_seconds = SHORT_TIMEOUT},
    {0},
};
