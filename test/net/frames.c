/* Frames: their bytes, their order, and every kind of answer. */
#include "crew.h"

#include <string.h>
#include <unistd.h>

enum { MOST_FRAMES = 64, SPOILT = 0x5a };

struct request {
    uint32_t errand, serial;
};

static struct ch3rma_return_path deferred[CREW_SIZE * MOST_FRAMES];
static size_t deferred_count;

enum ch3rma_am_status run_errand(const struct ch3rma_am *frame)
{
    struct request request;
    memcpy(&request, frame->commands, sizeof request);
    const size_t payload = frame->command_bytes - sizeof request;
    EXPECT((uintptr_t)frame->commands % 8 == 0 && (uintptr_t)frame->reply % 8 == 0);
    EXPECT(request.serial == (*frame->memo)++);
    EXPECT(is_filled(frame->commands + sizeof request, payload, request.serial));
    fill(frame->reply, frame->reply_bytes, ~request.serial);
    if (request.errand == SPOIL) {
        frame->commands[frame->command_bytes - 1] = SPOILT;
        return CH3RMA_AM_FAULT;
    }
    if (request.errand == DEFER) {
        deferred[deferred_count++] = frame->return_path;
        return CH3RMA_AM_PENDING;
    }
    while (request.errand == RELEASE && deferred_count > 0)
        ch3rma_net_notify(deferred[--deferred_count], CH3RMA_AM_REFUSED);
    return CH3RMA_AM_DONE;
}

struct parcel send_errand(struct ch3rma_connection *connection, enum errand errand, uint32_t serial,
                          uint32_t request_bytes, uint32_t reply_bytes)
{
    const struct request request = {errand, serial};
    struct ch3rma_net_am *frame = ch3rma_net_am_get();
    EXPECT(frame != NULL);
    memcpy(frame->commands, &request, sizeof request);
    fill(frame->commands + sizeof request, request_bytes - sizeof request, serial);
    SUCCEED(ch3rma_net_am_send(connection, frame, request_bytes, reply_bytes));
    return (struct parcel){frame, serial, request_bytes, reply_bytes};
}

static enum ch3rma_am_status await_verdict(struct ch3rma_connection *connection, struct parcel parcel)
{
    while (ch3rma_net_am_status(parcel.frame) == CH3RMA_AM_PENDING) {
        crew_pause();
        SUCCEED(ch3rma_net_health(connection));
    }
    return ch3rma_net_am_status(parcel.frame);
}

void collect_echo(struct ch3rma_connection *connection, struct parcel parcel)
{
    EXPECT(await_verdict(connection, parcel) == CH3RMA_AM_DONE);
    EXPECT(is_filled(parcel.frame->reply, parcel.reply_bytes, ~parcel.serial));
    ch3rma_net_am_put(parcel.frame);
}

/* All three keep all their frames out at rank 0, which has fewer receives than that. */
static void flood(void)
{
    static const uint32_t sizes[] = {8, 16, 212, 213, 3000, CH3RMA_NET_AM_BYTES, 992};
    enum { SIZES = sizeof sizes / sizeof *sizes, FRAMES = 3 * SIZES * SIZES };
    struct parcel parcels[MOST_FRAMES];
    const size_t count = ch3rma_net_am_count();
    EXPECT(count >= 4 && count <= MOST_FRAMES);
    struct ch3rma_connection *connection = crew_connect(0);
    for (uint32_t serial = 0; serial < FRAMES + count; serial++) {
        if (serial == count)
            EXPECT(ch3rma_net_am_get() == NULL);
        if (serial >= count)
            collect_echo(connection, parcels[serial % count]);
        const uint32_t reply_bytes = serial % 5 == 0 ? 0 : sizes[serial / SIZES % SIZES];
        if (serial < FRAMES)
            parcels[serial % count] =
                send_errand(connection, ECHO, serial, sizes[serial % SIZES], reply_bytes);
    }
}

/* The target sleeps on its lock until the origins have run out of its receives. */
static void target_not_ready(void)
{
    struct parcel parcels[MOST_FRAMES];
    const size_t count = ch3rma_net_am_count();
    struct ch3rma_connection *connection = crew_connect(0);
    crew_meet();
    if (rank == 0)
        crew_lock_agent();
    crew_meet();
    if (rank == 0) {
        usleep(300000);
        crew_unlock_agent();
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        parcels[i] = send_errand(connection, ECHO, i, 64, CH3RMA_NET_AM_BYTES);
    for (uint32_t i = 0; i < count; i++)
        collect_echo(connection, parcels[i]);
}

static void fault_returns_the_requests(void)
{
    struct ch3rma_connection *connection = crew_connect((rank + 1) % CREW_SIZE);
    for (uint32_t serial = 0; serial < 11; serial++) {
        const uint32_t bytes = 16U << serial;
        const struct parcel parcel = send_errand(connection, SPOIL, serial, bytes, bytes);
        EXPECT(await_verdict(connection, parcel) == CH3RMA_AM_FAULT);
        EXPECT(parcel.frame->commands[bytes - 1] == SPOILT);
        EXPECT(is_filled(parcel.frame->reply, bytes, ~serial));
        ch3rma_net_am_put(parcel.frame);
    }
}

/* Deferred frames hold no receive, and their verdicts all come at once. */
static void late_verdicts(void)
{
    struct parcel parcels[MOST_FRAMES];
    const uint32_t count = rank == 0 ? 0 : (uint32_t)ch3rma_net_am_count() - 1;
    struct ch3rma_connection *connection = crew_connect(0);
    for (uint32_t i = 0; i < count; i++)
        parcels[i] = send_errand(connection, DEFER, i, 8, 0);
    collect_echo(connection, send_errand(connection, ECHO, count, 8, 8));
    for (uint32_t i = 0; i < count; i++)
        EXPECT(ch3rma_net_am_status(parcels[i].frame) == CH3RMA_AM_PENDING);
    crew_meet();
    if (rank == 0)
        collect_echo(connection, send_errand(connection, RELEASE, 1, 8, 8));
    for (uint32_t i = 0; i < count; i++) {
        EXPECT(await_verdict(connection, parcels[i]) == CH3RMA_AM_REFUSED);
        ch3rma_net_am_put(parcels[i].frame);
    }
}

const struct scenario frame_scenarios[] = {
    {"flood", .play = flood},
    {"flood_in_short_messages", .play = flood, .max_message = 1000},
    {"target_not_ready", .play = target_not_ready},
    {"fault_returns_the_requests", .play = fault_returns_the_requests},
    {"late_verdicts", .play = late_verdicts},
    {0},
};
